/* Classes come from the encoding, and text from the emulator. */
#include "isa/describers.h"
#include "isa/flow.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* QEMU writes "1141    addi    sp,sp,-16", and after a relative operand "# 0x...", a run-time address. */
static void set_text(const char *disassembly, uint32_t word, struct instruction *out)
{
    char *after_word, mnemonic[sizeof out->mnemonic], operands[64] = "";
    if (strtoull(disassembly, &after_word, 16) == word && *after_word == ' ')
        disassembly = after_word;
    if (sscanf(disassembly, "%31s %63[^# \t\n]", mnemonic, operands) < 1 || starts_with_any(mnemonic, "illegal ."))
        return;
    if (out->flow.direct) {
        char *comma = strrchr(operands, ','), *last = comma ? comma + 1 : operands;
        snprintf(last, sizeof operands - (size_t)(last - operands), "0x%" PRIx64, out->flow.target);
    }
    instruction_set_text(out, mnemonic, operands);
}

static void classify_integer(struct instruction *out)
{
    if (starts_with_any(out->mnemonic, "mv li lui auipc"))
        out->class = CLASS_MOVE;
    else if (starts_with_any(out->mnemonic, "nop"))
        out->class = CLASS_NOP;
    else
        instruction_set_class(out, CLASS_INTEGER, true);
}

static void classify_compressed(uint32_t half, struct instruction *out)
{
    uint32_t function = bit_field(half, 15, 13);
    out->extension = "C";
    if (half == 0)
        return;
    if (bit_field(half, 1, 0) != 1 && function % 4 != 0)
        out->class = function < 4 ? CLASS_LOAD : CLASS_STORE;
    else if ((half & 0xe003) == 0x4001) /* c.li, which QEMU may spell as addi */
        out->class = CLASS_MOVE;
    else
        classify_integer(out);
}

static const char *float_extension(uint32_t format)
{
    return (const char *[]){"F", "D", "Zfh", "Q"}[format];
}

static void classify_vector(uint32_t word, struct instruction *out)
{
    uint32_t form = bit_field(word, 14, 12);
    out->extension = "V";
    if (form == 7) /* vsetvli */
        instruction_set_class(out, CLASS_INTEGER, false);
    else if (bit_field(word, 31, 26) == 0x17 || bit_field(word, 31, 26) == 0x10) /* vmv, vmerge */
        out->class = CLASS_MOVE;
    else
        instruction_set_vector(out, 0, !contains_any(out->mnemonic, "slide gather compress"), form == 1 || form == 5);
}

static void classify_word(uint32_t word, struct instruction *out)
{
    enum { LOAD, LOAD_FP, FENCE = 3, OP_IMM, AUIPC, OP_IMM_32, STORE = 8, STORE_FP, AMO = 11, OP, LUI, OP_32 };
    enum { MADD = 16, MSUB, NMSUB, NMADD, OP_FP, OP_V, SYSTEM = 28 };
    uint32_t opcode = bit_field(word, 6, 2), width = bit_field(word, 14, 12), function = bit_field(word, 31, 25);
    switch (opcode) {
    case LOAD:
    case STORE:
        out->class = opcode == LOAD ? CLASS_LOAD : CLASS_STORE;
        break;
    case LOAD_FP:
    case STORE_FP:
        out->class = opcode == LOAD_FP ? CLASS_LOAD : CLASS_STORE;
        out->extension = (const char *[]){"V", "Zfh", "F", "D", "Q", "V", "V", "V"}[width];
        break;
    case AMO:
    case FENCE:
        out->class = CLASS_ATOMIC;
        out->extension = opcode == AMO ? "A" : BASE_EXTENSION;
        break;
    case OP:
    case OP_32:
        classify_integer(out);
        if (function != 0 && !(function == 0x20 && (width == 0 || width == 5)))
            out->extension = function == 1 ? "M" : "B";
        break;
    case OP_IMM:
    case OP_IMM_32:
    case LUI:
    case AUIPC:
        classify_integer(out);
        break;
    case MADD ... OP_FP:
        out->extension = float_extension(bit_field(word, 26, 25));
        if (starts_with_any(out->mnemonic, "fmv"))
            out->class = CLASS_MOVE;
        else
            instruction_set_class(out, CLASS_SCALAR_FLOAT, true);
        break;
    case OP_V:
        classify_vector(word, out);
        break;
    case SYSTEM:
        out->class = CLASS_SYSTEM;
        break;
    default:
        break;
    }
}

void describe_riscv(const struct instruction_bytes *input, struct instruction *out)
{
    struct cursor cursor = {.input = input->code};
    bool is_compressed = input->code.size == 2;
    uint32_t word = is_compressed ? cursor_u16(&cursor) : cursor_u32(&cursor);
    if (input->disassembly)
        set_text(input->disassembly, word, out);
    if (is_compressed)
        classify_compressed(word, out);
    else
        classify_word(word, out);
}
