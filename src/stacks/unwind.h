/* Turns registers and stack memory into an interned stack whose root says why the walk ended. Code and unwind tables
 * come from the binaries that the process has mapped. One thread at a time may use an unwinder. */
#pragma once
#include "process/process_table.h"

enum { UNWIND_REGISTER_COUNT = 32, UNWIND_MAX_FRAMES = 1 << 22 };

/* Zero-initialise it, then set `isa`, `pc` and whichever registers are known. */
struct unwind_registers {
    enum isa isa; /* ISA_X86_64, ISA_X86_32 or ISA_AARCH64; with any other, the stack is only the pc. */
    uint32_t known;
    uint64_t pc;
    uint64_t values[UNWIND_REGISTER_COUNT]; /* By DWARF number. */
};

static inline void unwind_registers_set(struct unwind_registers *registers, unsigned dwarf_number, uint64_t value)
{
    registers->values[dwarf_number] = value;
    registers->known |= 1u << dwarf_number;
}

uint64_t unwind_registers_sp(const struct unwind_registers *registers); /* 0 when unknown. */
/* For a thread of which only these two are known. */
struct unwind_registers unwind_registers_at(enum isa isa, uint64_t pc, uint64_t sp);
/* From the bytes that PTRACE_GETREGSET gives for NT_PRSTATUS, whose size tells the ISA. False for any other size. */
bool unwind_registers_from_regset(struct bytes regset, struct unwind_registers *out);
/* From a perf sample, which has a u64 for each bit of `mask`. */
struct unwind_registers unwind_registers_from_perf(enum isa isa, uint64_t mask, struct cursor values);

/* What was kept of a thread's stack. */
struct unwind_memory {
    uint64_t runtime_addr; /* Of the copy's first byte. */
    struct bytes copy;
    const struct unwind_memory *other; /* A copy of another stack that the walk may lead to, or null. */
    /* Optional: the pc, then the return address of each frame record from fp on, as they were at the same moment. */
    const uint64_t *fp_chain;
    size_t fp_chain_count;
};

/* Whose stack it is, and when. */
struct unwind_moment {
    uint32_t thread;
    uint64_t time;
};

struct unwound_stack {
    uint32_t stack; /* Never a root. */
    enum stack_end end;
    uint64_t last_addr; /* Where in the stack a walk ended, or what it could not read; 0 if it read nothing. */
};

/* Return addresses that something else collected, innermost first; the first is the pc. */
struct call_chain {
    enum isa isa;
    const uint64_t *runtime_addrs;
    size_t count;               /* At least 1. */
    uint64_t link_register;     /* 0 when unknown. */
    bool from_frame_pointers;   /* It may therefore skip callers or run into garbage. */
    enum stack_end end_if_open; /* The root if every address is sound but the last is not where a thread begins. */
};

struct unwinder;

struct unwinder *unwinder_create(struct process_table *processes);
void unwinder_destroy(struct unwinder *unwinder); /* Accepts null. */

/* Call when the profile's stacks have been dropped or renumbered. */
void unwinder_forget_stacks(struct unwinder *unwinder);

struct unwound_stack unwinder_walk(struct unwinder *unwinder, struct unwind_moment moment,
                                   const struct unwind_registers *registers, const struct unwind_memory *memory);
/* Keeps the part of the chain that can be trusted. */
struct unwound_stack unwinder_check_chain(struct unwinder *unwinder, struct unwind_moment moment,
                                          const struct call_chain *chain);
