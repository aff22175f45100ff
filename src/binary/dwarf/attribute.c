/* The part of entry.h that follows attributes into the other sections. */
#include "binary/dwarf/entry.h"

#include <dwarf.h>

/* Shorter lists are not worth the threads' contention for the allowance. */
enum { FREE_LIST_LENGTH = 16 };

/* Row `index` of a table of numbers; NO_OFFSET if there is none. */
static uint64_t read_table_row(const struct dwarf_file *file, enum dwarf_section section, uint64_t base, uint64_t index,
                               uint8_t size)
{
    struct cursor cursor = dwarf_cursor(file, section, base + index * size);
    uint64_t value = read_unsigned(&cursor, size);
    return cursor.failed ? NO_OFFSET : value;
}

static const char *string_in(const struct dwarf_file *file, enum dwarf_section section, uint64_t offset)
{
    return file ? string_at_offset(file->sections[section].bytes, offset) : nullptr;
}

const char *attribute_string(struct dwarf_unit *unit, struct attribute attribute)
{
    const struct dwarf_file *file = unit->file;
    switch (attribute.form) {
    case DW_FORM_string:
        return (const char *)(uintptr_t)attribute.value;
    case DW_FORM_strp:
        return string_in(file, DWARF_STR, attribute.value);
    case DW_FORM_line_strp:
        return string_in(file, DWARF_LINE_STR, attribute.value);
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        return string_in(file->dwarf->supplement, DWARF_STR, attribute.value);
    case DW_FORM_strx:
    case DW_FORM_strx1 ... DW_FORM_strx4:
    case DW_FORM_GNU_str_index:
        return string_in(
            file, DWARF_STR,
            read_table_row(file, DWARF_STR_OFFSETS, unit->root.str_offsets_base, attribute.value, unit->offset_size));
    default:
        return nullptr;
    }
}

const char *entry_string(struct dwarf_unit *unit, const struct entry *entry, enum entry_field field)
{
    const char *text = entry_has(entry, field) ? attribute_string(unit, entry->attributes[field]) : nullptr;
    return text && text[0] ? text : nullptr;
}

struct entry_place entry_reference(struct dwarf_unit *unit, const struct entry *entry, enum entry_field field)
{
    if (!entry_has(entry, field))
        return (struct entry_place){};
    uint64_t offset = entry->attributes[field].value;
    const struct dwarf_file *supplement = unit->file->dwarf->supplement;
    switch (entry->attributes[field].form) {
    case DW_FORM_ref1 ... DW_FORM_ref_udata:
        return (struct entry_place){unit, unit->offset + offset};
    case DW_FORM_ref_addr:
        return (struct entry_place){dwarf_file_unit_at(unit->file, offset), offset};
    case DW_FORM_ref_sup4:
    case DW_FORM_ref_sup8:
    case DW_FORM_GNU_ref_alt:
        return (struct entry_place){supplement ? dwarf_file_unit_at(supplement, offset) : nullptr, offset};
    default:
        return (struct entry_place){};
    }
}

static uint64_t indexed_address(struct dwarf_unit *unit, uint64_t index)
{
    const struct dwarf_unit *home = unit_or_skeleton(unit);
    return read_table_row(home->file, DWARF_ADDR, home->root.addr_base, index, unit->address_size);
}

static bool is_address(struct attribute attribute)
{
    return attribute.form == DW_FORM_addr || attribute.form == DW_FORM_addrx ||
           (attribute.form >= DW_FORM_addrx1 && attribute.form <= DW_FORM_addrx4) ||
           attribute.form == DW_FORM_GNU_addr_index;
}

uint64_t attribute_address(struct dwarf_unit *unit, struct attribute attribute)
{
    return attribute.form != DW_FORM_addr && is_address(attribute) ? indexed_address(unit, attribute.value)
                                                                   : attribute.value;
}

static void add_range(struct range_index *out, uint64_t start, uint64_t end, uint32_t id)
{
    if (start < end)
        range_index_add(out, start, end, id);
}

