/* What the unwinder knows of each CPU's conventions. */
#pragma once
#include "stacks/unwind.h"

struct unwind_cpu {
    enum isa isa;
    uint8_t word_size;
    uint8_t sp, fp, return_column; /* DWARF numbers. On x86 the return column is the pc. */
    bool has_link_register;
    /* Offsets in the kernel's struct sigcontext. */
    uint16_t signal_pc, signal_sp, signal_fp, signal_link;
};

/* Null for a CPU that cannot be unwound. */
const struct unwind_cpu *unwind_cpu_of(enum isa isa);
