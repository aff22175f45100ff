/* The files of an Android emulator trace, one after another. */
#include "formats/qtools/streams.h"
#include "fuzz.h"

enum { MOST_EVENTS = 1000 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {data, size};
    for (size_t i = 0; i < QTRACE_FILE_COUNT; i++)
        fuzz_write_file(qtrace_file_names[i], fuzz_take_part(&input));

    /* A few bytes may stand for a real loop of minutes. */
    CLEANUP(qtrace_deinit) struct qtrace trace = {};
    struct error *error = qtrace_init(&trace, fuzz_folder());
    size_t events = 0;
    for (struct qtrace_event event; !error && events < MOST_EVENTS && qtrace_next_event(&trace, &event);)
        events++;
    error_destroy(error);
    if (events < MOST_EVENTS)
        fuzz_profile((struct input){fuzz_folder(), .is_directory = true}, size);
    return 0;
}
