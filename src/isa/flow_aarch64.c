#include "isa/flow.h"

/* Each form has variants that authenticate the pointer, which differ in other bits. */
static enum flow_kind register_branch_kind(uint32_t word)
{
    switch (bit_field(word, 23, 21)) {
    case 0:
        return FLOW_JUMP; /* br, braa */
    case 1:
        return FLOW_CALL; /* blr, blraa */
    case 2:
        return FLOW_RETURN; /* ret, retaa */
    default:
        return FLOW_INTERRUPT_RETURN; /* eret, eretaa, drps */
    }
}

bool flow_decode_aarch64(struct bytes code, uint64_t address, struct instruction_flow *out)
{
    struct cursor cursor = {.input = code};
    uint32_t word = cursor_u32(&cursor);
    if (cursor.failed)
        return false;
    out->size = 4;

    uint64_t near_target = address + extend_sign(bit_field(word, 23, 5) << 2, 21);
    if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
        uint64_t target = address + extend_sign(bit_field(word, 25, 0) << 2, 28);
        flow_set_direct(out, bit_at(word, 31) ? FLOW_CALL : FLOW_JUMP, target);
    } else if ((word & 0xff000000) == 0x54000000) { /* b.cond, bc.cond */
        flow_set_direct(out, FLOW_JUMP, near_target);
        out->conditional = bit_field(word, 3, 0) < 14;
    } else if ((word & 0x7e000000) == 0x34000000) { /* cbz, cbnz */
        flow_set_conditional_jump(out, near_target);
    } else if ((word & 0x7e000000) == 0x36000000) { /* tbz, tbnz */
        flow_set_conditional_jump(out, address + extend_sign(bit_field(word, 18, 5) << 2, 16));
    } else if ((word & 0xfe1f0000) == 0xd61f0000) {
        out->kind = register_branch_kind(word);
    } else if ((word & 0xff000000) == 0xd4000000) { /* svc, hvc, smc, brk, hlt */
        out->kind = FLOW_SYSTEM_CALL;
    }
    return true;
}
