#include "stacks/unwind_cpu.h"

static const struct unwind_cpu cpus[] = {
    {ISA_X86_64, 8, .sp = 7, .fp = 6, .return_column = 16, .signal_pc = 128, .signal_sp = 120, .signal_fp = 80},
    {ISA_X86_32, 4, .sp = 4, .fp = 5, .return_column = 8, .signal_pc = 56, .signal_sp = 28, .signal_fp = 24},
    {ISA_AARCH64, 8, .sp = 31, .fp = 29, .return_column = 30, .has_link_register = true, .signal_pc = 264,
     .signal_sp = 256, .signal_fp = 240, .signal_link = 248},
};

const struct unwind_cpu *unwind_cpu_of(enum isa isa)
{
    for (size_t i = 0; i < ARRAY_COUNT(cpus); i++)
        if (cpus[i].isa == isa)
            return &cpus[i];
    return nullptr;
}

uint64_t unwind_registers_sp(const struct unwind_registers *registers)
{
    const struct unwind_cpu *cpu = unwind_cpu_of(registers->isa);
    return cpu ? registers->values[cpu->sp] : 0;
}

struct unwind_registers unwind_registers_at(enum isa isa, uint64_t pc, uint64_t sp)
{
    struct unwind_registers registers = {.isa = isa, .pc = pc};
    const struct unwind_cpu *cpu = unwind_cpu_of(isa);
    if (cpu)
        unwind_registers_set(&registers, cpu->sp, sp);
    return registers;
}

/* The DWARF number of each register, in the order in which the kernel lists them; or one of these. */
enum { PC = 0xfe, NO = 0xff };

struct register_order {
    uint8_t count, numbers[34];
};

#define AARCH64_REGISTERS \
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, \
        31, PC

static const struct register_order ptrace_orders[ISA_COUNT] = {
    [ISA_X86_64] = {27,
                    {15, 14, 13, 12, 6, 3, 11, 10, 9, 8, 0, 2, 1, 4, 5, NO, PC, NO, NO, 7, NO, NO, NO, NO, NO, NO, NO}},
    [ISA_X86_32] = {17, {3, 1, 2, 6, 7, 5, 0, NO, NO, NO, NO, NO, PC, NO, NO, 4, NO}},
    [ISA_AARCH64] = {34, {AARCH64_REGISTERS, NO}},
};

static const struct register_order perf_orders[ISA_COUNT] = {
    [ISA_X86_64] = {24, {0, 3, 2, 1, 4, 5, 6, 7, PC, NO, NO, NO, NO, NO, NO, NO, 8, 9, 10, 11, 12, 13, 14, 15}},
    [ISA_X86_32] = {9, {0, 3, 1, 2, 6, 7, 5, 4, PC}},
    [ISA_AARCH64] = {33, {AARCH64_REGISTERS}},
    [ISA_ARM] = {16, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, PC}},
    [ISA_RISCV64] = {1, {PC}},
};

static inline void store_register(struct unwind_registers *registers, uint8_t number, uint64_t value)
{
    if (number < UNWIND_REGISTER_COUNT)
        unwind_registers_set(registers, number, value);
    else if (number == PC)
        registers->pc = value;
}

bool unwind_registers_from_regset(struct bytes regset, struct unwind_registers *out)
{
    for (const struct unwind_cpu *cpu = cpus; cpu < cpus + ARRAY_COUNT(cpus); cpu++) {
        const struct register_order *order = &ptrace_orders[cpu->isa];
        if (regset.size != (size_t)order->count * cpu->word_size)
            continue;
        *out = (struct unwind_registers){.isa = cpu->isa};
        struct cursor cursor = {.input = regset};
        for (size_t i = 0; i < order->count; i++)
            store_register(out, order->numbers[i], cpu->word_size == 8 ? cursor_u64(&cursor) : cursor_u32(&cursor));
        return true;
    }
    return false;
}

struct unwind_registers unwind_registers_from_perf(enum isa isa, uint64_t mask, struct cursor values)
{
    const struct register_order *order = &perf_orders[isa];
    uint64_t word_mask = isa == ISA_X86_32 || isa == ISA_ARM ? UINT32_MAX : UINT64_MAX;
    struct unwind_registers registers = {.isa = isa};
    for (mask &= (1ULL << order->count) - 1; mask; mask &= mask - 1)
        store_register(&registers, order->numbers[__builtin_ctzll(mask)], cursor_u64(&values) & word_mask);
    return registers;
}
