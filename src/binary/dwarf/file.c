#include "base/parallel.h"
#include "binary/dwarf/entry.h"
#include "binary/dwarf/lines.h"
#include "binary/dwarf/scopes.h"

#include <dwarf.h>
#include <stdio.h>

/* Below this, inflating takes less time than starting a thread. */
enum { SMALL_COMPRESSED_SIZE = 32 << 10 };
enum { ALLOWANCE_PER_BYTE = 128 };

static const char *const section_names[DWARF_SECTION_COUNT] = {
    [DWARF_INFO] = "info",         [DWARF_STR] = "str",
    [DWARF_LINE] = "line",         [DWARF_ABBREV] = "abbrev",
    [DWARF_RNGLISTS] = "rnglists", [DWARF_RANGES] = "ranges",
    [DWARF_ADDR] = "addr",         [DWARF_STR_OFFSETS] = "str_offsets",
    [DWARF_LINE_STR] = "line_str", [DWARF_ARANGES] = "aranges",
};

static bool is_type_unit(uint8_t type)
{
    return type == DW_UT_type || type == DW_UT_split_type;
}

/* False for a type unit, and for one that cannot be read. */
static bool read_unit_header(struct dwarf_file *file, struct cursor *info, struct dwarf_unit *unit)
{
    *unit = (struct dwarf_unit){.offset = info->offset, .file = file};
    struct cursor header = read_length_and_record(info, &unit->offset_size);
    uint16_t version = cursor_u16(&header);
    uint8_t type = version >= 5 ? cursor_u8(&header) : DW_UT_compile;
    if (version >= 5)
        unit->address_size = cursor_u8(&header);
    unit->abbrev_offset = read_unsigned(&header, unit->offset_size);
    if (version < 5)
        unit->address_size = cursor_u8(&header);
    if (type == DW_UT_skeleton || type == DW_UT_split_compile)
        unit->split_id = cursor_u64(&header);
    unit->version = (uint8_t)version;
    unit->end = info->offset;
    unit->first_entry = unit->end - cursor_remaining(&header);
    if (!header.failed && version >= 2 && version <= 5 && unit->address_size >= 1 && unit->address_size <= 8)
        return !is_type_unit(type);
    if (info->failed || header.input.size)
        dwarf_add_problem(file->dwarf, "%s has a unit that is damaged, or newer than DWARF 5", file->image->path);
    return false;
}

static void read_section(struct dwarf_file *file, enum dwarf_section which, const struct binary_section *section)
{
    if (!image_read_section(file->image, section, &file->sections[which]))
        dwarf_add_problem(file->dwarf, "%s in %s is damaged, or compressed in an unknown way", section->name,
                          file->image->path);
}

/* With -fdebug-types-section, a .dwo file has one more section of this name for each type. */
static void read_split_info(struct dwarf_file *file, const char *name)
{
    vector_for_each (section, &file->image->layout.sections) {
        struct cursor cursor = dwarf_cursor(file, DWARF_INFO, 0);
        struct dwarf_unit unit;
        while (cursor_remaining(&cursor))
            if (read_unit_header(file, &cursor, &unit))
                return;
        if (strcmp(section->name, name) == 0) {
            held_bytes_deinit(&file->sections[DWARF_INFO]);
            read_section(file, DWARF_INFO, section);
        }
    }
}

static void find_and_read_section(void *context, size_t which, unsigned)
{
    struct dwarf_file *file = context;
    char name[32];
    snprintf(name, sizeof name, ".debug_%s%s", section_names[which], file->is_split ? ".dwo" : "");
    read_section(file, which, image_section(file->image, name));
    if (file->is_split && which == DWARF_INFO)
        read_split_info(file, name);
}

static void read_sections(struct dwarf_file *file)
{
    size_t compressed_size = 0;
    vector_for_each (section, &file->image->layout.sections)
        compressed_size += section->compression == SECTION_PLAIN ? 0 : section->contents.size;
    if (compressed_size > SMALL_COMPRESSED_SIZE)
        parallel_for(DWARF_SECTION_COUNT, find_and_read_section, file);
    for (size_t which = 0; compressed_size <= SMALL_COMPRESSED_SIZE && which < DWARF_SECTION_COUNT; which++)
        find_and_read_section(file, which, 0);
}

struct dwarf_file *dwarf_file_create(struct dwarf *dwarf, const struct image *image, bool is_split)
{
    struct dwarf_file *file = memory_zeroed(1, sizeof *file);
    *file = (struct dwarf_file){dwarf, image, is_split};
    read_sections(file);
    for (size_t which = 0; which < DWARF_SECTION_COUNT; which++)
        dwarf->allowance += (int64_t)file->sections[which].bytes.size * ALLOWANCE_PER_BYTE;
    struct cursor info = dwarf_cursor(file, DWARF_INFO, 0);
    for (struct dwarf_unit unit; cursor_remaining(&info);)
        if (read_unit_header(file, &info, &unit))
            memcpy(vector_extend(&file->units, 1), &unit, sizeof unit);
    return file;
}

void dwarf_file_destroy(struct dwarf_file *file)
{
    if (!file)
        return;
    vector_for_each (unit, &file->units) {
        abbreviations_destroy(unit->abbreviations);
        unit_release_lines(unit);
        unit_outline_destroy(unit->outline);
        dwarf_file_destroy(unit->split_file);
    }
    for (size_t which = 0; which < DWARF_SECTION_COUNT; which++)
        held_bytes_deinit(&file->sections[which]);
    vector_deinit(&file->units);
    id_map_deinit(&file->split_units);
    if (file != file->dwarf->main)
        image_destroy((struct image *)file->image);
    free(file);
}

struct dwarf_unit *dwarf_file_unit_at(const struct dwarf_file *file, uint64_t offset)
{
    size_t started = vector_count_up_to(&file->units, offset);
    return started && offset < file->units.items[started - 1].end ? &file->units.items[started - 1] : nullptr;
}
