/* A unit's source files and its table of lines. Each function takes the skeleton's for a split unit. */
#pragma once
#include "binary/dwarf/unit.h"

struct line_position {
    uint32_t file, line, discriminator;
};

/* The whole path; null if there is no such file. */
const char *unit_file_path(struct dwarf_unit *unit, uint64_t number);
/* The ranges of code that its lines cover. The first call runs through the whole table. */
const struct range_index *unit_line_sequences(struct dwarf_unit *unit);
/* False if no row covers the address. One thread at a time may search a unit, and rising addresses are quickest. */
bool unit_find_line(struct dwarf_unit *unit, uint64_t elf_addr, struct line_position *out);
void unit_release_lines(struct dwarf_unit *unit);
