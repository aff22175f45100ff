#include "binary/dwarf/entry.h"

#include <dwarf.h>

/* NOLINTBEGIN(bugprone-branch-clone) */
static uint8_t encoding_of_form(const struct dwarf_unit *unit, uint64_t form, uint8_t offset_size)
{
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_data1:
    case DW_FORM_ref1:
    case DW_FORM_flag:
        return 1;
    case DW_FORM_data2:
    case DW_FORM_ref2:
        return 2;
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_ref_sup4:
        return 4;
    case DW_FORM_data8:
    case DW_FORM_ref8:
    case DW_FORM_ref_sig8:
    case DW_FORM_ref_sup8:
        return 8;
    case DW_FORM_data16:
        return 16;
    case DW_FORM_strx1 ... DW_FORM_strx4:
        return (uint8_t)(form - DW_FORM_strx1 + 1);
    case DW_FORM_addrx1 ... DW_FORM_addrx4:
        return (uint8_t)(form - DW_FORM_addrx1 + 1);
    case DW_FORM_addr:
        return unit->address_size;
    case DW_FORM_ref_addr:
        return unit->version == 2 ? unit->address_size : offset_size;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_sec_offset:
    case DW_FORM_GNU_strp_alt:
    case DW_FORM_GNU_ref_alt:
        return offset_size;
    case DW_FORM_udata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
        return ENCODING_UNSIGNED_LEB;
    case DW_FORM_sdata:
        return ENCODING_SIGNED_LEB;
    case DW_FORM_string:
        return ENCODING_STRING;
    case DW_FORM_block:
    case DW_FORM_exprloc:
        return ENCODING_BLOCK;
    case DW_FORM_block1:
        return ENCODING_BLOCK_1;
    case DW_FORM_block2:
        return ENCODING_BLOCK_2;
    case DW_FORM_block4:
        return ENCODING_BLOCK_4;
    case DW_FORM_indirect:
        return ENCODING_INDIRECT;
    default:
        return ENCODING_UNKNOWN;
    }
}
/* NOLINTEND(bugprone-branch-clone) */

struct attribute attribute_read(const struct dwarf_unit *unit, struct cursor *cursor, uint64_t form,
                                uint8_t offset_size)
{
    if (form == DW_FORM_indirect)
        form = cursor_varint(cursor);
    uint8_t encoding = encoding_of_form(unit, form, offset_size);
    struct attribute attribute = {0, (uint16_t)form};
    if (encoding < ENCODING_UNSIGNED_LEB)
        attribute.value = read_unsigned(cursor, encoding);
    else if (encoding == ENCODING_UNSIGNED_LEB)
        attribute.value = cursor_varint(cursor);
    else if (encoding == ENCODING_SIGNED_LEB)
        attribute.value = read_signed_leb(cursor);
    else if (encoding == ENCODING_STRING)
        attribute.value = (uintptr_t)cursor_string(cursor);
    else if (encoding == ENCODING_BLOCK)
        cursor_take(cursor, cursor_varint(cursor));
    else if (encoding <= ENCODING_BLOCK_4)
        cursor_take(cursor, read_unsigned(cursor, 1U << (encoding - ENCODING_BLOCK_1)));
    else
        cursor->failed = true;
    return attribute;
}

