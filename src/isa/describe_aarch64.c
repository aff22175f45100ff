/* Classes come from the encoding's groups, so they are known even for extensions that Capstone lacks. */
#include "isa/describers.h"
#include "isa/flow.h"

#include <stdio.h>

static bool is_atomic_update(uint32_t word)
{
    return (word & 0x3f200c00) == 0x38200000;
}

static bool is_compare_and_swap(uint32_t word)
{
    return (word & 0x3fa07c00) == 0x08a07c00;
}

/* The atomics of Armv8.1, which every lock uses and Capstone 4 does not know. */
static void set_atomic_text(uint32_t word, struct instruction *out)
{
    static const char *const updates[] = {"ldadd",  "ldclr",  "ldeor",  "ldset", "ldsmax",
                                          "ldsmin", "ldumax", "ldumin", "swp"};
    uint32_t operation = bit_field(word, 15, 12), size = bit_field(word, 31, 30);
    bool swaps = is_compare_and_swap(word);
    if (!swaps && (!is_atomic_update(word) || operation >= ARRAY_COUNT(updates)))
        return;
    char mnemonic[16], operands[48], width = size == 3 ? 'x' : 'w';
    snprintf(mnemonic, sizeof mnemonic, "%s%s%s%s", swaps ? "cas" : updates[operation],
             bit_at(word, swaps ? 22 : 23) ? "a" : "", bit_at(word, swaps ? 15 : 22) ? "l" : "",
             (const char *[]){"b", "h", "", ""}[size]);
    char names[3][8];
    const uint32_t registers[] = {bit_field(word, 20, 16), bit_field(word, 4, 0), bit_field(word, 9, 5)};
    for (size_t i = 0; i < ARRAY_COUNT(registers); i++) {
        if (registers[i] == 31)
            snprintf(names[i], sizeof names[i], "%s", i == 2 ? "sp" : size == 3 ? "xzr" : "wzr");
        else
            snprintf(names[i], sizeof names[i], "%c%u", i == 2 ? 'x' : width, registers[i]);
    }
    snprintf(operands, sizeof operands, "%s, %s, [%s]", names[0], names[1], names[2]);
    instruction_set_text(out, mnemonic, operands);
}

/* Branch protection, which distributions put in every function and Capstone 4 shows as numbered hints, or not at all.
 */
static void describe_branch_protection(uint32_t word, struct instruction *out)
{
    static const struct {
        uint32_t word;
        const char *mnemonic, *operands, *extension;
    } known[] = {
        {0xd503233f, "paciasp", "", "PAuth"}, {0xd503237f, "pacibsp", "", "PAuth"},
        {0xd50323bf, "autiasp", "", "PAuth"}, {0xd50323ff, "autibsp", "", "PAuth"},
        {0xd50320ff, "xpaclri", "", "PAuth"}, {0xd65f0bff, "retaa", "", "PAuth"},
        {0xd65f0fff, "retab", "", "PAuth"},   {0xd503241f, "bti", "", "BTI"},
        {0xd503245f, "bti", "c", "BTI"},      {0xd503249f, "bti", "j", "BTI"},
        {0xd50324df, "bti", "jc", "BTI"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(known); i++) {
        if (known[i].word == word) {
            instruction_set_text(out, known[i].mnemonic, known[i].operands);
            out->extension = known[i].extension;
        }
    }
}

static void classify_system(uint32_t word, struct instruction *out)
{
    describe_branch_protection(word, out);
    if ((word & 0xfffff01f) == 0xd503201f)
        out->class = starts_with_any(out->mnemonic, "wf sev") ? CLASS_SYSTEM : CLASS_NOP;
    else
        out->class = starts_with_any(out->mnemonic, "dmb dsb clrex") ? CLASS_ATOMIC : CLASS_SYSTEM;
}

static void classify_memory(uint32_t word, struct instruction *out)
{
    if (is_atomic_update(word) || is_compare_and_swap(word)) {
        out->class = CLASS_ATOMIC;
        out->extension = "LSE";
    } else if ((word & 0x3f000000) == 0x08000000) { /* Exclusive, acquire and release. */
        out->class = CLASS_ATOMIC;
    } else if (starts_with_any(out->mnemonic, "prf")) {
        out->class = CLASS_PREFETCH;
    } else if (starts_with_any(out->mnemonic, "ld st")) {
        out->class = out->mnemonic[0] == 'l' ? CLASS_LOAD : CLASS_STORE;
        if (bit_at(word, 26))
            out->extension = contains_any(out->text, "{ q") ? "NEON" : "FP";
    }
}

static void classify_sve(uint32_t word, struct instruction *out)
{
    out->extension = "SVE";
    uint32_t group = bit_field(word, 31, 29);
    if (group >= 4) {
        out->class = group == 7 ? CLASS_STORE : CLASS_LOAD;
        return;
    }
    bool permutes_or_predicates = group < 2 && bit_at(word, 24);
    bool counts_elements =
        (word & 0xff200000) == 0x04200000 && (bit_field(word, 15, 14) == 3 || bit_field(word, 15, 12) == 5);
    if (counts_elements)
        instruction_set_class(out, CLASS_INTEGER, true);
    else
        instruction_set_vector(out, 0, !permutes_or_predicates, group == 3);
}

static void classify_simd_and_float(uint32_t word, struct instruction *out)
{
    const char *name = out->mnemonic;
    bool is_scalar = bit_at(word, 28), is_crypto = starts_with_any(name, "aes sha1 sha2 sha5");
    bool is_float = name[0] == 'f' || contains_any(name, "cvtf");
    out->extension = is_crypto ? "crypto" : is_scalar && !bit_at(word, 30) ? "FP" : "NEON";
    if (starts_with_any(name, "mov fmov mvni umov smov"))
        out->class = CLASS_MOVE;
    else if (!is_scalar || is_crypto)
        instruction_set_vector(out, bit_at(word, 30) ? 128 : 64,
                               !starts_with_any(name, "dup ins ext zip uzp trn tb rev xtn bsl bit bif"), is_float);
    else if (is_float || !bit_at(word, 30))
        instruction_set_class(out, CLASS_SCALAR_FLOAT, !starts_with_any(name, "fcmp fccmp"));
    else
        instruction_set_class(out, CLASS_INTEGER, true);
}

static void classify_integer(struct instruction *out)
{
    if (starts_with_any(out->mnemonic, "mov adr"))
        out->class = CLASS_MOVE;
    else if (out->mnemonic[0])
        instruction_set_class(out, CLASS_INTEGER, !starts_with_any(out->mnemonic, "cmp cmn tst ccm"));
    if (starts_with_any(out->mnemonic, "crc32"))
        out->extension = "CRC32";
}

void describe_aarch64(struct describer *describer, const struct instruction_bytes *input, struct instruction *out)
{
    uint32_t word = cursor_u32(&(struct cursor){.input = input->code}), group = bit_field(word, 28, 25);
    if (!capstone_set_text(describer, input, out))
        set_atomic_text(word, out);
    if (group == 2)
        classify_sve(word, out);
    else if ((group & 5) == 4)
        classify_memory(word, out);
    else if ((group & 7) == 7)
        classify_simd_and_float(word, out);
    else if ((word & 0xfc000000) == 0xd4000000)
        classify_system(word, out);
    else
        classify_integer(out);
}
