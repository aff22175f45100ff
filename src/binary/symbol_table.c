#include "binary/symbol_table.h"

#include "binary/demangle.h"

enum { LAST_SYMBOL_REACH = 4096 };

static size_t count_underscores(const char *name)
{
    /* The vDSO's plain names are aliases, and would look like the C library's functions that call them. */
    return is_mangled(name) || strncmp(name, "__vdso_", 7) == 0 ? 0 : strspn(name, "_");
}

bool symbol_entry_outranks(const struct symbol_entry *a, const struct symbol_entry *b)
{
    int order = COMPARE(a->binding == BINDING_STUB, b->binding == BINDING_STUB);
    order = order ? order : COMPARE(a->role, b->role);
    if (order || !a->name || !b->name)
        return order > 0;
    order = COMPARE(a->size != 0, b->size != 0);
    order = order ? order : COMPARE(MIN(a->binding, BINDING_WEAK), MIN(b->binding, BINDING_WEAK));
    order = order ? order : COMPARE(count_underscores(b->name), count_underscores(a->name));
    order = order ? order : COMPARE(a->binding, b->binding);
    order = order ? order : COMPARE(strlen(b->name), strlen(a->name));
    return (order ? order : strcmp(b->name, a->name)) > 0;
}

/* How far a symbol with no size can reach, given the next one's address. */
static uint64_t furthest_end(uint64_t start, uint64_t next, const struct binary_layout *layout)
{
    uint64_t end = next;
    vector_for_each (section, &layout->sections)
        if (section->executable && start - section->elf_addr < section->size)
            end = MIN(end, section->elf_addr + section->size);
    return end == UINT64_MAX ? start + MIN(LAST_SYMBOL_REACH, end - start) : end;
}

/* Debug information calls an inlined copy by the internal name. An alias that does not hold the public name may be
 * an unrelated function with the same code. */
static void remember_internal_names(struct symbol_table *table, const struct symbol_entry *aliases, size_t count,
                                    const char *public_name)
{
    for (size_t i = 0; i < count; i++) {
        const char *name = aliases[i].name;
        if (name && name[0] == '_' && !is_mangled(name) && strcmp(name, public_name) != 0 && strstr(name, public_name))
            id_map_intern(&table->renamed, hash_bytes(bytes_of_string(name)), (uint32_t)table->functions.count);
    }
}

void symbol_table_finish(struct symbol_table *table, const struct binary_layout *layout)
{
    vector_sort_by_address(&table->entries);
    vector_sort_by_address(&table->modes);
    vector_reserve(&table->functions, table->entries.count);
    vector_reserve(&table->index, table->entries.count);
    const struct symbol_entry *entries = table->entries.items;
    uint64_t sized_end = 0;
    for (size_t first = 0, next; first < table->entries.count; first = next) {
        const struct symbol_entry *best = &entries[first];
        for (next = first + 1; next < table->entries.count && entries[next].elf_addr == best->elf_addr; next++)
            if (symbol_entry_outranks(&entries[next], best))
                best = &entries[next];
        if (best->role == ROLE_DATA || (best->size == 0 && best->elf_addr < sized_end))
            continue;
        struct symbol symbol = {best->name, best->elf_addr, best->size, best->flags, best->unit};
        symbol.flags |= best->role == ROLE_LABEL ? SYMBOL_LABEL : 0;
        if (symbol.size) {
            symbol.size = MIN(symbol.size, UINT64_MAX - symbol.elf_addr);
            sized_end = MAX(sized_end, symbol.elf_addr + symbol.size);
        } else {
            uint64_t next_addr = next < table->entries.count ? entries[next].elf_addr : UINT64_MAX;
            symbol.size = furthest_end(symbol.elf_addr, next_addr, layout) - symbol.elf_addr;
            symbol.flags |= SYMBOL_UNSIZED;
        }
        if (next - first > 1)
            remember_internal_names(table, &entries[first], next - first, symbol.name);
        range_index_add(&table->index, symbol.elf_addr, symbol.elf_addr + symbol.size,
                        (uint32_t)table->functions.count);
        vector_push(&table->functions, symbol);
    }
    range_index_finish(&table->index);
}

void symbol_table_deinit(struct symbol_table *table)
{
    vector_deinit(&table->entries);
    vector_deinit(&table->modes);
    vector_deinit(&table->functions);
    vector_deinit(&table->index);
    id_map_deinit(&table->renamed);
    arena_deinit(&table->arena);
}

const struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t elf_addr)
{
    const struct range *range = range_index_find(&table->index, elf_addr);
    return range ? &table->functions.items[range->id] : nullptr;
}

uint8_t symbol_table_flags(const struct symbol_table *table, const struct symbol *function)
{
    bool name_tells = !table->dotted_names && !(function->flags & SYMBOL_PLT);
    return function->flags | (name_tells ? symbol_flags_of_name(function->name) : 0);
}

const struct symbol_entry *symbol_table_entry_named(const struct symbol_table *table, const char *name)
{
    const struct symbol_entry *best = nullptr;
    vector_for_each (entry, &table->entries)
        if (entry->name && strcmp(entry->name, name) == 0 && (!best || entry->binding > best->binding))
            best = entry;
    return best;
}

const char *symbol_table_public_name(const struct symbol_table *table, const char *name)
{
    uint32_t function = name[0] == '_' ? id_map_find(&table->renamed, hash_bytes(bytes_of_string(name))) : NO_ID;
    return function == NO_ID ? name : table->functions.items[function].name;
}
