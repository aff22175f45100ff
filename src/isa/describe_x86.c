#include "isa/describers.h"
#include "isa/x86.h"

#include <stdio.h>

struct decoded {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    const char *stem; /* The mnemonic, without the v of a VEX or EVEX form. */
    bool reads_memory, writes_memory;
    unsigned vector_bits; /* Of the widest vector register. */
};

static unsigned vector_register_bits(ZydisRegister reg)
{
    switch (ZydisRegisterGetClass(reg)) {
    case ZYDIS_REGCLASS_MMX:
        return 64;
    case ZYDIS_REGCLASS_XMM:
        return 128;
    case ZYDIS_REGCLASS_YMM:
        return 256;
    case ZYDIS_REGCLASS_ZMM:
        return 512;
    default:
        return 0;
    }
}

static void survey_operands(struct decoded *decoded, uint64_t address, struct instruction *out)
{
    for (size_t i = 0; i < decoded->instruction.operand_count; i++) {
        const ZydisDecodedOperand *operand = &decoded->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
            decoded->vector_bits = MAX(decoded->vector_bits, vector_register_bits(operand->reg.value));
        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
            continue;
        if (operand->mem.base == ZYDIS_REGISTER_RIP)
            out->operand_address = address + decoded->instruction.length + (uint64_t)operand->mem.disp.value;
        decoded->reads_memory |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0;
        decoded->writes_memory |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
    }
}

static const char *extension_of(const ZydisDecodedInstruction *instruction)
{
    switch (instruction->meta.isa_ext) {
    case ZYDIS_ISA_EXT_BASE:
    case ZYDIS_ISA_EXT_LONGMODE:
        return BASE_EXTENSION;
    case ZYDIS_ISA_EXT_X87:
        return "x87";
    case ZYDIS_ISA_EXT_AVX2GATHER:
        return "AVX2";
    case ZYDIS_ISA_EXT_AVX512EVEX:
    case ZYDIS_ISA_EXT_AVX512VEX:
        return "AVX-512";
    case ZYDIS_ISA_EXT_SSE4:
        if (instruction->meta.isa_set == ZYDIS_ISA_SET_POPCNT)
            return "POPCNT";
        return instruction->meta.isa_set == ZYDIS_ISA_SET_SSE42 ? "SSE4.2" : "SSE4.1";
    default:
        return ZydisISAExtGetString(instruction->meta.isa_ext);
    }
}

static enum instruction_class transfer_class(const struct decoded *decoded)
{
    return decoded->writes_memory ? CLASS_STORE : decoded->reads_memory ? CLASS_LOAD : CLASS_MOVE;
}

/* The classes that compute nothing, and CLASS_UNKNOWN for the rest. */
static enum instruction_class class_of_category(const struct decoded *decoded)
{
    switch (decoded->instruction.meta.category) {
    case ZYDIS_CATEGORY_NOP:
    case ZYDIS_CATEGORY_WIDENOP:
    case ZYDIS_CATEGORY_CET:
        return CLASS_NOP;
    case ZYDIS_CATEGORY_STRINGOP:
        return CLASS_STRING;
    case ZYDIS_CATEGORY_PREFETCH:
    case ZYDIS_CATEGORY_PREFETCHWT1:
        return CLASS_PREFETCH;
    case ZYDIS_CATEGORY_CALL: /* To the next instruction, which the flow does not count. */
        return CLASS_CALL;
    case ZYDIS_CATEGORY_SYSTEM:
    case ZYDIS_CATEGORY_INTERRUPT:
    case ZYDIS_CATEGORY_IO:
    case ZYDIS_CATEGORY_IOSTRINGOP:
    case ZYDIS_CATEGORY_SEGOP:
    case ZYDIS_CATEGORY_VTX:
    case ZYDIS_CATEGORY_XSAVE:
    case ZYDIS_CATEGORY_XSAVEOPT:
    case ZYDIS_CATEGORY_RDRAND:
    case ZYDIS_CATEGORY_RDSEED:
    case ZYDIS_CATEGORY_RDPID:
    case ZYDIS_CATEGORY_RDWRFSGS:
    case ZYDIS_CATEGORY_SMAP:
    case ZYDIS_CATEGORY_PKU:
    case ZYDIS_CATEGORY_SERIALIZE:
    case ZYDIS_CATEGORY_WAITPKG:
        return CLASS_SYSTEM;
    case ZYDIS_CATEGORY_DATAXFER:
    case ZYDIS_CATEGORY_PUSH:
    case ZYDIS_CATEGORY_POP:
    case ZYDIS_CATEGORY_GATHER:
    case ZYDIS_CATEGORY_AVX2GATHER:
    case ZYDIS_CATEGORY_SCATTER:
        return transfer_class(decoded);
    case ZYDIS_CATEGORY_BROADCAST:
        return decoded->reads_memory ? CLASS_LOAD : CLASS_UNKNOWN;
    default:
        return CLASS_UNKNOWN;
    }
}

