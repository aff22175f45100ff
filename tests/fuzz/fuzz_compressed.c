/* The gzip and zstd streams that a profile may come in. */
#include "formats/input.h"
#include "fuzz.h"

enum { LARGEST_TO_READ = 1 << 16 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input_file file;
    struct error *error = input_file_init(&file, fuzz_write_file("packed", (struct bytes){data, size}));
    if (!error && file.cut_short && file.input.bytes.size <= LARGEST_TO_READ)
        fuzz_profile(file.input, size);
    error_destroy(error);
    input_file_deinit(&file);
    return 0;
}
