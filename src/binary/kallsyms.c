#include "binary/kallsyms.h"

#include "base/output_file.h"
#include "binary/internals.h"

#include <ctype.h>
#include <unistd.h>

#define KALLSYMS_PATH "/proc/kallsyms"

enum { KERNEL_PAGE_SIZE = 4096, USUAL_TEXT_SIZE = 8 << 20, USUAL_LINE_SIZE = 40 };

struct kallsyms_line {
    uint64_t address;
    char type;
    const char *name;
    const char *module; /* NULL in the kernel proper. */
};

/* `text` is one line, and gets a NUL after the name. */
static bool parse_line(char *text, struct kallsyms_line *out)
{
    char *rest = text;
    uint64_t address = 0;
    /* strtoull would be half of the work. */
    for (; isxdigit((unsigned char)*rest); rest++)
        address = address << 4 | (uint64_t)((*rest & 0xf) + (*rest > '9' ? 9 : 0));
    if (rest == text || rest[0] != ' ' || !rest[1] || rest[2] != ' ')
        return false;
    char *name = rest + 3, *end = name + strcspn(name, " \t\r");
    *out = (struct kallsyms_line){address, rest[1], name, *end ? strchr(end, '[') : NULL};
    *end = '\0';
    return end > name;
}

static struct symbol_entry entry_of_line(const struct kallsyms_line *line)
{
    bool is_code = (line->type | 0x20) == 't' || (line->type | 0x20) == 'w';
    bool ends_code = line->name[0] == '_' && (!strcmp(line->name, "_etext") || !strcmp(line->name, "_einittext"));
    return (struct symbol_entry){line->address, 0, line->name,
                                 .role = is_code && !ends_code ? ROLE_FUNCTION : ROLE_DATA,
                                 .binding = line->type == 't' ? BINDING_LOCAL : BINDING_GLOBAL};
}

struct module_symbol {
    uint64_t address;
    const char *module;
};

/* Nothing says where a module's last function ends, and unlisted code may follow, so it gets the rest of its page. */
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

struct error *kallsyms_parse(struct binary_finder *finder, const char *path, struct buffer *text, unsigned parts,
                             struct binary **out)
{
    struct binary *binary = finder_add_binary(finder, image_create_empty(path, ISA_UNKNOWN));
    struct symbol_table *table = &binary->symbols;
    char *rest = binary->image->copy = buffer_string(text);
    vector_reserve(&table->entries, parts & KALLSYMS_CORE ? text->count / USUAL_LINE_SIZE : 0);
    *text = (struct buffer){0};
    AUTO_VECTOR VECTOR(struct module_symbol) in_modules = {0};
    bool has_lines = false;
    for (char *row; (row = strsep(&rest, "\n"));) {
        struct kallsyms_line line;
        if (!parse_line(row, &line))
            continue;
        has_lines = true;
        table->complete |= line.address != 0;
        if (line.address == 0 || !(parts & (line.module ? KALLSYMS_MODULES : KALLSYMS_CORE)))
            continue;
        vector_push(&table->entries, entry_of_line(&line));
        if (line.module)
            vector_push(&in_modules, (struct module_symbol){line.address, line.module});
    }
    if (!has_lines)
        return error_create("neither a vmlinux nor a list of kernel symbols");
    if (!table->complete)
        return error_create("its addresses are hidden from this user by kernel.kptr_restrict or perf_event_paranoid");
    end_each_module(table, in_modules.items, in_modules.count);
    *out = binary;
    return NULL;
}

/* Under sudo the home may be another user's, who should not be left with folders that they cannot write to. */
static bool is_in_own_directory(const char *path)
{
    struct stat status;
    AUTO_FREE char *parent = path_directory(path);
    return stat(parent, &status) == 0 ? status.st_uid == geteuid()
                                      : strcmp(parent, path) && is_in_own_directory(parent);
}

/* NULL if there is no place for it. The caller frees it. */
static char *cache_path(void)
{
    AUTO_FREE char *directory = path_of_cache();
    bool is_usable = directory && is_in_own_directory(directory) && directory_create(directory);
    return is_usable ? memory_printf("%s/kallsyms", directory) : NULL;
}

/* The cache ends with this line, so that one from another boot, or a damaged one, is not believed. */
static char *seal_of(struct bytes text)
{
    AUTO_VECTOR struct buffer boot = {0};
    error_destroy(file_read("/proc/sys/kernel/random/boot_id", &boot));
    return boot.count ? memory_printf("#%016llx %s", (unsigned long long)hash_bytes(text), buffer_string(&boot)) : NULL;
}

static bool read_cache(const char *path, struct buffer *text)
{
    struct stat status;
    if (stat(path, &status) != 0 || status.st_uid != geteuid())
        return false;
    vector_reserve(text, (size_t)status.st_size + KERNEL_PAGE_SIZE);
    error_destroy(file_read(path, text));
    const uint8_t *stored_seal = memrchr(text->items, '#', text->count);
    size_t size = stored_seal ? (size_t)(stored_seal - text->items) : 0;
    AUTO_FREE char *seal = seal_of((struct bytes){text->items, size});
    bool intact = seal && bytes_equal(bytes_of_string(seal), bytes_slice(buffer_bytes(text), size, text->count));
    text->count = intact ? size : 0;
    return intact;
}

/* A cache that cannot be written only costs time. */
static void write_cache(const char *path, struct bytes text)
{
    AUTO_FREE char *seal = seal_of(text);
    CLEANUP(output_file_deinit) struct output_file file = {0};
    struct error *error = seal ? output_file_init(&file, path, S_IRUSR | S_IWUSR) : NULL;
    if (seal && !error && file_write_all(file.fd, text) && file_write_all(file.fd, bytes_of_string(seal)))
        error = output_file_publish(&file, false);
    error_destroy(error);
}

static bool shows_addresses(struct bytes text)
{
    struct bytes last_lines = bytes_slice(text, text.size / 2, KERNEL_PAGE_SIZE);
    return last_lines.size && !memmem(last_lines.data, last_lines.size, "\n00000000", 9);
}

struct error *kallsyms_read_running(struct binary_finder *finder, enum kallsyms_part part, struct binary **out)
{
    /* The kernel takes longer to print its symbols than a report takes to make. Modules come and go. */
    AUTO_FREE char *cache = part == KALLSYMS_CORE ? cache_path() : NULL;
    AUTO_VECTOR struct buffer text = {0};
    if (!cache || !read_cache(cache, &text)) {
        vector_reserve(&text, USUAL_TEXT_SIZE);
        TRY(file_read(KALLSYMS_PATH, &text));
        if (cache && shows_addresses(buffer_bytes(&text)))
            write_cache(cache, buffer_bytes(&text));
    }
    TRY(kallsyms_parse(finder, KALLSYMS_PATH, &text, part, out));
    (*out)->image->layout.isa = ISA_HOST;
    binary_load(*out);
    return NULL;
}
