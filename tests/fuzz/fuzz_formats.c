/* Every format that is one file. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_profile((struct input){"-", {data, size}}, size);
    return 0;
}
