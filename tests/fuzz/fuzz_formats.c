/* Every format that is one file. FUZZ_FORMAT, a pattern for the format's name, gives all the time to one. */
#include "fuzz.h"

#include <fnmatch.h>

static bool is_wanted(const struct input *input)
{
    const char *wanted = getenv("FUZZ_FORMAT");
    if (!wanted)
        return true;
    const struct format *format;
    struct error *error = format_recognize(input, &format);
    bool matches = !error && fnmatch(wanted, format->name, 0) == 0;
    error_destroy(error);
    return matches;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {"-", {data, size}};
    if (!is_wanted(&input))
        return -1; /* libFuzzer does not keep it. */
    fuzz_profile(input, size);
    return 0;
}
