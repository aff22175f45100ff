/* RISC-V has no call or return instructions: the registers of a jump say which it is. */
#include "isa/flow.h"

enum { ZERO = 0, RA = 1, T0 = 5 };
enum { OPCODE_BRANCH = 0x63, OPCODE_JALR = 0x67, OPCODE_JAL = 0x6f, OPCODE_SYSTEM = 0x73 };
enum { ECALL = 0x00000073, EBREAK = 0x00100073, SRET = 0x10200073, MRET = 0x30200073, COMPRESSED_EBREAK = 0x9002 };

/* A PLT stub links through t1, which makes it a plain jump. */
static bool is_link(uint32_t reg)
{
    return reg == RA || reg == T0;
}

static enum flow_kind register_jump_kind(uint32_t destination, uint32_t source, uint32_t offset)
{
    if (is_link(destination))
        return FLOW_CALL;
    return destination == ZERO && is_link(source) && offset == 0 ? FLOW_RETURN : FLOW_JUMP;
}

static void decode_compressed(uint32_t half, uint64_t address, struct instruction_flow *out)
{
    uint32_t source = bit_field(half, 11, 7);
    if ((half & 0xe003) == 0xa001) { /* c.j */
        uint32_t offset = bit_at(half, 12) << 11 | bit_at(half, 8) << 10 | bit_field(half, 10, 9) << 8 |
                          bit_at(half, 6) << 7 | bit_at(half, 7) << 6 | bit_at(half, 2) << 5 | bit_at(half, 11) << 4 |
                          bit_field(half, 5, 3) << 1;
        flow_set_direct(out, FLOW_JUMP, address + extend_sign(offset, 12));
    } else if ((half & 0xc003) == 0xc001) { /* c.beqz, c.bnez */
        uint32_t offset = bit_at(half, 12) << 8 | bit_field(half, 6, 5) << 6 | bit_at(half, 2) << 5 |
                          bit_field(half, 11, 10) << 3 | bit_field(half, 4, 3) << 1;
        flow_set_conditional_jump(out, address + extend_sign(offset, 9));
    } else if (half == COMPRESSED_EBREAK) {
        out->kind = FLOW_SYSTEM_CALL;
    } else if ((half & 0xe07f) == 0x8002 && source != ZERO) { /* c.jr, c.jalr */
        out->kind = register_jump_kind(bit_at(half, 12) ? RA : ZERO, source, 0);
    }
}

static void decode_word(uint32_t word, uint64_t address, struct instruction_flow *out)
{
    uint32_t destination = bit_field(word, 11, 7), offset;
    switch (bit_field(word, 6, 0)) {
    case OPCODE_BRANCH:
        offset =
            bit_at(word, 31) << 12 | bit_at(word, 7) << 11 | bit_field(word, 30, 25) << 5 | bit_field(word, 11, 8) << 1;
        flow_set_conditional_jump(out, address + extend_sign(offset, 13));
        break;
    case OPCODE_JAL:
        offset = bit_at(word, 31) << 20 | bit_field(word, 19, 12) << 12 | bit_at(word, 20) << 11 |
                 bit_field(word, 30, 21) << 1;
        flow_set_direct(out, is_link(destination) ? FLOW_CALL : FLOW_JUMP, address + extend_sign(offset, 21));
        break;
    case OPCODE_JALR:
        out->kind = register_jump_kind(destination, bit_field(word, 19, 15), bit_field(word, 31, 20));
        break;
    case OPCODE_SYSTEM:
        if (word == ECALL || word == EBREAK)
            out->kind = FLOW_SYSTEM_CALL;
        else if (word == SRET || word == MRET)
            out->kind = FLOW_INTERRUPT_RETURN;
        break;
    default:
        break;
    }
}

bool flow_decode_riscv(struct bytes code, uint64_t address, struct instruction_flow *out)
{
    struct cursor cursor = {.input = code};
    uint32_t word = cursor_u16(&cursor);
    bool is_compressed = (word & 3) != 3;
    if (!is_compressed)
        word |= (uint32_t)cursor_u16(&cursor) << 16;
    if (cursor.failed)
        return false;
    out->size = cursor.offset;
    if (is_compressed)
        decode_compressed(word, address, out);
    else
        decode_word(word, address, out);
    return true;
}