static enum entry_field field_of_attribute(uint64_t name)
{
    /* Each is one more than the field, so that the gaps mean none. */
    static const uint8_t standard[] = {
        [DW_AT_name] = FIELD_NAME + 1,
        [DW_AT_linkage_name] = FIELD_LINKAGE_NAME + 1,
        [DW_AT_abstract_origin] = FIELD_ORIGIN + 1,
        [DW_AT_specification] = FIELD_SPECIFICATION + 1,
        [DW_AT_declaration] = FIELD_DECLARATION + 1,
        [DW_AT_low_pc] = FIELD_LOW_PC + 1,
        [DW_AT_high_pc] = FIELD_HIGH_PC + 1,
        [DW_AT_ranges] = FIELD_RANGES + 1,
        [DW_AT_decl_file] = FIELD_DECL_FILE + 1,
        [DW_AT_decl_line] = FIELD_DECL_LINE + 1,
        [DW_AT_decl_column] = FIELD_DECL_COLUMN + 1,
        [DW_AT_call_file] = FIELD_CALL_FILE + 1,
        [DW_AT_call_line] = FIELD_CALL_LINE + 1,
        [DW_AT_call_column] = FIELD_CALL_COLUMN + 1,
        [DW_AT_language] = FIELD_LANGUAGE + 1,
        [DW_AT_comp_dir] = FIELD_DIRECTORY + 1,
        [DW_AT_stmt_list] = FIELD_LINE_OFFSET + 1,
        [DW_AT_str_offsets_base] = FIELD_STR_OFFSETS_BASE + 1,
        [DW_AT_addr_base] = FIELD_ADDR_BASE + 1,
        [DW_AT_rnglists_base] = FIELD_RNGLISTS_BASE + 1,
        [DW_AT_dwo_name] = FIELD_SPLIT_NAME + 1,
    };
    switch (name) {
    case DW_AT_MIPS_linkage_name:
        return FIELD_LINKAGE_NAME;
    case DW_AT_GNU_addr_base:
        return FIELD_ADDR_BASE;
    case DW_AT_GNU_ranges_base:
        return FIELD_SPLIT_RANGES_BASE;
    case DW_AT_GNU_dwo_name:
        return FIELD_SPLIT_NAME;
    case DW_AT_GNU_dwo_id:
        return FIELD_SPLIT_ID;
    default:
        return name < ARRAY_COUNT(standard) && standard[name] ? standard[name] - 1 : FIELD_IGNORED;
    }
}

static bool has_needed_attributes(uint64_t tag)
{
    return tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine || tag_is_namespace(tag) ||
           tag == DW_TAG_compile_unit || tag == DW_TAG_partial_unit || tag == DW_TAG_skeleton_unit;
}

static bool has_no_code_below(uint64_t tag)
{
    return tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site || tag == DW_TAG_enumeration_type ||
           tag == DW_TAG_subroutine_type || tag == DW_TAG_array_type;
}

bool tag_is_namespace(uint64_t tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_namespace ||
           tag == DW_TAG_union_type;
}

/* Reads what follows an abbreviation's code, and adds it to `table` unless that is null. */
static void compile_abbreviation(const struct dwarf_unit *unit, struct cursor *cursor, uint64_t code,
                                 struct abbreviations *table)
{
    uint64_t tag = cursor_varint(cursor);
    struct abbreviation compiled = {code, table ? (uint32_t)table->steps.count : 0,
                                    .tag = tag && tag <= DW_TAG_hi_user ? (uint16_t)tag : DW_TAG_hi_user,
                                    .has_children = cursor_u8(cursor) == DW_CHILDREN_yes};
    bool is_needed = has_needed_attributes(tag);
    for (;;) {
        uint64_t name = cursor_varint(cursor), form = cursor_varint(cursor);
        uint64_t constant = form == DW_FORM_implicit_const ? read_signed_leb(cursor) : 1;
        if (name == 0 && form == 0)
            break;
        if (!table)
            continue;
        enum entry_field field = is_needed ? field_of_attribute(name) : FIELD_IGNORED;
        if (name == DW_AT_sibling && form == DW_FORM_ref4 && (is_needed || has_no_code_below(tag)))
            field = FIELD_SIBLING;
        uint8_t encoding = encoding_of_form(unit, form, unit->offset_size);
        bool repeats = compiled.fields >> field & 1;
        if ((field == FIELD_IGNORED || repeats) && encoding < ENCODING_UNSIGNED_LEB) {
            compiled.skip_after += encoding;
            continue;
        }
        vector_push(&table->steps, (struct read_step){constant, compiled.skip_after, (uint16_t)MIN(form, UINT16_MAX),
                                                      (uint8_t)field, encoding});
        compiled.skip_after = 0;
        compiled.step_count++;
        compiled.fields |= 1U << field;
    }
    if (table)
        vector_push(&table->items, compiled);
}

