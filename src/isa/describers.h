/* What the describers of each CPU share. Each gets `out` zeroed but for its flow, and exactly one instruction. */
#pragma once
#include "isa/describe.h"

#define BASE_EXTENSION "base"

void describe_x86(const struct instruction_bytes *input, struct instruction *out);
void describe_aarch64(struct describer *describer, const struct instruction_bytes *input, struct instruction *out);
void describe_arm(struct describer *describer, const struct instruction_bytes *input, struct instruction *out);
void describe_riscv(const struct instruction_bytes *input, struct instruction *out);

/* Sets the mnemonic and text of an ARM, Thumb or AArch64 instruction; false if Capstone does not know it. */
bool capstone_set_text(struct describer *describer, const struct instruction_bytes *input, struct instruction *out);
void capstone_close(struct describer *describer);

void instruction_set_text(struct instruction *out, const char *mnemonic, const char *operands);

/* `words` has a space between each two. */
bool starts_with_any(const char *text, const char *words);
bool contains_any(const char *text, const char *words);

static inline void instruction_set_class(struct instruction *out, enum instruction_class class, bool is_arithmetic)
{
    out->class = class;
    out->is_arithmetic = is_arithmetic;
    out->is_float |= class == CLASS_SCALAR_FLOAT;
}

static inline void instruction_set_vector(struct instruction *out, unsigned bits, bool is_arithmetic, bool is_float)
{
    instruction_set_class(out, CLASS_VECTOR, is_arithmetic);
    out->vector_bits = (uint16_t)bits;
    out->is_float = is_float;
}
