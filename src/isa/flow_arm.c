/* ARM and Thumb, where nearly any instruction can write to the program counter. */
#include "isa/flow.h"

enum { FP = 11, SP = 13, LR = 14, PC = 15 };
enum { ALWAYS = 14, NO_CONDITION = 15 };

static enum flow_kind register_jump_kind(uint32_t source)
{
    return source == LR ? FLOW_RETURN : FLOW_JUMP;
}

/* A load of the program counter returns if it is from the stack. APCS frames reach the stack through fp. */
static enum flow_kind load_kind(uint32_t base, bool also_loads_sp)
{
    return base == SP || (base == FP && also_loads_sp) ? FLOW_RETURN : FLOW_JUMP;
}

static enum flow_kind arm_data_processing_kind(uint32_t word)
{
    bool is_multiply_or_load = (word & 0x02000090) == 0x00000090;
    bool is_comparison_or_miscellaneous = bit_field(word, 24, 23) == 2;
    if (is_multiply_or_load || is_comparison_or_miscellaneous || bit_field(word, 15, 12) != PC)
        return FLOW_NEXT;
    if (bit_at(word, 20))
        return FLOW_INTERRUPT_RETURN; /* movs pc, lr; subs pc, lr, #4 */
    return (word & 0x0fff0fff) == 0x01a0000e ? FLOW_RETURN : FLOW_JUMP;
}

/* For a word that has a condition and no target in it. */
static enum flow_kind arm_indirect_kind(uint32_t word)
{
    uint32_t base = bit_field(word, 19, 16);
    if ((word & 0x0ffffff0) == 0x012fff30) /* blx register */
        return FLOW_CALL;
    if ((word & 0x0ffffff0) == 0x012fff10 || (word & 0x0ffffff0) == 0x012fff20) /* bx, bxj */
        return register_jump_kind(bit_field(word, 3, 0));
    if ((word & 0x0fffffff) == 0x0160006e) /* eret */
        return FLOW_INTERRUPT_RETURN;
    if (bit_field(word, 27, 24) == 15 || (word & 0x0f9000f0) == 0x01000070) /* svc; hlt, bkpt, hvc, smc */
        return FLOW_SYSTEM_CALL;
    if ((word & 0x0e108000) == 0x08108000) /* ldm with pc; the caret restores the status register */
        return bit_at(word, 22) ? FLOW_INTERRUPT_RETURN : load_kind(base, bit_at(word, SP));
    bool is_media = (word & 0x02000010) == 0x02000010;
    if ((word & 0x0c50f000) == 0x0410f000 && !is_media) /* ldr pc */
        return load_kind(base, false);
    return bit_field(word, 27, 26) == 0 ? arm_data_processing_kind(word) : FLOW_NEXT;
}

bool flow_decode_arm(struct bytes code, uint64_t address, struct instruction_flow *out)
{
    struct cursor cursor = {.input = code};
    uint32_t word = cursor_u32(&cursor);
    if (cursor.failed)
        return false;
    out->size = 4;

    uint32_t condition = bit_field(word, 31, 28);
    bool is_branch = bit_field(word, 27, 25) == 5;
    uint64_t target = address + 8 + extend_sign(bit_field(word, 23, 0) << 2, 26);
    if (condition == NO_CONDITION) {
        if (is_branch) /* blx */
            flow_set_direct(out, FLOW_CALL, target + (bit_at(word, 24) << 1));
        else if ((word & 0x0e50ffff) == 0x08100a00) /* rfe */
            out->kind = FLOW_INTERRUPT_RETURN;
        return true;
    }
    if (is_branch)
        flow_set_direct(out, bit_at(word, 24) ? FLOW_CALL : FLOW_JUMP, target);
    else
        out->kind = arm_indirect_kind(word);
    out->conditional = out->kind != FLOW_NEXT && condition != ALWAYS;
    uint32_t operation = word & 0x0fffffff;
    out->links_next = operation == 0x01a0e00f || operation == 0x028fe000; /* mov lr, pc; add lr, pc, #0 */
    return true;
}

