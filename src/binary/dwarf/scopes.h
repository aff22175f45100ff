/* Which function, and which inlined calls within it, each address of a unit belongs to. */
#pragma once
#include "binary/dwarf/entry.h"

/* A function's code, or that of one inlined call. */
struct scope {
    uint64_t entry_offset;
    uint32_t parent; /* NO_ID for a function. */
    uint32_t call_file, call_line;
    uint16_t call_column, depth;
    uint32_t function; /* In the DWARF's `functions`; NO_ID until it is described. */
};

struct scope_table {
    VECTOR(struct scope) scopes;
    struct range_index ranges;

    /* Only in languages whose names need qualifying. */
    struct range_index containers; /* The entries that namespaces, classes and functions span. */
    struct id_map copies;          /* From the key of an inlined function's entry to a place in `copy_addrs`. */
    VECTOR(uint64_t) copy_addrs;   /* Where its out-of-line copy is. */
};

bool unit_has_qualified_names(struct dwarf_unit *unit);
struct scope_table *unit_scopes(struct dwarf_unit *unit);
void scope_table_destroy(struct scope_table *table); /* Accepts NULL. */
/* The innermost; NULL if none covers the address. */
struct scope *scope_table_find(const struct scope_table *table, uint64_t elf_addr);

/* The caller holds the lookup lock. The result is valid until the next call. */
const struct dwarf_function *scope_function(struct dwarf_unit *unit, struct scope *scope);
