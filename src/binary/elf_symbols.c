#include "binary/elf_image.h"
#include "binary/encoding.h"
#include "binary/symbol_table.h"

enum { VERSION_HIDDEN = 0x8000 };

bool elf_symbol_at(const struct image *image, const struct binary_section *table, uint64_t index,
                   struct elf_symbol *out)
{
    bool wide = image->layout.address_size == 8;
    uint64_t offset = index * (wide ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym));
    struct cursor cursor = cursor_at_offset(table->contents, offset, image->layout.big_endian);
    uint32_t name = cursor_u32(&cursor);
    if (!wide) {
        out->value = cursor_u32(&cursor);
        out->size = cursor_u32(&cursor);
    }
    uint8_t info = cursor_u8(&cursor);
    cursor_u8(&cursor); /* Visibility. */
    out->section = cursor_u16(&cursor);
    if (wide) {
        out->value = cursor_u64(&cursor);
        out->size = cursor_u64(&cursor);
    }
    out->type = ELF64_ST_TYPE(info);
    out->binding = ELF64_ST_BIND(info);
    if (cursor.failed || table->link >= image->layout.sections.count)
        return false;
    out->name = string_at_offset(image->layout.sections.items[table->link].contents, name);
    return true;
}

/* "$a", "$t" and "$d", with or without a suffix, say what follows; "$x" is AArch64's and RISC-V's. */
static bool take_mapping_symbol(const struct image *image, const struct elf_symbol *symbol, struct symbol_table *table)
{
    const char *name = symbol->name;
    if (name[0] != '$' || symbol->type != STT_NOTYPE || !name[1] || !strchr("atdx", name[1]))
        return false;
    enum isa isa = name[1] == 'd' ? ISA_UNKNOWN : name[1] == 't' ? ISA_THUMB : image->layout.isa;
    if (image->layout.isa == ISA_ARM)
        vector_push(&table->modes, (struct mode_change){symbol->value, isa});
    return true;
}

static enum symbol_role role_of(const struct image *image, const struct elf_symbol *symbol)
{
    const struct binary_section *section =
        symbol->section < image->layout.sections.count ? &image->layout.sections.items[symbol->section] : nullptr;
    /* Linker scripts leave symbols such as "_etext" at the very end of a section. */
    bool inside = section && symbol->value - section->elf_addr < section->size;
    if (symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC)
        return inside || symbol->size ? ROLE_FUNCTION : ROLE_DATA;
    return symbol->type == STT_NOTYPE && inside && section->executable ? ROLE_LABEL : ROLE_DATA;
}

static void add_symbol(const struct image *image, const struct elf_symbol *symbol, bool old_version,
                       struct symbol_table *table)
{
    struct symbol_entry entry = {symbol->value, symbol->size, symbol->name, .role = role_of(image, symbol)};
    const char *version = strchr(symbol->name, '@');
    if (version && version != symbol->name) {
        entry.name =
            arena_copy(&table->arena, (struct bytes){(const uint8_t *)entry.name, (size_t)(version - entry.name)});
        old_version = version[1] != '@';
    }
    if (symbol->binding != STB_LOCAL)
        entry.binding = old_version ? BINDING_OLD_VERSION : symbol->binding == STB_WEAK ? BINDING_WEAK : BINDING_GLOBAL;
    if (symbol->type == STT_GNU_IFUNC)
        entry.flags |= SYMBOL_INDIRECT;
    if (image->layout.isa == ISA_ARM && entry.role != ROLE_DATA && entry.elf_addr % 2) {
        entry.elf_addr--;
        entry.flags |= SYMBOL_THUMB;
    }
    vector_push(&table->entries, entry);
}

static bool names_a_place(const struct elf_symbol *symbol)
{
    return symbol->name && symbol->name[0] && symbol->section != SHN_UNDEF && symbol->type != STT_SECTION &&
           symbol->type != STT_FILE && symbol->type != STT_TLS && strncmp(symbol->name, ".L", 2) != 0;
}

static bool may_be_in_code(const struct image *image, const struct elf_symbol *symbol)
{
    return symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC ||
           (symbol->section < image->layout.sections.count && image->layout.sections.items[symbol->section].executable);
}

static void read_table(const struct image *image, const struct binary_section *section, struct symbol_table *table)
{
    const struct binary_section *versions =
        section->type == SHT_DYNSYM ? image_section(image, ".gnu.version") : nullptr;
    struct cursor version = image_cursor(image, versions ? versions->contents : (struct bytes){});
    vector_reserve(&table->entries, section->contents.size / sizeof(Elf64_Sym));
    const char *unit = nullptr;
    struct elf_symbol symbol;
    for (uint64_t i = 0; elf_symbol_at(image, section, i, &symbol); i++) {
        bool old_version = cursor_u16(&version) & VERSION_HIDDEN;
        if (symbol.type == STT_FILE)
            unit = symbol.name && symbol.name[0] ? symbol.name : nullptr;
        if (!(table->wants_data || may_be_in_code(image, &symbol)) || !names_a_place(&symbol) ||
            take_mapping_symbol(image, &symbol, table))
            continue;
        add_symbol(image, &symbol, old_version, table);
        vector_last(&table->entries)->unit = symbol.binding == STB_LOCAL ? unit : nullptr;
        table->complete |= section->type == SHT_SYMTAB;
    }
}

void elf_read_symbols(const struct image *image, struct symbol_table *table)
{
    bool seen_full = false, seen_dynamic = false;
    vector_for_each (section, &image->layout.sections) {
        bool *seen = section->type == SHT_SYMTAB ? &seen_full : section->type == SHT_DYNSYM ? &seen_dynamic : nullptr;
        if (seen && !*seen) {
            *seen = true;
            read_table(image, section, table);
        }
        table->dotted_names |= strcmp(section->name, ".go.buildinfo") == 0;
    }
}
