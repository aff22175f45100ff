/* ARM and Thumb encode the same instructions differently, so classes come from the mnemonic. */
#include "isa/describers.h"

static bool is_neon(const struct instruction_bytes *input)
{
    struct cursor cursor = {.input = input->code};
    if (input->isa == ISA_THUMB) {
        uint16_t first = cursor_u16(&cursor);
        return (first & 0xef00) == 0xef00 || (first & 0xff10) == 0xf900;
    }
    uint32_t word = cursor_u32(&cursor);
    return (word & 0xfe000000) == 0xf2000000 || (word & 0xff100000) == 0xf4000000;
}

static void classify_neon_and_float(bool neon, struct instruction *out)
{
    const char *name = out->mnemonic, *operands = strchrnul(out->text, ' ');
    out->extension = neon || starts_with_any(name, "vdup") ? "NEON" : "VFP";
    if (starts_with_any(name, "vld vpop fldm"))
        out->class = CLASS_LOAD;
    else if (starts_with_any(name, "vst vpush fstm"))
        out->class = CLASS_STORE;
    else if (starts_with_any(name, "vmov vmrs vmsr vdup"))
        out->class = CLASS_MOVE;
    else if (neon)
        instruction_set_vector(out, strchr(operands, 'q') ? 128 : 64,
                               !starts_with_any(name, "vext vzip vuzp vtrn vtb vrev vswp vbsl vbit vbif"),
                               contains_any(name, ".f"));
    else
        instruction_set_class(out, CLASS_SCALAR_FLOAT, !starts_with_any(name, "vcmp"));
}

static void classify_core(struct instruction *out)
{
    static const struct {
        const char *prefixes;
        enum instruction_class class;
    } rules[] = {
        {"ldrex strex lda stl swp dmb dsb clrex", CLASS_ATOMIC},
        {"ld pop", CLASS_LOAD},
        {"st push", CLASS_STORE},
        {"mov adr", CLASS_MOVE},
        {"pld pli", CLASS_PREFETCH},
        {"nop yield hint", CLASS_NOP},
        {"mrs msr mrc mcr mrrc cdp cps wf sev isb udf trap srs setend", CLASS_SYSTEM},
    };
    for (size_t i = 0; i < ARRAY_COUNT(rules); i++) {
        if (starts_with_any(out->mnemonic, rules[i].prefixes)) {
            out->class = rules[i].class;
            return;
        }
    }
    instruction_set_class(out, CLASS_INTEGER, !starts_with_any(out->mnemonic, "cmp cmn tst teq it"));
}

void describe_arm(struct describer *describer, const struct instruction_bytes *input, struct instruction *out)
{
    if (!capstone_set_text(describer, input, out))
        return;
    char *width_suffix = strstr(out->mnemonic, ".w");
    if (width_suffix)
        *width_suffix = '\0';
    bool neon = is_neon(input);
    if (neon || starts_with_any(out->mnemonic, "v fldm fstm"))
        classify_neon_and_float(neon, out);
    else
        classify_core(out);
}
