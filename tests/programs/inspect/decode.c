/* Reads lines of "ISA ADDRESS BYTES", and prints what src/isa says of each instruction, with tabs between. */
#include "isa/describe.h"

#include <inttypes.h>
#include <stdio.h>

int main(void)
{
    static const char *const kinds[] = {"next", "jump", "call", "return", "system", "interrupt-return"};
    struct describer describer = {0};
    unsigned isa;
    uint64_t address;
    char hex[64];
    while (scanf("%u %" SCNx64 " %63s", &isa, &address, hex) == 3) {
        uint8_t code[32];
        size_t size = 0;
        while (hex[2 * size] && sscanf(hex + 2 * size, "%2hhx", &code[size]) == 1)
            size++;
        struct instruction decoded;
        isa_describe(&describer, &(struct instruction_bytes){isa, {code, size}, address}, &decoded);
        const struct instruction_flow *flow = &decoded.flow;
        printf("%u\t%s\t%d\t%" PRIx64 "\t%d\t%s\t%s\t%s\t%s\t%d\n", flow->size, kinds[flow->kind], flow->conditional,
               flow->target, flow->links_next, decoded.mnemonic, decoded.text, instruction_class_name(&decoded),
               decoded.extension, decoded.is_arithmetic);
    }
    describer_deinit(&describer);
    return 0;
}