/* With `only_code`, compiles just that one. */
static struct abbreviations *read_abbreviations(const struct dwarf_unit *unit, uint64_t only_code)
{
    struct abbreviations *table = memory_zeroed(1, sizeof *table);
    struct cursor cursor = dwarf_cursor(unit->file, DWARF_ABBREV, unit->abbrev_offset);
    cursor.failed |= !dwarf_spend(unit->file->dwarf, 0);
    size_t start = cursor.offset;
    for (uint64_t code; (code = cursor_varint(&cursor)) != 0;) {
        compile_abbreviation(unit, &cursor, code, !only_code || code == only_code ? table : nullptr);
        if (code == only_code)
            break;
    }
    dwarf_spend(unit->file->dwarf, cursor.offset - start + table->items.count * sizeof *table->items.items +
                                       table->steps.count * sizeof *table->steps.items);
    vector_sort_by_address(&table->items);
    return table;
}

void abbreviations_destroy(struct abbreviations *table)
{
    if (!table)
        return;
    vector_deinit(&table->items);
    vector_deinit(&table->steps);
    free(table);
}

const struct abbreviations *unit_abbreviations(struct dwarf_unit *unit)
{
    if (once_begin(&unit->abbreviations_once)) {
        unit->abbreviations = read_abbreviations(unit, 0);
        once_end(&unit->abbreviations_once);
    }
    return unit->abbreviations;
}

const struct abbreviation *abbreviations_search(const struct abbreviations *table, uint64_t code)
{
    size_t count = vector_count_up_to(&table->items, code);
    return count && table->items.items[count - 1].code == code ? &table->items.items[count - 1] : nullptr;
}

static bool read_one_entry(const struct abbreviations *table, struct entry_place place, struct entry *out)
{
    struct cursor cursor = unit_cursor(place.unit, place.offset);
    return entry_read(place.unit, table, &cursor, out) && out->tag;
}

bool entry_read_at(struct entry_place place, struct entry *out)
{
    return place.unit && unit_root(place.unit) && read_one_entry(unit_abbreviations(place.unit), place, out);
}

bool unit_read_first_entry(struct dwarf_unit *unit, struct entry *out)
{
    struct cursor cursor = unit_cursor(unit, unit->first_entry);
    uint64_t code = cursor_varint(&cursor);
    struct abbreviations *table = code ? read_abbreviations(unit, code) : nullptr;
    bool read = table && read_one_entry(table, (struct entry_place){unit, unit->first_entry}, out);
    abbreviations_destroy(table);
    return read;
}

static void read_root(struct dwarf_unit *unit)
{
    struct unit_root *root = &unit->root;
    struct entry entry;
    root->line_offset = NO_OFFSET;
    if (!unit_read_first_entry(unit, &entry))
        return;
    /* A split unit's tables start after their headers, at whatever offset its package has set. */
    bool implied = unit->file->is_split && unit->version >= 5, wide = unit->offset_size == 8;
    root->str_offsets_base += implied ? (wide ? 16 : 8) : entry_number(&entry, FIELD_STR_OFFSETS_BASE);
    root->rnglists_base += implied ? (wide ? 20 : 12) : entry_number(&entry, FIELD_RNGLISTS_BASE);
    root->addr_base = entry_number(&entry, FIELD_ADDR_BASE);
    root->split_ranges_base = entry_number(&entry, FIELD_SPLIT_RANGES_BASE);
    root->language = (uint16_t)entry_number(&entry, FIELD_LANGUAGE);
    root->directory = entry_string(unit, &entry, FIELD_DIRECTORY);
    root->split_name = entry_string(unit, &entry, FIELD_SPLIT_NAME);
    if (entry_has(&entry, FIELD_LINE_OFFSET) && !unit->file->is_split)
        root->line_offset = entry_number(&entry, FIELD_LINE_OFFSET);
    if (entry_has(&entry, FIELD_LOW_PC))
        root->base_address = attribute_address(unit, entry.attributes[FIELD_LOW_PC]);
    if (entry_has(&entry, FIELD_SPLIT_ID))
        unit->split_id = entry_number(&entry, FIELD_SPLIT_ID);
}

const struct unit_root *unit_root(struct dwarf_unit *unit)
{
    if (once_begin(&unit->root_once)) {
        read_root(unit);
        once_end(&unit->root_once);
    }
    return &unit->root;
}