/* Zydis's categories follow the manual's chapters, which scatter these. */
static enum instruction_class class_of_name(const struct decoded *decoded)
{
    const char *stem = decoded->stem;
    if ((decoded->instruction.attributes & ZYDIS_ATTRIB_HAS_LOCK) || starts_with_any(stem, "mfence lfence sfence") ||
        (decoded->instruction.mnemonic == ZYDIS_MNEMONIC_XCHG && decoded->writes_memory))
        return CLASS_ATOMIC;
    if (starts_with_any(stem, "pause"))
        return CLASS_NOP;
    if (starts_with_any(stem, "cpuid ud0 ud1 ud2 fxsave fxrstor clflush clwb cli sti monitor mwait xend xabort"))
        return CLASS_SYSTEM;
    if (decoded->instruction.meta.category != ZYDIS_CATEGORY_STRINGOP &&
        starts_with_any(stem, "mov kmov lddqu maskmov pmaskmov ldmxcsr stmxcsr zero emms leave enter xlat "
                              "fld fild fst fist fnst fxch"))
        return transfer_class(decoded);
    return CLASS_UNKNOWN;
}

/* Compilers clear a register by an exclusive or with itself, in scalar code too. */
static bool clears_register(const struct decoded *decoded)
{
    size_t count = decoded->instruction.operand_count_visible;
    if (count < 2 || !starts_with_any(decoded->stem, "xor pxor"))
        return false;
    const ZydisDecodedOperand *a = &decoded->operands[count - 2], *b = &decoded->operands[count - 1];
    return a->type == ZYDIS_OPERAND_TYPE_REGISTER && b->type == a->type && a->reg.value == b->reg.value;
}

static void classify_vector_unit(const struct decoded *decoded, struct instruction *out)
{
    const char *stem = decoded->stem, *suffix = stem + MAX(strlen(stem), 2) - 2;
    bool is_packed_integer = stem[0] == 'p', converts = starts_with_any(stem, "cvt");
    if (clears_register(decoded)) {
        instruction_set_class(out, CLASS_MOVE, false);
    } else if (!is_packed_integer && !starts_with_any(stem, "broadcast") &&
               (starts_with_any(suffix, "ss sd sh") || (converts && contains_any(stem, "ss2 sd2 sh2")))) {
        instruction_set_class(out, CLASS_SCALAR_FLOAT, !contains_any(stem, "comis"));
    } else {
        /* Scalar code negates and selects with the floating-point bit operations. */
        bool only_rearranges = decoded->instruction.meta.category == ZYDIS_CATEGORY_LOGICAL_FP ||
                               contains_any(stem, "shuf unpck perm blend insert extract insr extr align pack broadcast "
                                                  "mov lldq rldq compress expand test");
        bool is_float = converts || (!is_packed_integer && starts_with_any(suffix, "ps pd ph"));
        instruction_set_vector(out, decoded->vector_bits, !only_rearranges, is_float);
    }
}

static void classify(const struct decoded *decoded, struct instruction *out)
{
    out->class = class_of_name(decoded);
    if (out->class == CLASS_UNKNOWN)
        out->class = class_of_category(decoded);
    if (out->class != CLASS_UNKNOWN)
        return;
    ZydisInstructionCategory category = decoded->instruction.meta.category;
    if (decoded->vector_bits)
        classify_vector_unit(decoded, out);
    else if (category == ZYDIS_CATEGORY_X87_ALU || category == ZYDIS_CATEGORY_FCMOV)
        instruction_set_class(out, CLASS_SCALAR_FLOAT, !contains_any(decoded->stem, "com"));
    else
        instruction_set_class(out, CLASS_INTEGER,
                              category != ZYDIS_CATEGORY_CONVERT && category != ZYDIS_CATEGORY_FLAGOP &&
                                  category != ZYDIS_CATEGORY_KMASK && !clears_register(decoded) &&
                                  !starts_with_any(decoded->stem, "cmp test"));
}

static void format_text(const struct decoded *decoded, uint64_t address, struct instruction *out)
{
    static const struct {
        ZydisFormatterProperty property;
        ZyanUPointer value;
    } settings[] = {
        {ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE},
        {ZYDIS_FORMATTER_PROP_FORCE_RELATIVE_RIPREL, ZYAN_TRUE},
        {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_PADDING_DISABLED},
        {ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_PADDING_DISABLED},
        {ZYDIS_FORMATTER_PROP_IMM_PADDING, ZYDIS_PADDING_DISABLED},
    };
    ZydisFormatter formatter;
    ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
    for (size_t i = 0; i < ARRAY_COUNT(settings); i++)
        ZydisFormatterSetProperty(&formatter, settings[i].property, settings[i].value);
    ZydisFormatterFormatInstruction(&formatter, &decoded->instruction, decoded->operands,
                                    decoded->instruction.operand_count_visible, out->text, sizeof out->text, address,
                                    nullptr);
}

void describe_x86(const struct instruction_bytes *input, struct instruction *out)
{
    ZydisDecoder decoder = x86_decoder(input->isa);
    struct decoded decoded = {};
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, input->code.data, input->code.size, &decoded.instruction,
                                             decoded.operands)))
        return;
    const char *mnemonic = ZydisMnemonicGetString(decoded.instruction.mnemonic);
    snprintf(out->mnemonic, sizeof out->mnemonic, "%s", mnemonic);
    decoded.stem = mnemonic + (mnemonic[0] == 'v' && decoded.instruction.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY);
    out->extension = extension_of(&decoded.instruction);
    survey_operands(&decoded, input->address, out);
    classify(&decoded, out);
    format_text(&decoded, input->address, out);
}
