/* Reads debugging information entries. Each abbreviation is compiled to steps that read the few attributes that
 * naming needs and skip each run of the others at once, so most entries cost one addition. */
#pragma once
#include "binary/dwarf/unit.h"

enum entry_field {
    FIELD_NAME,
    FIELD_LINKAGE_NAME,
    FIELD_ORIGIN,
    FIELD_SPECIFICATION,
    FIELD_DECLARATION,
    FIELD_LOW_PC,
    FIELD_HIGH_PC,
    FIELD_RANGES,
    FIELD_DECL_FILE,
    FIELD_DECL_LINE,
    FIELD_DECL_COLUMN,
    FIELD_CALL_FILE,
    FIELD_CALL_LINE,
    FIELD_CALL_COLUMN,
    FIELD_SIBLING,
    FIELD_LANGUAGE,
    FIELD_DIRECTORY,
    FIELD_LINE_OFFSET,
    FIELD_STR_OFFSETS_BASE,
    FIELD_ADDR_BASE,
    FIELD_RNGLISTS_BASE,
    FIELD_SPLIT_RANGES_BASE,
    FIELD_SPLIT_NAME,
    FIELD_SPLIT_ID,
    FIELD_IGNORED,
    FIELD_COUNT,
};

/* As stored. A string that is stored in place has its address as its value. */
struct attribute {
    uint64_t value;
    uint16_t form;
};

struct entry {
    uint64_t offset;
    uint32_t fields; /* A bit for each that is present. */
    uint16_t tag;    /* 0 for the entry that ends a list of children. */
    bool has_children;
    struct attribute attributes[FIELD_COUNT];
};

/* How a form is stored, where that is not a number of up to 16 bytes. */
enum form_encoding {
    ENCODING_UNSIGNED_LEB = 17,
    ENCODING_SIGNED_LEB,
    ENCODING_STRING,
    ENCODING_BLOCK,
    ENCODING_BLOCK_1,
    ENCODING_BLOCK_2,
    ENCODING_BLOCK_4,
    ENCODING_INDIRECT,
    ENCODING_UNKNOWN,
};

struct read_step {
    uint64_t constant; /* The value of a form that takes no bytes. */
    uint32_t skip_before;
    uint16_t form;
    uint8_t field, encoding;
};

struct abbreviation {
    uint64_t code;
    uint32_t first_step, step_count, skip_after, fields;
    uint16_t tag;
    bool has_children;
};

struct abbreviations {
    VECTOR(struct abbreviation) items;
    VECTOR(struct read_step) steps;
};

/* Or a class: something whose name qualifies those of its children. */
bool tag_is_namespace(uint64_t tag);

void abbreviations_destroy(struct abbreviations *table); /* Accepts null. */
const struct abbreviations *unit_abbreviations(struct dwarf_unit *unit);
const struct abbreviation *abbreviations_search(const struct abbreviations *table, uint64_t code);
const struct unit_root *unit_root(struct dwarf_unit *unit);
/* Costs less than the whole table of abbreviations. */
bool unit_read_first_entry(struct dwarf_unit *unit, struct entry *out);

/* Reads any form, at the cost of a call. `offset_size` is that of the record being read. */
struct attribute attribute_read(const struct dwarf_unit *unit, struct cursor *cursor, uint64_t form,
                                uint8_t offset_size);

/* A cursor at an offset in .debug_info, which ends where the unit does. */
static inline struct cursor unit_cursor(const struct dwarf_unit *unit, uint64_t offset)
{
    struct bytes bytes = {unit->file->sections[DWARF_INFO].bytes.data, unit->end};
    return cursor_at_offset(bytes, offset, unit->file->image->layout.big_endian);
}

ALWAYS_INLINE struct attribute read_step_value(const struct dwarf_unit *unit, struct cursor *cursor,
                                               const struct read_step *step)
{
    if (step->encoding == 0)
        return (struct attribute){step->constant, step->form};
    if (step->encoding < ENCODING_UNSIGNED_LEB)
        return (struct attribute){read_unsigned(cursor, step->encoding), step->form};
    if (step->encoding == ENCODING_BLOCK) {
        cursor_take(cursor, cursor_varint(cursor));
        return (struct attribute){0, step->form};
    }
    /* A copy, so that the caller's cursor can stay in registers. */
    struct cursor copy = *cursor;
    struct attribute attribute = attribute_read(unit, &copy, step->form, unit->offset_size);
    *cursor = copy;
    return attribute;
}

/* False at the end of the unit, and where it is damaged. */
ALWAYS_INLINE bool entry_read(const struct dwarf_unit *unit, const struct abbreviations *table, struct cursor *cursor,
                              struct entry *out)
{
    out->offset = cursor->offset;
    uint64_t code = cursor_varint(cursor);
    out->fields = out->tag = out->has_children = 0;
    if (code == 0)
        return !cursor->failed;
    bool in_place = code <= table->items.count && table->items.items[code - 1].code == code;
    const struct abbreviation *abbreviation =
        LIKELY(in_place) ? &table->items.items[code - 1] : abbreviations_search(table, code);
    if (!abbreviation)
        return false;
    for (uint32_t i = 0; i < abbreviation->step_count; i++) {
        const struct read_step *step = &table->steps.items[abbreviation->first_step + i];
        cursor_take(cursor, step->skip_before);
        out->attributes[step->field] = read_step_value(unit, cursor, step);
    }
    cursor_take(cursor, abbreviation->skip_after);
    out->fields = abbreviation->fields;
    out->tag = abbreviation->tag;
    out->has_children = abbreviation->has_children;
    return !cursor->failed;
}

static inline bool entry_has(const struct entry *entry, enum entry_field field)
{
    return entry->fields >> field & 1;
}

/* 0 if it is absent. */
static inline uint64_t entry_number(const struct entry *entry, enum entry_field field)
{
    return entry_has(entry, field) ? entry->attributes[field].value : 0;
}

/* An entry anywhere in the DWARF. */
struct entry_place {
    struct dwarf_unit *unit; /* Null for none. */
    uint64_t offset;
};

static inline uint64_t entry_place_key(struct entry_place place)
{
    return (uintptr_t)place.unit->file->sections[DWARF_INFO].bytes.data + place.offset;
}

bool entry_read_at(struct entry_place place, struct entry *out);

/* What attributes mean. These give null for what is absent or damaged, and need the unit's root to have been read. */

const char *attribute_string(struct dwarf_unit *unit, struct attribute attribute);
const char *entry_string(struct dwarf_unit *unit, const struct entry *entry, enum entry_field field);
struct entry_place entry_reference(struct dwarf_unit *unit, const struct entry *entry, enum entry_field field);
uint64_t attribute_address(struct dwarf_unit *unit, struct attribute attribute);
/* Adds the entry's ranges of code, of discarded code too, under `id`. */
void entry_add_ranges(struct dwarf_unit *unit, const struct entry *entry, uint32_t id, struct range_index *out);
