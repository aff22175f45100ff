/* The files and units that DWARF comes in, for the files of this folder alone. Each part of a unit is decoded on
 * first use, by any thread. */
#pragma once
#include "base/hash.h"
#include "binary/dwarf/dwarf.h"
#include "binary/encoding.h"
#include "binary/once.h"
#include "binary/range_index.h"

#include <pthread.h>

constexpr uint64_t NO_OFFSET = UINT64_MAX;

/* The large ones come first, so that they start to inflate first. */
enum dwarf_section {
    DWARF_INFO,
    DWARF_STR,
    DWARF_LINE,
    DWARF_ABBREV,
    DWARF_RNGLISTS,
    DWARF_RANGES,
    DWARF_ADDR,
    DWARF_STR_OFFSETS,
    DWARF_LINE_STR,
    DWARF_ARANGES,
    DWARF_SECTION_COUNT,
};

/* What a unit's first entry says about all the others. */
struct unit_root {
    const char *directory, *split_name; /* Each may be null. */
    uint64_t base_address, line_offset;
    uint64_t str_offsets_base, addr_base, rnglists_base, split_ranges_base;
    uint16_t language; /* 0 when not stated. */
};

struct dwarf_unit {
    uint64_t offset, first_entry, end; /* In .debug_info. */
    uint64_t abbrev_offset, split_id;
    struct dwarf_file *file;
    uint8_t version, address_size, offset_size;

    struct once root_once, abbreviations_once, paths_once, lines_once, outline_once, split_once;
    struct unit_root root;
    struct abbreviations *abbreviations;
    struct unit_paths *paths;
    struct line_table *lines;
    struct unit_outline *outline;

    /* With split DWARF, the skeleton has the addresses and the lines, and the split unit has the entries. */
    struct dwarf_unit *_Atomic skeleton;
    struct dwarf_unit *split;
    struct dwarf_file *split_file; /* Owned; null if the split unit is in the package. */
};

struct dwarf_file {
    struct dwarf *dwarf;
    const struct image *image;
    bool is_split;
    struct held_bytes sections[DWARF_SECTION_COUNT];
    VECTOR(struct dwarf_unit) units; /* By rising offset. Type units are left out. */
    struct id_map split_units;       /* From a split id to the unit. */
};

/* What does not depend on where a function is inlined. */
struct dwarf_function {
    const char *name, *stated_name, *file;
    uint32_t line, column;
};

struct dwarf {
    struct binary *binary;
    const struct symbol_table *symbols;
    struct dwarf_file *main, *supplement, *package; /* The last two may be null. */
    struct once package_once;
    uint64_t code_start, code_end;
    struct range_index unit_ranges;

    _Atomic int64_t allowance; /* See dwarf_spend. */

    pthread_mutex_t lookup_lock; /* Guards the next three, and what searching a unit changes. */
    VECTOR(struct dwarf_function) functions;
    struct id_map function_of_origin;
    struct arena names;

    pthread_mutex_t problems_lock;
    struct buffer problems;
    size_t problem_count;
};

/* Takes over the image, unless it is the one that the DWARF was created with. */
struct dwarf_file *dwarf_file_create(struct dwarf *dwarf, const struct image *image, bool is_split);
void dwarf_file_destroy(struct dwarf_file *file); /* Accepts null. */
/* The unit that holds an offset in .debug_info, or null. */
struct dwarf_unit *dwarf_file_unit_at(const struct dwarf_file *file, uint64_t offset);

static inline struct cursor dwarf_cursor(const struct dwarf_file *file, enum dwarf_section section, uint64_t offset)
{
    return cursor_at_offset(file->sections[section].bytes, offset, file->image->layout.big_endian);
}

static inline struct dwarf_unit *unit_or_skeleton(struct dwarf_unit *unit)
{
    struct dwarf_unit *skeleton = unit->skeleton;
    return skeleton ? skeleton : unit;
}

/* The unit that has this one's entries: its split unit if it has one that can be found, else itself. */
struct dwarf_unit *unit_with_entries(struct dwarf_unit *unit);

void dwarf_add_problem(struct dwarf *dwarf, const char *format, ...) PRINTF_LIKE(2, 3);
/* Any number of units and entries may point at one table, so a small file could ask for endless work. Each file adds to
 * an allowance, from which this takes the bytes that were just read or made. False once it has run out. */
bool dwarf_spend(struct dwarf *dwarf, size_t size);
/* Linkers leave the debug information of discarded code in place, with its address set to 0 or past the end. */
bool dwarf_code_is_kept(const struct dwarf *dwarf, uint64_t start, uint64_t end);