static uint64_t highest_address(const struct dwarf_unit *unit)
{
    return UINT64_MAX >> (64 - 8 * unit->address_size);
}

/* Offsets from a base that the linker has marked as discarded would wrap around into real code. */
static void add_relative_range(const struct dwarf_unit *unit, struct range_index *out, uint64_t base, uint64_t start,
                               uint64_t end, uint32_t id)
{
    if (base < highest_address(unit) - 1)
        add_range(out, base + start, base + end, id);
}

/* These two return how long the list was. The first is for the form before DWARF 5. */

static size_t add_address_pairs(struct dwarf_unit *unit, uint64_t offset, uint32_t id, struct range_index *out)
{
    const struct dwarf_unit *home = unit_or_skeleton(unit);
    offset += home == unit ? 0 : home->root.split_ranges_base;
    struct cursor cursor = dwarf_cursor(home->file, DWARF_RANGES, offset);
    for (uint64_t base = home->root.base_address, count = 0;; count++) {
        uint64_t start = read_unsigned(&cursor, unit->address_size), end = read_unsigned(&cursor, unit->address_size);
        if (cursor.failed || (start == 0 && end == 0))
            return count;
        if (start == highest_address(unit))
            base = end;
        else
            add_relative_range(unit, out, base, start, end, id);
    }
}

static uint64_t read_list_address(struct dwarf_unit *unit, struct cursor *cursor, uint8_t kind)
{
    return kind < DW_RLE_offset_pair ? indexed_address(unit, cursor_varint(cursor))
                                     : read_unsigned(cursor, unit->address_size);
}

static size_t add_range_list(struct dwarf_unit *unit, struct attribute list, uint32_t id, struct range_index *out)
{
    uint64_t table = unit->root.rnglists_base, base = unit_or_skeleton(unit)->root.base_address;
    if (list.form == DW_FORM_rnglistx)
        list.value = table + read_table_row(unit->file, DWARF_RNGLISTS, table, list.value, unit->offset_size);
    struct cursor cursor = dwarf_cursor(unit->file, DWARF_RNGLISTS, list.value);
    size_t count = 0;
    for (uint8_t kind; (kind = cursor_u8(&cursor)) != DW_RLE_end_of_list && kind <= DW_RLE_start_length; count++) {
        uint64_t first = kind == DW_RLE_offset_pair ? cursor_varint(&cursor) : read_list_address(unit, &cursor, kind);
        if (kind == DW_RLE_offset_pair)
            add_relative_range(unit, out, base, first, cursor_varint(&cursor), id);
        else if (kind == DW_RLE_base_address || kind == DW_RLE_base_addressx)
            base = first;
        else if (kind == DW_RLE_start_length || kind == DW_RLE_startx_length)
            add_range(out, first, first + cursor_varint(&cursor), id);
        else
            add_range(out, first, read_list_address(unit, &cursor, kind), id);
    }
    return count;
}

void entry_add_ranges(struct dwarf_unit *unit, const struct entry *entry, uint32_t id, struct range_index *out)
{
    if (entry_has(entry, FIELD_RANGES)) {
        if (!dwarf_spend(unit->file->dwarf, 0))
            return;
        size_t count = unit->version >= 5 ? add_range_list(unit, entry->attributes[FIELD_RANGES], id, out)
                                          : add_address_pairs(unit, entry->attributes[FIELD_RANGES].value, id, out);
        if (count > FREE_LIST_LENGTH)
            dwarf_spend(unit->file->dwarf, count * sizeof *out->items);
    } else if (entry_has(entry, FIELD_LOW_PC) && entry_has(entry, FIELD_HIGH_PC)) {
        uint64_t start = attribute_address(unit, entry->attributes[FIELD_LOW_PC]);
        /* Assemblers leave the Thumb bit in. */
        start &= unit->file->image->layout.isa == ISA_ARM ? ~(uint64_t)1 : UINT64_MAX;
        struct attribute high = entry->attributes[FIELD_HIGH_PC];
        add_range(out, start, is_address(high) ? attribute_address(unit, high) : start + high.value, id);
    }
}