/* `pc` is what the instruction reads as the program counter. */
static void decode_thumb_narrow(uint32_t half, uint64_t pc, struct instruction_flow *out)
{
    uint32_t source = bit_field(half, 6, 3);
    if ((half & 0xff00) == 0xdf00 || (half & 0xff00) == 0xbe00) /* svc, bkpt */
        out->kind = FLOW_SYSTEM_CALL;
    else if ((half & 0xf000) == 0xd000 && bit_field(half, 11, 8) < ALWAYS) /* b<cond> */
        flow_set_conditional_jump(out, pc + extend_sign(bit_field(half, 7, 0) << 1, 9));
    else if ((half & 0xf800) == 0xe000) /* b */
        flow_set_direct(out, FLOW_JUMP, pc + extend_sign(bit_field(half, 10, 0) << 1, 12));
    else if ((half & 0xf500) == 0xb100) /* cbz, cbnz */
        flow_set_conditional_jump(out, pc + (bit_at(half, 9) << 6 | bit_field(half, 7, 3) << 1));
    else if ((half & 0xff80) == 0x4780) /* blx register */
        out->kind = FLOW_CALL;
    else if ((half & 0xff80) == 0x4700 || (half & 0xff87) == 0x4687) /* bx; mov pc, register */
        out->kind = register_jump_kind(source);
    else if ((half & 0xff87) == 0x4487) /* add pc, register */
        out->kind = FLOW_JUMP;
    else if ((half & 0xff00) == 0xbd00) /* pop with pc */
        out->kind = FLOW_RETURN;
    out->links_next = half == 0x46fe; /* mov lr, pc */
}

/* The loops of Armv8.1-M, which took over encodings that blx leaves free. */
static void decode_thumb_loop(uint32_t first, uint32_t second, uint64_t pc, struct instruction_flow *out)
{
    if (bit_at(second, 13) || (first & 0xff80) != 0xf000) /* dls, and hints of a branch to come */
        return;
    uint32_t distance = bit_field(second, 10, 1) << 2 | bit_at(second, 11) << 1;
    bool is_end = bit_field(first, 3, 0) == PC; /* le, as against wls */
    flow_set_conditional_jump(out, is_end ? pc - distance : pc + distance);
}

static void decode_thumb_branch(uint32_t first, uint32_t second, uint64_t pc, struct instruction_flow *out)
{
    uint32_t sign = bit_at(first, 10), j1 = bit_at(second, 13), j2 = bit_at(second, 11);
    uint32_t low = bit_field(second, 10, 0) << 1;
    uint64_t far = extend_sign(
        sign << 24 | (j1 ^ sign ^ 1) << 23 | (j2 ^ sign ^ 1) << 22 | bit_field(first, 9, 0) << 12 | low, 25);
    bool links = bit_at(second, 14);
    if (bit_at(second, 12)) { /* b.w, bl */
        flow_set_direct(out, links ? FLOW_CALL : FLOW_JUMP, pc + far);
    } else if (links && bit_at(second, 0)) {
        decode_thumb_loop(first, second, pc, out);
    } else if (links) { /* blx */
        flow_set_direct(out, FLOW_CALL, (pc & ~UINT64_C(3)) + far);
    } else if (bit_field(first, 9, 6) < ALWAYS) { /* b<cond>.w */
        uint32_t near = sign << 20 | j2 << 19 | j1 << 18 | bit_field(first, 5, 0) << 12 | low;
        flow_set_conditional_jump(out, pc + extend_sign(near, 21));
    } else if (first == 0xf3de) { /* subs pc, lr; eret */
        out->kind = FLOW_INTERRUPT_RETURN;
    } else if ((first & 0xfff0) == 0xf3c0) { /* bxj */
        out->kind = register_jump_kind(bit_field(first, 3, 0));
    } else if ((first & 0xffe0) == 0xf7e0 && !j1) { /* hvc, smc */
        out->kind = FLOW_SYSTEM_CALL;
    }
}

static void decode_thumb_wide(uint32_t first, uint32_t second, uint64_t pc, struct instruction_flow *out)
{
    uint32_t base = bit_field(first, 3, 0), operation = first & 0xffd0;
    bool pops_pc = (operation == 0xe890 || operation == 0xe910) && bit_at(second, PC) && base != PC; /* ldm, ldmdb */
    bool loads_pc = (first & 0xff70) == 0xf850 && bit_field(second, 15, 12) == PC;
    if ((first & 0xf800) == 0xf000 && bit_at(second, 15))
        decode_thumb_branch(first, second, pc, out);
    else if (pops_pc || loads_pc)
        out->kind = load_kind(base, false);
    else if ((operation == 0xe810 || operation == 0xe990) && second == 0xc000) /* rfe */
        out->kind = FLOW_INTERRUPT_RETURN;
    else if ((first & 0xfff0) == 0xe8d0 && (second & 0xffe0) == 0xf000) /* tbb, tbh */
        out->kind = FLOW_JUMP;
}

bool flow_decode_thumb(struct bytes code, uint64_t address, struct instruction_flow *out)
{
    struct cursor cursor = {.input = code};
    uint32_t first = cursor_u16(&cursor);
    bool is_wide = first >= 0xe800;
    uint32_t second = is_wide ? cursor_u16(&cursor) : 0;
    if (cursor.failed)
        return false;
    out->size = cursor.offset;

    uint64_t pc = (address & ~UINT64_C(1)) + 4;
    if (is_wide)
        decode_thumb_wide(first, second, pc, out);
    else
        decode_thumb_narrow(first, pc, out);
    return true;
}
