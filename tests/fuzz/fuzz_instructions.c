/* Machine code for the CPU that the first byte picks, after which may come an emulator's text for it. */
#include "fuzz.h"
#include "isa/describe.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct describer describer; /* Capstone is slow to open. */
    struct bytes rest = bytes_slice((struct bytes){data, size}, 1, 256);
    struct instruction_bytes input = {size ? data[0] % ISA_COUNT : 0, fuzz_take_part(&rest), UINT64_MAX - 16};
    AUTO_FREE char *text = rest.size ? memory_printf("%.*s", (int)rest.size, rest.data) : nullptr;
    input.disassembly = text;
    while (input.code.size) {
        struct instruction instruction;
        isa_describe(&describer, &input, &instruction);
        assert(instruction.flow.size <= MIN(input.code.size, ISA_MAX_INSTRUCTION_SIZE));
        assert(instruction_class_name(&instruction) && instruction.extension);
        input.code = bytes_slice(input.code, MAX(instruction.flow.size, 1), SIZE_MAX);
        input.address += instruction.flow.size;
    }
    return 0;
}
