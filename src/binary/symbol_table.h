/* Makes one function for each address out of the symbols of any number of images. Zero-initialise it, add, finish,
 * then look up from any number of threads. */
#pragma once
#include "base/arena.h"
#include "base/hash.h"
#include "binary/binary.h"
#include "binary/range_index.h"

/* In rising order of their claim to give a function its name. */
enum symbol_role : uint8_t {
    ROLE_DATA,  /* Or a mere boundary, if it has no name. */
    ROLE_LABEL, /* In code, but not declared to be a function. */
    ROLE_FUNCTION,
};

enum symbol_binding : uint8_t { BINDING_LOCAL, BINDING_OLD_VERSION, BINDING_WEAK, BINDING_GLOBAL, BINDING_STUB };

struct symbol_entry {
    uint64_t elf_addr, size; /* The size is 0 when unknown. */
    const char *name;        /* Borrowed, or in the table's arena. */
    uint8_t flags;           /* enum symbol_flag, without those that follow from the name */
    enum symbol_role role;
    enum symbol_binding binding;
    const char *unit;
};

/* An ARM mapping symbol. */
struct mode_change {
    uint64_t elf_addr;
    enum isa isa; /* Unknown for data. */
};

struct symbol_table {
    VECTOR(struct symbol_entry) entries;
    VECTOR(struct mode_change) modes;
    struct arena arena;
    bool wants_data;   /* Set beforehand, for it to list what lies outside the code too. */
    bool complete;     /* It has the local functions too, not only the exported ones. */
    bool dotted_names; /* As in Go, where "main.cold" is a function of its own. */

    VECTOR(struct symbol) functions;
    struct range_index index;
    struct id_map renamed; /* From the hash of a function's internal name to the function. */
};

/* A symbol with no size reaches to the next, or to the end of its section in `layout`. */
void symbol_table_finish(struct symbol_table *table, const struct binary_layout *layout);
void symbol_table_deinit(struct symbol_table *table);

/* Null when no function covers the address. */
const struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t elf_addr);
/* With those that follow from its name, which are too slow to find for every function. */
uint8_t symbol_table_flags(const struct symbol_table *table, const struct symbol *function);
/* Of those with that name, the most public; null if there is none. */
const struct symbol_entry *symbol_table_entry_named(const struct symbol_table *table, const char *name);
/* "malloc" for "__libc_malloc"; otherwise the name itself. */
const char *symbol_table_public_name(const struct symbol_table *table, const char *name);
/* Whether `a` is the better name for what both stand for. */
bool symbol_entry_outranks(const struct symbol_entry *a, const struct symbol_entry *b);
