/* A unit's source files and its table of lines. Each function takes the skeleton's for a split unit. */
#pragma once
#include "binary/dwarf/unit.h"

struct line_position {
    uint32_t file, line, discriminator;
};

struct line_row {
    uint64_t elf_addr;
    uint64_t position; /* Packed by hand, since the compiler would read a row before writing bit fields into it. */
};

struct row_bounds {
    uint32_t first, count;
};

struct line_table {
    VECTOR(struct line_row) rows;
    struct range_index sequences; /* Each id is a place in `bounds`. */
    VECTOR(struct row_bounds) bounds;
};

/* The whole path; NULL if there is no such file. */
const char *unit_file_path(struct dwarf_unit *unit, uint64_t number);
const struct line_table *unit_lines(struct dwarf_unit *unit);
/* NULL if no row covers the address. */
const struct line_row *line_table_find(const struct line_table *table, uint64_t elf_addr);
struct line_position line_row_position(const struct line_row *row);
void unit_release_lines(struct dwarf_unit *unit);
