/* Works out the rule for one instruction: from .eh_frame, else .debug_frame, else the code itself. */
#pragma once
#include "process/jit_code.h"
#include "stacks/unwind_rules.h"
#include "stacks/unwind_scan.h"

struct unwind_module {
    struct binary *binary;
    struct binary_cfi *cfi;
    bool opened;
    bool is_go; /* Its tables do not mention the frame pointer that it keeps. */
};

/* The instruction that a rule is being made for. */
struct unwind_site {
    const struct unwind_cpu *cpu;
    struct code_window code;
    uint64_t address; /* In the terms of `code`. */
    bool is_return;
};

/* These leave the rule's location unset. `*shown_as_executing` is set for a return address that has nothing to do with
 * the code before it. */
struct unwind_rule unwind_site_rule(const struct unwind_module *module, const struct unwind_site *site,
                                    bool *shown_as_executing);
/* For a leaf in generated code, whose bytes may be unknown and whose function may be null. */
struct unwind_rule unwind_site_generated_rule(const struct unwind_site *site, const struct jit_function *function);
