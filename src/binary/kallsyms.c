#include "binary/kallsyms.h"

#include "binary/demangle.h"
#include "binary/internals.h"

#include <ctype.h>

enum { KERNEL_PAGE_SIZE = 4096, USUAL_TEXT_SIZE = 16 << 20 };

#define HIDDEN_ADDRESSES "its addresses are hidden from this user by kernel.kptr_restrict or perf_event_paranoid"

/* The name in `out` runs to the end of the line. */
static bool parse_line(const char *line, struct symbol_entry *out)
{
    const char *rest = line;
    uint64_t address = 0;
    /* strtoull would be half of the work. */
    for (; isxdigit((unsigned char)*rest); rest++)
        address = address << 4 | (uint64_t)((*rest & 0xf) + (*rest > '9' ? 9 : 0));
    if (rest == line || rest[0] != ' ' || !rest[1] || rest[2] != ' ' || !rest[3])
        return false;
    const char type = rest[1], *name = rest + 3;
    bool ends_code = !strncmp(name, "_etext", 6) || !strncmp(name, "_einittext", 10);
    *out =
        (struct symbol_entry){address, 0, name, .role = strchr("tTwW", type) && !ends_code ? ROLE_FUNCTION : ROLE_DATA,
                              .binding = type == 't' ? BINDING_LOCAL : BINDING_GLOBAL};
    return true;
}

struct module_symbol {
    uint64_t address;
    const char *module;
};

/* Nothing says where a module's last function ends, and unlisted code may follow, so it stops after one more page. */
static void end_each_module(struct symbol_table *table, struct module_symbol *symbols, size_t count)
{
    sort_by_address(symbols, count, sizeof *symbols);
    for (size_t i = 0; i < count; i++) {
        uint64_t end = roundup(symbols[i].address + 1, KERNEL_PAGE_SIZE) + KERNEL_PAGE_SIZE;
        bool goes_on = i + 1 < count && strcmp(symbols[i].module, symbols[i + 1].module) == 0 &&
                       strcmp(symbols[i].module, "[bpf]") != 0;
        if (!goes_on && (i + 1 == count || end < symbols[i + 1].address))
            vector_push(&table->entries, (struct symbol_entry){.elf_addr = end});
    }
}

struct error *kallsyms_read(struct binary_finder *finder, const char *path, unsigned parts, struct binary **out)
{
    struct binary *binary = finder_add_binary(finder, image_create_empty(path, ISA_UNKNOWN));
    struct buffer text = {};
    struct error *error = file_read(path, &text);
    char *rest = binary->image->copy = buffer_string(&text);
    TRY(error);
    struct symbol_table *table = &binary->symbols;
    AUTO_VECTOR VECTOR(struct module_symbol) in_modules = {};
    bool has_lines = false;
    for (char *line; (line = strsep(&rest, "\n"));) {
        struct symbol_entry entry;
        if (!parse_line(line, &entry))
            continue;
        char *name_end = line + (entry.name - line) + strcspn(entry.name, " \t\r");
        const char *module = strchr(name_end, '[');
        *name_end = '\0';
        has_lines = true;
        table->complete |= entry.elf_addr != 0;
        if (entry.elf_addr == 0 || !(parts & (module ? KALLSYMS_MODULES : KALLSYMS_CORE)))
            continue;
        vector_push(&table->entries, entry);
        if (module)
            vector_push(&in_modules, (struct module_symbol){entry.elf_addr, module});
    }
    if (!table->complete)
        return error_create(has_lines ? HIDDEN_ADDRESSES : "neither a vmlinux nor a list of kernel symbols");
    end_each_module(table, in_modules.items, in_modules.count);
    *out = binary;
    return nullptr;
}

/* In a listing, a NUL ends each line. */

static const char *start_of_line(struct bytes listing, size_t offset)
{
    const char *previous_end = memrchr(listing.data, '\0', offset);
    return previous_end ? previous_end + 1 : (const char *)listing.data;
}

/* The offset of the first line whose address is above `address`. */
static size_t first_line_above(struct bytes listing, uint64_t address)
{
    size_t low = 0, high = listing.size;
    while (low < high) {
        const char *line = start_of_line(listing, low + (high - low) / 2);
        size_t offset = (size_t)(line - (const char *)listing.data);
        struct symbol_entry entry;
        if (parse_line(line, &entry) && entry.elf_addr > address)
            high = offset;
        else
            low = offset + strlen(line) + 1;
    }
    return low;
}

bool kernel_listing_find(struct bytes listing, uint64_t address, struct symbol *out)
{
    size_t offset = first_line_above(listing, address);
    struct symbol_entry next, best = {}, entry;
    if (offset == listing.size || !parse_line((const char *)listing.data + offset, &next))
        return false;
    while (offset > 0) {
        const char *line = start_of_line(listing, offset - 1);
        if (!parse_line(line, &entry) || (best.name && entry.elf_addr != best.elf_addr))
            break;
        if (!best.name || symbol_entry_outranks(&entry, &best))
            best = entry;
        offset = (size_t)(line - (const char *)listing.data);
    }
    if (best.role == ROLE_DATA)
        return false;
    *out = (struct symbol){best.name, best.elf_addr, next.elf_addr - best.elf_addr,
                           SYMBOL_UNSIZED | symbol_flags_of_name(best.name)};
    return true;
}

bool kernel_listing_find_named(struct bytes listing, const char *name, struct symbol *out)
{
    AUTO_FREE char *line_end = memory_printf(" %s", name);
    const uint8_t *found = memmem(listing.data, listing.size, line_end, strlen(line_end) + 1);
    struct symbol_entry entry;
    if (!found || !parse_line(start_of_line(listing, (size_t)(found - listing.data)), &entry))
        return false;
    *out = (struct symbol){entry.name, entry.elf_addr};
    return true;
}

static struct error *read_listing(struct held_bytes *listing)
{
    struct buffer text = {};
    vector_reserve(&text, USUAL_TEXT_SIZE);
    struct error *error = file_read(KALLSYMS_PATH, &text);
    char *start = listing->allocated = buffer_string(&text), *end;
    TRY(error);
    /* The modules come last, and each of their lines has a tab. */
    *strchrnul(start, '\t') = '\0';
    const char *last = start;
    for (char *line = start; (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        last = line;
        listing->bytes = (struct bytes){text.items, (size_t)(end + 1 - start)};
    }
    struct symbol_entry entry;
    return parse_line(last, &entry) && entry.elf_addr ? nullptr : error_create(HIDDEN_ADDRESSES);
}

struct error *kallsyms_read_running_core(struct binary_finder *finder, struct binary **out)
{
    struct binary *binary = finder_add_binary(finder, image_create_empty(KALLSYMS_PATH, ISA_HOST));
    uint64_t key = cache_key_of_boot();
    if (!key || !cache_find(key, &binary->kernel_listing)) {
        TRY(read_listing(&binary->kernel_listing));
        if (key)
            cache_store(key, binary->kernel_listing.bytes);
    }
    binary->symbols.complete = true;
    *out = binary;
    return nullptr;
}
