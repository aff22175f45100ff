/* What the flow decoders of each CPU share. They fill a zeroed `out`. */
#pragma once
#include "binary/encoding.h"
#include "isa/isa.h"

bool flow_decode_x86(enum isa isa, struct bytes code, uint64_t address, struct instruction_flow *out);
bool flow_decode_aarch64(struct bytes code, uint64_t address, struct instruction_flow *out);
bool flow_decode_arm(struct bytes code, uint64_t address, struct instruction_flow *out);
bool flow_decode_thumb(struct bytes code, uint64_t address, struct instruction_flow *out);
bool flow_decode_riscv(struct bytes code, uint64_t address, struct instruction_flow *out);

/* Bits `high` down to `low`, as the manuals number them. */
static inline uint32_t bit_field(uint32_t word, unsigned high, unsigned low)
{
    return (word >> low) & ((2u << (high - low)) - 1);
}

static inline uint32_t bit_at(uint32_t word, unsigned position)
{
    return (word >> position) & 1;
}

static inline void flow_set_direct(struct instruction_flow *out, enum flow_kind kind, uint64_t target)
{
    out->kind = kind;
    out->direct = true;
    out->target = target;
}

static inline void flow_set_conditional_jump(struct instruction_flow *out, uint64_t target)
{
    flow_set_direct(out, FLOW_JUMP, target);
    out->conditional = true;
}
