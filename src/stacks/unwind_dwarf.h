/* Understands the rows that libdw reads from unwind tables: shrinks the usual ones to compact rules, and evaluates
 * the expressions of the rest. */
#pragma once
#include "stacks/unwind_rules.h"

/* Leaves the rule's location unset. */
struct unwind_rule unwind_dwarf_compact(const struct unwind_cpu *cpu, Dwarf_Frame *row);

/* What an expression may ask of one frame. Each returns false if the answer is not to be had. */
struct dwarf_machine {
    bool (*read_register)(const struct dwarf_machine *machine, unsigned number, uint64_t *value);
    bool (*read_word)(const struct dwarf_machine *machine, uint64_t runtime_addr, uint64_t *value);
    uint64_t word_mask;
};

bool unwind_dwarf_frame_address(const struct dwarf_machine *machine, Dwarf_Frame *row, uint64_t *cfa);

enum register_home { HOME_UNCHANGED, HOME_IN_MEMORY, HOME_COMPUTED, HOME_LOST };

bool unwind_dwarf_changes_register(Dwarf_Frame *row, unsigned number);
/* Where the caller's register is. `*result` is its address if it is in memory, and its value if computed. */
enum register_home unwind_dwarf_find_register(const struct dwarf_machine *machine, Dwarf_Frame *row, uint64_t cfa,
                                              unsigned number, uint64_t *result);
