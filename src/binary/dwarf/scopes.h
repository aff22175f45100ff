/* Which function, and which inlined calls within it, each address of a unit belongs to. A unit is first outlined, which
 * finds its functions; the inlined calls, which are most of its entries, are read only in functions that are hit. */
#pragma once
#include "binary/dwarf/entry.h"

/* A function's code, or that of one inlined call. */
struct scope {
    uint64_t entry_offset;
    uint32_t parent_distance; /* How many scopes before it its caller's lies; 0 for a function. */
    uint32_t call_file, call_line;
    uint16_t call_column, depth;
    uint32_t function; /* In the DWARF's `functions`; NO_ID until it is described. */
};

/* One entry, and the scopes in and below it. */
struct scope_tree {
    uint64_t entry_offset;
    struct scope_table *table; /* Null until it is read. */
};

struct unit_outline {
    VECTOR(struct scope_tree) functions;
    struct range_index ranges; /* Each id is a place in `functions`. */
    bool may_lack_nested;      /* It leapt over entries among which a function can be. */
    struct scope_tree whole;   /* The unit's first entry, for an address that only such a function may cover. */

    /* Only in languages whose names need qualifying. */
    struct range_index containers; /* The entries that namespaces, classes and functions span. */
    struct id_map copies;          /* From the key of an inlined function's entry to a place in `copy_addrs`. */
    VECTOR(uint64_t) copy_addrs;   /* Where its out-of-line copy is. */
};

bool unit_has_qualified_names(struct dwarf_unit *unit);
struct unit_outline *unit_outline(struct dwarf_unit *unit);
void unit_outline_destroy(struct unit_outline *outline); /* Accepts null. */

/* One thread at a time may call these three for a unit. The second only does the reading that the third needs. */
bool unit_has_read_scopes_at(struct dwarf_unit *unit, uint64_t elf_addr);
const struct scope_table *unit_read_scopes_at(struct dwarf_unit *unit, uint64_t elf_addr);
/* The innermost; null if none covers the address. */
struct scope *unit_find_scope(struct dwarf_unit *unit, uint64_t elf_addr);

/* Null for a function. */
static inline struct scope *scope_parent(struct scope *scope)
{
    return scope->parent_distance ? scope - scope->parent_distance : nullptr;
}

/* The caller holds the lookup lock. The result is valid until the next call. */
const struct dwarf_function *scope_function(struct dwarf_unit *unit, struct scope *scope);
