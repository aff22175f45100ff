#include "isa/flow.h"

bool isa_decode_flow(enum isa isa, struct bytes code, uint64_t address, struct instruction_flow *out)
{
    *out = (struct instruction_flow){};
    bool decoded = false;
    switch (isa) {
    case ISA_X86_64:
        return flow_decode_x86(isa, code, address, out);
    case ISA_AARCH64:
        return flow_decode_aarch64(code, address, out);
    case ISA_RISCV64:
        return flow_decode_riscv(code, address, out);
    case ISA_X86_32:
    case ISA_X86_16:
        decoded = flow_decode_x86(isa, code, address, out);
        break;
    case ISA_ARM:
        decoded = flow_decode_arm(code, address, out);
        break;
    case ISA_THUMB:
        decoded = flow_decode_thumb(code, address, out);
        break;
    default:
        break;
    }
    out->target &= UINT32_MAX;
    return decoded;
}
