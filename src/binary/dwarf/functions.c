/* The part of scopes.h that finds a function's name and declaration, which may be spread over several entries. */
#include "binary/demangle.h"
#include "binary/dwarf/lines.h"
#include "binary/dwarf/scopes.h"
#include "binary/symbol_table.h"

#include <dwarf.h>

enum { LONGEST_CHAIN = 8, DEEPEST_NESTING = 32 };

struct declaration {
    const char *name, *linkage_name, *file;
    uint32_t line, column;
    uint16_t tag;
    struct entry_place place; /* Of the last entry of the chain, which lies in its namespace or class. */
};

static struct declaration read_declaration(struct entry_place place)
{
    struct declaration found = {};
    struct entry entry;
    for (size_t i = 0; i < LONGEST_CHAIN && entry_read_at(place, &entry); i++) {
        struct dwarf_unit *unit = place.unit;
        found.place = place;
        found.tag = entry.tag;
        found.name = found.name ? found.name : entry_string(unit, &entry, FIELD_NAME);
        if (!found.linkage_name)
            found.linkage_name = entry_string(unit, &entry, FIELD_LINKAGE_NAME);
        if (!found.file && entry_has(&entry, FIELD_DECL_FILE))
            found.file = unit_file_path(unit, entry_number(&entry, FIELD_DECL_FILE));
        found.line = found.line ? found.line : (uint32_t)entry_number(&entry, FIELD_DECL_LINE);
        found.column = found.column ? found.column : (uint32_t)entry_number(&entry, FIELD_DECL_COLUMN);
        place = entry_reference(unit, &entry, entry_has(&entry, FIELD_ORIGIN) ? FIELD_ORIGIN : FIELD_SPECIFICATION);
    }
    return found;
}

/* Its place has no unit at the top level. */
static struct declaration read_container(struct entry_place place)
{
    const struct range *range = range_index_find(&unit_outline(place.unit)->containers, place.offset);
    return range ? read_declaration((struct entry_place){place.unit, range->start - 1}) : (struct declaration){};
}

static bool is_call_operator(const struct declaration *function)
{
    return function->name && bytes_start_with(bytes_of_string(function->name), "operator()");
}

/* A lambda has no name, so its line tells it from the others in its function. */
static const char *qualified_name(struct dwarf *dwarf, const struct declaration *function)
{
    struct declaration chain[DEEPEST_NESTING] = {*function};
    size_t outermost = 0;
    while (outermost + 1 < DEEPEST_NESTING &&
           (chain[outermost + 1] = read_container(chain[outermost].place)).place.unit)
        outermost++;
    if (outermost == 0)
        return function->name;
    AUTO_VECTOR struct buffer text = {};
    for (const struct declaration *part = chain + outermost; part > chain; part--) {
        if (part->name)
            buffer_append_string(&text, part->name);
        else if (part->tag == DW_TAG_namespace)
            buffer_append_string(&text, "(anonymous namespace)");
        else if (is_call_operator(part - 1))
            buffer_printf(&text, "{lambda:%u}", part->line ? part->line : part[-1].line);
        else
            buffer_append_string(&text, "{unnamed type}");
        buffer_append_string(&text, "::");
    }
    buffer_append_string(&text, function->name);
    return arena_copy(&dwarf->names, buffer_bytes(&text));
}

/* gcc gives no linkage name to what is private to a unit, but the symbol of its out-of-line copy has it. */
static const char *name_of_copy(struct dwarf_unit *unit, struct entry_place origin, const char *name)
{
    struct dwarf *dwarf = unit->file->dwarf;
    uint32_t copy = id_map_find(&unit->outline->copies, entry_place_key(origin));
    const struct symbol *symbol =
        copy == NO_ID ? nullptr : symbol_table_find(dwarf->symbols, unit->outline->copy_addrs.items[copy]);
    if (!symbol)
        return nullptr;
    /* The linker may have folded it into an unrelated function with the same code. */
    const char *word = name + (name[0] == '~');
    if (strncmp(word, "operator", 8) != 0 && !memmem(symbol->name, strlen(symbol->name), word, strcspn(word, "<")))
        return nullptr;
    return symbol_table_flags(dwarf->symbols, symbol) & (SYMBOL_COLD | SYMBOL_CLONE)
               ? arena_copy(&dwarf->names, symbol_base_name(symbol->name))
               : symbol->name;
}

static uint32_t add_function(struct dwarf_unit *unit, struct entry_place place)
{
    struct dwarf *dwarf = unit->file->dwarf;
    struct declaration found = read_declaration(place);
    const char *stated = found.linkage_name ? found.linkage_name : found.name, *name = nullptr;
    if (!found.linkage_name && found.name && unit_has_qualified_names(unit) &&
        unit_has_qualified_names(found.place.unit)) {
        name = name_of_copy(unit, place, found.name);
        name = name ? name : qualified_name(dwarf, &found);
    } else if (stated) {
        name = symbol_table_public_name(dwarf->symbols, stated);
    }
    vector_push(&dwarf->functions, (struct dwarf_function){name, stated, found.file, found.line, found.column});
    return (uint32_t)dwarf->functions.count - 1;
}

static uint32_t function_of_inlined_call(struct dwarf_unit *unit, struct entry_place call)
{
    struct entry entry;
    struct entry_place origin = entry_read_at(call, &entry) ? entry_reference(unit, &entry, FIELD_ORIGIN) : call;
    if (!origin.unit)
        return add_function(unit, call);
    struct dwarf *dwarf = unit->file->dwarf;
    uint32_t next = (uint32_t)dwarf->functions.count;
    uint32_t function = id_map_intern(&dwarf->function_of_origin, entry_place_key(origin), next);
    return function == next ? add_function(unit, origin) : function;
}

const struct dwarf_function *scope_function(struct dwarf_unit *unit, struct scope *scope)
{
    struct entry_place place = {unit, scope->entry_offset};
    if (scope->function == NO_ID)
        scope->function = scope_parent(scope) ? function_of_inlined_call(unit, place) : add_function(unit, place);
    return &unit->file->dwarf->functions.items[scope->function];
}
