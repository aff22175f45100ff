#include "formats/perf/simpleperf.h"

#include "binary/finder.h"
#include "formats/protobuf.h"
#include "profile/naming.h"

enum stored_type { STORED_KERNEL, STORED_KERNEL_MODULE, STORED_ELF, STORED_DEX, STORED_SYMBOL_MAP };
enum { PROTECTION_JIT_SYMBOL_FILE = 0x4000 };
enum { FILE_PATH = 1, FILE_TYPE, FILE_LOWEST_ADDRESS, FILE_SYMBOL, FILE_ELF = 6, FILE_KERNEL_MODULE };
enum { SYMBOL_ADDRESS = 1, SYMBOL_SIZE, SYMBOL_NAME };

struct stored_file {
    uint64_t type;
    uint64_t lowest_addr;
    uint64_t lowest_offset; /* Of that address in the file, or in a kernel module's memory; UINT64_MAX if unknown. */
    VECTOR(struct symbol) symbols;
};

static void add_file(struct simpleperf_symbols *symbols, struct bytes path, struct stored_file file)
{
    id_map_set(&symbols->by_path, string_table_intern(&symbols->paths, path), (uint32_t)symbols->files.count);
    vector_push(&symbols->files, file);
}

static void read_plain_file(struct simpleperf_symbols *symbols, struct cursor entry)
{
    const char *path = cursor_string(&entry);
    struct stored_file file = {cursor_u32(&entry), .lowest_offset = UINT64_MAX};
    file.lowest_addr = cursor_u64(&entry);
    for (uint32_t count = cursor_u32(&entry); count && !entry.failed; count--) {
        struct symbol symbol = {.elf_addr = cursor_u64(&entry)};
        symbol.size = cursor_u32(&entry);
        symbol.name = cursor_string(&entry);
        if (!entry.failed)
            vector_push(&file.symbols, symbol);
    }
    if (file.type != STORED_DEX && cursor_remaining(&entry) >= 8)
        file.lowest_offset = cursor_u64(&entry);
    add_file(symbols, bytes_of_string(path), file);
}

static struct symbol read_symbol_message(struct simpleperf_symbols *symbols, struct bytes bytes)
{
    struct symbol symbol = {""};
    struct cursor message = {.input = bytes};
    for (struct protobuf_field field; protobuf_next(&message, &field);)
        if (field.number == SYMBOL_ADDRESS)
            symbol.elf_addr = field.value;
        else if (field.number == SYMBOL_SIZE)
            symbol.size = field.value;
        else if (field.number == SYMBOL_NAME)
            symbol.name = arena_copy(&symbols->paths.arena, field.bytes);
    return symbol;
}

static void read_file_message(struct simpleperf_symbols *symbols, struct cursor message)
{
    struct stored_file file = {.lowest_offset = UINT64_MAX};
    struct bytes path = {};
    uint64_t numbers[2];
    for (struct protobuf_field field; protobuf_next(&message, &field);) {
        if (field.number == FILE_PATH) {
            path = field.bytes;
        } else if (field.number == FILE_TYPE) {
            file.type = field.value;
        } else if (field.number == FILE_LOWEST_ADDRESS) {
            file.lowest_addr = field.value;
        } else if (field.number == FILE_SYMBOL) {
            vector_push(&file.symbols, read_symbol_message(symbols, field.bytes));
        } else if (field.number == FILE_ELF || field.number == FILE_KERNEL_MODULE) {
            protobuf_read_numbers(field.bytes, numbers, ARRAY_COUNT(numbers));
            file.lowest_offset = numbers[1];
        }
    }
    add_file(symbols, path, file);
}

void simpleperf_symbols_init(struct simpleperf_symbols *symbols, struct file_modules *modules)
{
    *symbols = (struct simpleperf_symbols){modules};
    for (struct cursor section = modules->file->features[FEATURE_SIMPLEPERF_FILES]; cursor_remaining(&section);)
        read_plain_file(symbols, cursor_split(&section, cursor_u32(&section)));
    for (struct cursor section = modules->file->features[FEATURE_SIMPLEPERF_FILES2]; cursor_remaining(&section);)
        read_file_message(symbols, cursor_split(&section, cursor_u32(&section)));
}

void simpleperf_symbols_deinit(struct simpleperf_symbols *symbols)
{
    vector_for_each (file, &symbols->files)
        vector_deinit(&file->symbols);
    vector_deinit(&symbols->files);
    string_table_deinit(&symbols->paths);
    id_map_deinit(&symbols->by_path);
}

static void give_symbols(struct simpleperf_symbols *symbols, uint32_t id, const struct symbol *list, size_t count)
{
    struct profile *profile = symbols->modules->profile;
    struct module *module = &profile->modules.items[id];
    module->binary = binary_from_symbols(profile->finder, profile_text(profile, module->path),
                                         perf_file_isa(symbols->modules->file), list, count);
    module->searched = module->offsets_are_addresses = true;
}

/* What the stored symbols call the mapping's first byte. */
static uint64_t stored_address(const struct stored_file *file, const struct perf_mapping *mapping)
{
    if (file->type == STORED_KERNEL || file->type == STORED_SYMBOL_MAP ||
        mapping->protection & PROTECTION_JIT_SYMBOL_FILE)
        return mapping->event.runtime_addr;
    if (file->type == STORED_DEX)
        return mapping->event.file_offset;
    if (file->lowest_offset == UINT64_MAX)
        return file->lowest_addr;
    return (file->type == STORED_ELF ? mapping->event.file_offset : 0) - file->lowest_offset + file->lowest_addr;
}

void simpleperf_adjust_mapping(struct simpleperf_symbols *symbols, struct perf_mapping *mapping, bool is_kernel)
{
    mapping->event.executable = true; /* Bytecode appears in stacks too. */
    struct mapping_event event = mapping->event;
    if (strncmp(event.path, KERNEL_MODULE_PATH, strlen(KERNEL_MODULE_PATH)) == 0)
        event.path = KERNEL_MODULE_PATH;
    uint32_t id = id_map_find(&symbols->by_path, string_table_intern(&symbols->paths, bytes_of_string(event.path)));
    struct profile *profile = symbols->modules->profile;
    if (id == NO_ID || !symbols->files.items[id].symbols.count || !profile->finder)
        return;
    struct stored_file *file = &symbols->files.items[id];
    uint32_t module = file_modules_choose(symbols->modules, is_kernel ? -1 : mapping->pid, &event);
    if (module == NO_ID)
        return;
    uint64_t first_addr = stored_address(file, mapping);
    bool is_native_file = file->type == STORED_ELF && !(mapping->protection & PROTECTION_JIT_SYMBOL_FILE);
    if (!(is_native_file ? profile_module_binary(profile, module) : profile->modules.items[module].binary)) {
        if (is_kernel) /* Its locations are runtime addresses. */
            vector_for_each (symbol, &file->symbols)
                symbol->elf_addr += event.runtime_addr - first_addr;
        give_symbols(symbols, module, file->symbols.items, file->symbols.count);
    }
    if (!is_kernel && profile->modules.items[module].offsets_are_addresses)
        mapping->event.file_offset = first_addr;
}
