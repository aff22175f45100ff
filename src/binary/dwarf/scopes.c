#include "binary/dwarf/scopes.h"

#include "binary/symbol_table.h"

#include <dwarf.h>

enum { DEEPEST_INLINING = 1024 };
/* These are newer than some versions of dwarf.h. */
enum { LANGUAGE_CXX_17 = 0x2a, LANGUAGE_CXX_20 = 0x2b, LANGUAGE_CXX_23 = 0x3a };

struct scope_table {
    VECTOR(struct scope) scopes;
    struct range_index ranges;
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

/* Adds the ranges of a function's entry. False if it has no code, or the linker discarded it. */
static bool add_kept_ranges(struct dwarf_unit *unit, const struct entry *entry, uint32_t id, struct range_index *ranges)
{
    if (!entry_has(entry, FIELD_LOW_PC) && !entry_has(entry, FIELD_RANGES))
        return false;
    size_t first = ranges->count, kept = first;
    entry_add_ranges(unit, entry, id, ranges);
    for (size_t i = first; i < ranges->count; i++)
        if (dwarf_code_is_kept(unit->file->dwarf, ranges->items[i].start, ranges->items[i].end))
            ranges->items[kept++] = ranges->items[i];
    ranges->count = kept;
    return kept > first;
}

/* False if the entry does not say where its children end. */
static inline bool leap_over_children(const struct dwarf_unit *unit, const struct entry *entry, struct cursor *cursor)
{
    uint64_t sibling = unit->offset + entry_number(entry, FIELD_SIBLING);
    if (sibling <= cursor->offset)
        return false;
    cursor_seek(cursor, sibling);
    return true;
}

static void note_damage(const struct dwarf_unit *unit)
{
    dwarf_add_problem(unit->file->dwarf, "%s has a damaged unit", unit->file->image->path);
}

static bool is_container(const struct entry *entry)
{
    return entry->tag == DW_TAG_subprogram ? !entry_has(entry, FIELD_DECLARATION) : tag_is_namespace(entry->tag);
}

static void outline_function(struct dwarf_unit *unit, struct unit_outline *outline, const struct entry *entry)
{
    size_t first_range = outline->ranges.count;
    if (!add_kept_ranges(unit, entry, (uint32_t)outline->functions.count, &outline->ranges))
        return;
    vector_push(&outline->functions, (struct scope_tree){entry->offset});
    struct entry_place origin = entry_reference(unit, entry, FIELD_ORIGIN);
    if (origin.unit && unit_has_qualified_names(unit)) {
        id_map_intern(&outline->copies, entry_place_key(origin), (uint32_t)outline->copy_addrs.count);
        vector_push(&outline->copy_addrs, outline->ranges.items[first_range].start);
    }
}

static void read_outline(struct dwarf_unit *unit, struct unit_outline *outline)
{
    bool qualifies = unit_has_qualified_names(unit);
    const struct abbreviations *abbreviations = unit_abbreviations(unit);
    AUTO_VECTOR id_vector open = {}; /* For each entry whose children are being read, its container or NO_ID. */
    struct cursor cursor = unit_cursor(unit, unit->first_entry);
    struct entry entry;
    while (entry_read(unit, abbreviations, &cursor, &entry)) {
        if (entry.tag == DW_TAG_subprogram)
            outline_function(unit, outline, &entry);
        else if (entry.tag == 0 && open.count && open.items[--open.count] != NO_ID)
            outline->containers.items[open.items[open.count]].end = entry.offset;
        if (!entry.has_children)
            continue;
        if (qualifies && is_container(&entry)) {
            vector_push(&open, (uint32_t)outline->containers.count);
            range_index_add(&outline->containers, entry.offset + 1, unit->end, 0);
        } else if (leap_over_children(unit, &entry, &cursor)) {
            outline->may_lack_nested |= entry.tag == DW_TAG_inlined_subroutine || is_container(&entry);
        } else {
            vector_push(&open, NO_ID);
        }
    }
    if (entry.offset < unit->end)
        note_damage(unit);
    range_index_finish(&outline->ranges);
    range_index_finish(&outline->containers);
}

struct unit_outline *unit_outline(struct dwarf_unit *unit)
{
    if (once_begin(&unit->outline_once)) {
        unit->outline = memory_zeroed(1, sizeof *unit->outline);
        unit->outline->whole.entry_offset = unit->first_entry;
        read_outline(unit, unit->outline);
        once_end(&unit->outline_once);
    }
    return unit->outline;
}

static void scope_tree_deinit(struct scope_tree *tree)
{
    if (!tree->table)
        return;
    vector_deinit(&tree->table->scopes);
    vector_deinit(&tree->table->ranges);
    free(tree->table);
}

void unit_outline_destroy(struct unit_outline *outline)
{
    if (!outline)
        return;
    vector_for_each (function, &outline->functions)
        scope_tree_deinit(function);
    scope_tree_deinit(&outline->whole);
    vector_deinit(&outline->functions);
    vector_deinit(&outline->ranges);
    vector_deinit(&outline->containers);
    vector_deinit(&outline->copy_addrs);
    id_map_deinit(&outline->copies);
    free(outline);
}

/* These two return the new scope, or NO_ID if the entry gets none. */

static uint32_t add_function(struct dwarf_unit *unit, struct scope_table *table, const struct entry *entry)
{
    uint32_t id = (uint32_t)table->scopes.count;
    if (!add_kept_ranges(unit, entry, id, &table->ranges))
        return NO_ID;
    vector_push(&table->scopes, (struct scope){entry->offset, .function = NO_ID});
    return id;
}

static uint32_t add_inlined_call(struct dwarf_unit *unit, struct scope_table *table, const struct entry *entry,
                                 uint32_t parent)
{
    uint32_t id = (uint32_t)table->scopes.count;
    struct scope scope = {
        .entry_offset = entry->offset,
        .parent_distance = id - parent,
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

/* Only where names need qualifying can a class or a namespace hold code. */
static bool may_hold_scopes(const struct entry *entry, bool qualifies)
{
    return entry->tag == DW_TAG_inlined_subroutine ||
           (is_container(entry) && (qualifies || entry->tag == DW_TAG_subprogram));
}

static void read_scopes(struct dwarf_unit *unit, uint64_t entry_offset, struct scope_table *table)
{
    bool qualifies = unit_has_qualified_names(unit);
    const struct abbreviations *abbreviations = unit_abbreviations(unit);
    AUTO_VECTOR id_vector outer = {};
    uint32_t parent = NO_ID; /* The scope that inlined calls here belong to. */
    struct cursor cursor = unit_cursor(unit, entry_offset);
    struct entry entry;
    do {
        if (!entry_read(unit, abbreviations, &cursor, &entry)) {
            if (entry.offset < unit->end)
                note_damage(unit);
            break;
        }
        uint32_t own = parent;
        if (entry.tag == 0 && outer.count)
            parent = outer.items[--outer.count];
        else if (entry.tag == DW_TAG_subprogram)
            own = add_function(unit, table, &entry);
        else if (entry.tag == DW_TAG_inlined_subroutine && parent != NO_ID)
            own = add_inlined_call(unit, table, &entry, parent);
        if (entry.has_children && (may_hold_scopes(&entry, qualifies) || !leap_over_children(unit, &entry, &cursor))) {
            vector_push(&outer, parent);
            parent = own;
        }
    } while (outer.count);
    range_index_finish(&table->ranges);
}

/* Null if no function can cover the address. Padding, which neither a symbol nor an unwind range covers, is not worth
 * reading the whole unit for. */
static struct scope_tree *tree_at(struct dwarf_unit *unit, uint64_t elf_addr)
{
    struct unit_outline *outline = unit_outline(unit);
    const struct range *range = range_index_find(&outline->ranges, elf_addr);
    if (range)
        return &outline->functions.items[range->id];
    struct dwarf *dwarf = unit->file->dwarf;
    bool may_be_code = !dwarf->symbols->complete || binary_find_function(dwarf->binary, elf_addr, &(struct symbol){});
    return outline->may_lack_nested && may_be_code ? &outline->whole : nullptr;
}

bool unit_has_read_scopes_at(struct dwarf_unit *unit, uint64_t elf_addr)
{
    if (!once_is_done(&unit->outline_once))
        return false;
    const struct scope_tree *tree = tree_at(unit, elf_addr);
    return !tree || tree->table;
}

const struct scope_table *unit_read_scopes_at(struct dwarf_unit *unit, uint64_t elf_addr)
{
    struct scope_tree *tree = tree_at(unit, elf_addr);
    if (tree && !tree->table) {
        tree->table = memory_zeroed(1, sizeof *tree->table);
        read_scopes(unit, tree->entry_offset, tree->table);
    }
    return tree ? tree->table : nullptr;
}

struct scope *unit_find_scope(struct dwarf_unit *unit, uint64_t elf_addr)
{
    const struct scope_table *table = unit_read_scopes_at(unit, elf_addr);
    struct scope *deepest = nullptr;
    const struct range *range = table ? range_index_find(&table->ranges, elf_addr) : nullptr;
    for (size_t i = 0; range && i < DEEPEST_INLINING; i++, range = range_index_next(&table->ranges, range, elf_addr))
        if (!deepest || table->scopes.items[range->id].depth > deepest->depth)
            deepest = &table->scopes.items[range->id];
    return deepest;
}
