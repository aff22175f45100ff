/* Runs the program that a unit's table of lines is stored as. The rows would take several times the program's memory
 * and few are ever asked for, so one pass keeps only bookmarks, and a search runs on from the nearest. */
#pragma once
#include "binary/dwarf/lines.h"

struct line_program {
    struct cursor code;
    struct bytes operand_counts; /* For each standard opcode. */
    uint8_t instruction_size, line_range, opcode_base;
    int8_t line_base;
};

struct line_table;

struct line_table *line_table_create(const struct dwarf *dwarf, struct line_program program);
void line_table_destroy(struct line_table *table); /* Accepts null. */
const struct range_index *line_table_sequences(const struct line_table *table);
bool line_table_find(struct line_table *table, uint64_t elf_addr, struct line_position *out);
