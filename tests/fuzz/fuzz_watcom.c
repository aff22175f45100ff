/* A Watcom sample file or a kProfiler data set, with its program, its map and its symbol file. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {data, size}, profile = fuzz_take_part(&input);
    fuzz_write_file("FUZZ.EXE", fuzz_take_part(&input));
    fuzz_write_file("FUZZ.MAP", fuzz_take_part(&input));
    fuzz_profile((struct input){fuzz_write_file("FUZZ.SYM", fuzz_take_part(&input)), profile}, size);
    return 0;
}
