#include "binary/dwarf/scopes.h"

#include <dwarf.h>

enum { DEEPEST_INLINING = 1024, USUAL_BYTES_PER_SCOPE = 80 };
/* These are newer than some versions of dwarf.h. */
enum { LANGUAGE_CXX_17 = 0x2a, LANGUAGE_CXX_20 = 0x2b, LANGUAGE_CXX_23 = 0x3a };

/* An entry whose children are being read. */
struct open_entry {
    uint32_t scope;     /* That its inlined calls belong to; NO_ID where there is no code. */
    uint32_t container; /* NO_ID unless it is one. */
};

bool unit_has_qualified_names(struct dwarf_unit *unit)
{
    switch (unit_root(unit)->language) {
    case 0: /* dwz's units state none. */
    case DW_LANG_C_plus_plus:
    case DW_LANG_C_plus_plus_03:
    case DW_LANG_C_plus_plus_11:
    case DW_LANG_C_plus_plus_14:
    case LANGUAGE_CXX_17:
    case LANGUAGE_CXX_20:
    case LANGUAGE_CXX_23:
    case DW_LANG_ObjC_plus_plus:
    case DW_LANG_Rust:
        return true;
    default:
        return false;
    }
}

/* NO_ID if the function has no code, or the linker discarded it. */
static uint32_t add_function(struct dwarf_unit *unit, struct scope_table *table, const struct entry *entry)
{
    uint32_t id = (uint32_t)table->scopes.count;
    size_t first = table->ranges.count, kept = first;
    entry_add_ranges(unit, entry, id, &table->ranges);
    for (struct range *range = table->ranges.items + first; range < table->ranges.items + table->ranges.count; range++)
        if (dwarf_code_is_kept(unit->file->dwarf, range->start, range->end))
            table->ranges.items[kept++] = *range;
    table->ranges.count = kept;
    if (kept == first)
        return NO_ID;
    vector_push(&table->scopes, (struct scope){entry->offset, NO_ID, .function = NO_ID});
    struct entry_place origin = entry_reference(unit, entry, FIELD_ORIGIN);
    if (origin.unit && unit_has_qualified_names(unit)) {
        id_map_intern(&table->copies, entry_place_key(origin), (uint32_t)table->copy_addrs.count);
        vector_push(&table->copy_addrs, table->ranges.items[first].start);
    }
    return id;
}

static uint32_t add_inlined_call(struct dwarf_unit *unit, struct scope_table *table, const struct entry *entry,
                                 uint32_t parent)
{
    uint32_t id = (uint32_t)table->scopes.count;
    struct scope scope = {
        .entry_offset = entry->offset,
        .parent = parent,
        .call_file = entry_has(entry, FIELD_CALL_FILE) ? (uint32_t)entry_number(entry, FIELD_CALL_FILE) : NO_ID,
        .call_line = (uint32_t)entry_number(entry, FIELD_CALL_LINE),
        .call_column = (uint16_t)entry_number(entry, FIELD_CALL_COLUMN),
        .depth = table->scopes.items[parent].depth + 1,
        .function = NO_ID,
    };
    if (scope.depth >= DEEPEST_INLINING)
        return NO_ID;
    entry_add_ranges(unit, entry, id, &table->ranges);
    vector_push(&table->scopes, scope);
    return id;
}

static bool is_container(const struct entry *entry)
{
    return entry->tag == DW_TAG_subprogram ? !entry_has(entry, FIELD_DECLARATION) : tag_is_namespace(entry->tag);
}

/* Where the next entry that matters starts, if the children can be leapt over; else 0. */
static uint64_t offset_past_children(const struct dwarf_unit *unit, const struct entry *entry, bool qualifies)
{
    bool matter = entry->tag == DW_TAG_inlined_subroutine ||
                  (is_container(entry) && (qualifies || entry->tag == DW_TAG_subprogram));
    return entry_has(entry, FIELD_SIBLING) && !matter ? unit->offset + entry_number(entry, FIELD_SIBLING) : 0;
}

static void read_scopes(struct dwarf_unit *unit, struct scope_table *table)
{
    bool qualifies = unit_has_qualified_names(unit);
    const struct abbreviations *abbreviations = unit_abbreviations(unit);
    AUTO_VECTOR VECTOR(struct open_entry) open = {0};
    struct open_entry parent = {NO_ID, NO_ID};
    struct cursor cursor = unit_cursor(unit, unit->first_entry);
    vector_reserve(&table->scopes, cursor_remaining(&cursor) / USUAL_BYTES_PER_SCOPE);
    vector_reserve(&table->ranges, cursor_remaining(&cursor) / USUAL_BYTES_PER_SCOPE * 2);
    struct entry entry;
    while (entry_read(unit, abbreviations, &cursor, &entry)) {
        struct open_entry own = {parent.scope, NO_ID};
        if (entry.tag == 0 && open.count) {
            if (parent.container != NO_ID)
                table->containers.items[parent.container].end = entry.offset;
            parent = open.items[--open.count];
        } else if (entry.tag == DW_TAG_subprogram) {
            bool has_code = entry_has(&entry, FIELD_LOW_PC) || entry_has(&entry, FIELD_RANGES);
            own.scope = has_code ? add_function(unit, table, &entry) : NO_ID;
        } else if (entry.tag == DW_TAG_inlined_subroutine && parent.scope != NO_ID) {
            own.scope = add_inlined_call(unit, table, &entry, parent.scope);
        }
        if (!entry.has_children)
            continue;
        uint64_t sibling = offset_past_children(unit, &entry, qualifies);
        if (sibling > cursor.offset) {
            cursor_seek(&cursor, sibling);
            continue;
        }
        if (qualifies && is_container(&entry)) {
            own.container = (uint32_t)table->containers.count;
            range_index_add(&table->containers, entry.offset + 1, unit->end, 0);
        }
        vector_push(&open, parent);
        parent = own;
    }
    if (entry.offset < unit->end)
        dwarf_add_problem(unit->file->dwarf, "%s has a damaged unit", unit->file->image->path);
    range_index_finish(&table->ranges);
    range_index_finish(&table->containers);
}

struct scope_table *unit_scopes(struct dwarf_unit *unit)
{
    if (once_begin(&unit->scopes_once)) {
        unit->scopes = memory_zeroed(1, sizeof *unit->scopes);
        read_scopes(unit, unit->scopes);
        once_end(&unit->scopes_once);
    }
    return unit->scopes;
}

void scope_table_destroy(struct scope_table *table)
{
    if (!table)
        return;
    vector_deinit(&table->scopes);
    vector_deinit(&table->ranges);
    vector_deinit(&table->containers);
    vector_deinit(&table->copy_addrs);
    id_map_deinit(&table->copies);
    free(table);
}

struct scope *scope_table_find(const struct scope_table *table, uint64_t elf_addr)
{
    struct scope *deepest = NULL;
    const struct range *range = range_index_find(&table->ranges, elf_addr);
    for (size_t i = 0; range && i < DEEPEST_INLINING; i++, range = range_index_next(&table->ranges, range, elf_addr))
        if (!deepest || table->scopes.items[range->id].depth > deepest->depth)
            deepest = &table->scopes.items[range->id];
    return deepest;
}
