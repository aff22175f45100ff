#include "binary/dwarf/dwarf.h"
#include "binary/internals.h"
#include "binary/kallsyms.h"
#include "binary/unwind_ranges.h"

void binary_destroy(struct binary *binary)
{
    dwarf_destroy(binary->dwarf);
    symbol_table_deinit(&binary->symbols);
    symbol_table_deinit(&binary->data_symbols);
    vector_deinit(&binary->all_functions);
    vector_deinit(&binary->unwind_ranges);
    held_bytes_deinit(&binary->kernel_listing);
    vector_deinit(&binary->tried);
    image_destroy(binary->debug_file);
    image_destroy(binary->mini_debug_file);
    if (!binary->shares_image)
        image_destroy(binary->image);
    free(binary);
}

const struct binary_layout *binary_layout(const struct binary *binary)
{
    return &binary->image->layout;
}

enum isa binary_isa(const struct binary *binary)
{
    return binary->image->layout.isa;
}

const char *binary_path(const struct binary *binary)
{
    return binary->image->path;
}

struct bytes binary_build_id(const struct binary *binary)
{
    return binary->image->layout.build_id;
}

struct bytes binary_contents(const struct binary *binary)
{
    return binary->image->contents;
}

bool binary_address_of_offset(const struct binary *binary, uint64_t file_offset, uint64_t *elf_addr)
{
    bool found = false;
    vector_for_each (segment, &binary->image->layout.segments) {
        if (file_offset - segment->file_offset >= segment->file_size || (found && !segment->executable))
            continue;
        *elf_addr = file_offset - segment->file_offset + segment->elf_addr;
        found = true;
        if (segment->executable)
            break;
    }
    return found;
}

bool binary_offset_of_address(const struct binary *binary, uint64_t elf_addr, uint64_t *file_offset)
{
    vector_for_each (segment, &binary->image->layout.segments) {
        if (elf_addr - segment->elf_addr < segment->file_size) {
            *file_offset = elf_addr - segment->elf_addr + segment->file_offset;
            return true;
        }
    }
    return false;
}

struct bytes binary_bytes_at(const struct binary *binary, uint64_t elf_addr)
{
    return image_bytes_at(binary->image, elf_addr);
}

const struct binary_section *binary_section_at(const struct binary *binary, uint64_t elf_addr)
{
    vector_for_each (section, &binary->image->layout.sections)
        if (section->loaded && elf_addr - section->elf_addr < section->size)
            return section;
    return nullptr;
}

const struct binary_section *binary_section_named(const struct binary *binary, const char *name)
{
    vector_for_each (section, &binary->image->layout.sections)
        if (strcmp(section->name, name) == 0)
            return section;
    return nullptr;
}

static void read_listed_symbols(struct binary *binary, struct symbol_table *table)
{
    binary_find_debug_files(binary);
    const struct image *sources[] = {binary->image, binary->debug_file, binary->mini_debug_file};
    for (size_t i = 0; i < ARRAY_COUNT(sources); i++)
        if (sources[i] && sources[i]->format)
            sources[i]->format->read_symbols(sources[i], table);
}

const struct symbol_table *binary_symbol_table(struct binary *binary)
{
    if (!once_begin(&binary->symbols_once))
        return &binary->symbols;
    const struct image *image = binary->image;
    read_listed_symbols(binary, &binary->symbols);
    if (image->format && image->format->infer_symbols)
        image->format->infer_symbols(image, &binary->symbols);
    symbol_table_finish(&binary->symbols, &image->layout);
    once_end(&binary->symbols_once);
    return &binary->symbols;
}

static const struct range_index *unwind_ranges_of(struct binary *binary)
{
    if (once_begin(&binary->unwind_ranges_once)) {
        unwind_ranges_read(binary->image, &binary->unwind_ranges);
        once_end(&binary->unwind_ranges_once);
    }
    return &binary->unwind_ranges;
}

/* Adds what the table leaves for later: flags, and that a function with no size ends with its unwind range. */
static struct symbol completed(struct binary *binary, const struct symbol *function)
{
    struct symbol symbol = *function;
    symbol.flags = symbol_table_flags(&binary->symbols, function);
    if (!(symbol.flags & SYMBOL_UNSIZED))
        return symbol;
    const struct range_index *ranges = unwind_ranges_of(binary);
    /* A signal trampoline's range starts a byte early, so one that merely holds the symbol is its own too. */
    const struct range *own = range_index_find(ranges, symbol.elf_addr);
    size_t started = vector_count_up_to(ranges, symbol.elf_addr);
    if (own || started < ranges->count)
        symbol.size = MIN(symbol.size, (own ? own->end : ranges->items[started].start) - symbol.elf_addr);
    return symbol;
}

bool binary_find_symbol(struct binary *binary, uint64_t elf_addr, struct symbol *out)
{
    if (binary->kernel_listing.bytes.size)
        return kernel_listing_find(binary->kernel_listing.bytes, elf_addr, out);
    const struct symbol *function = symbol_table_find(binary_symbol_table(binary), elf_addr);
    struct symbol symbol = function ? completed(binary, function) : (struct symbol){};
    if (elf_addr - symbol.elf_addr >= symbol.size)
        return false;
    *out = symbol;
    return true;
}

bool binary_find_function(struct binary *binary, uint64_t elf_addr, struct symbol *out)
{
    if (binary_find_symbol(binary, elf_addr, out))
        return true;
    const struct range *range = range_index_find(unwind_ranges_of(binary), elf_addr);
    if (!range)
        return false;
    /* One range may hold named functions too. */
    const struct symbol_table *table = &binary->symbols;
    size_t started = vector_count_up_to(&table->index, elf_addr);
    struct symbol before = started ? completed(binary, &table->functions.items[started - 1]) : (struct symbol){};
    uint64_t start = MAX(range->start, before.elf_addr + before.size);
    uint64_t end = MIN(range->end, started < table->index.count ? table->index.items[started].start : UINT64_MAX);
    *out = (struct symbol){nullptr, start, end - start};
    return true;
}

const struct symbol *binary_symbols(struct binary *binary, size_t *count)
{
    if (once_begin(&binary->all_functions_once)) {
        vector_for_each (function, &binary_symbol_table(binary)->functions)
            vector_push(&binary->all_functions, completed(binary, function));
        once_end(&binary->all_functions_once);
    }
    *count = binary->all_functions.count;
    return binary->all_functions.items;
}

static const struct symbol_table *table_with_data(struct binary *binary)
{
    if (once_begin(&binary->data_symbols_once)) {
        binary->data_symbols.wants_data = true;
        read_listed_symbols(binary, &binary->data_symbols);
        once_end(&binary->data_symbols_once);
    }
    return &binary->data_symbols;
}

bool binary_symbol_named(struct binary *binary, const char *name, struct symbol *out)
{
    if (binary->kernel_listing.bytes.size)
        return kernel_listing_find_named(binary->kernel_listing.bytes, name, out);
    const struct symbol_table *table = binary_symbol_table(binary);
    const struct symbol_entry *best = symbol_table_entry_named(table, name);
    if (!best && !(best = symbol_table_entry_named(table_with_data(binary), name)))
        return false;
    if (best->role == ROLE_DATA || !binary_find_symbol(binary, best->elf_addr, out) || out->elf_addr != best->elf_addr)
        *out = (struct symbol){.elf_addr = best->elf_addr, .size = best->size, .flags = best->flags};
    out->name = best->name;
    return true;
}

enum isa binary_isa_at(struct binary *binary, uint64_t elf_addr)
{
    const struct binary_layout *layout = &binary->image->layout;
    if (layout->isa != ISA_ARM)
        return layout->isa;
    const struct symbol_table *table = binary_symbol_table(binary);
    size_t changes = vector_count_up_to(&table->modes, elf_addr);
    if (changes)
        return table->modes.items[changes - 1].isa;
    if (elf_addr % 4 != 0)
        return ISA_THUMB;
    /* In stripped code, the nearest function is the best evidence that is left. */
    size_t started = vector_count_up_to(&table->index, elf_addr);
    const struct symbol *nearest = started ? &table->functions.items[started - 1] : nullptr;
    if (nearest && (!(nearest->flags & SYMBOL_PLT) || elf_addr - nearest->elf_addr < nearest->size))
        return nearest->flags & SYMBOL_THUMB ? ISA_THUMB : ISA_ARM;
    return layout->entry_is_thumb ? ISA_THUMB : ISA_ARM;
}

static const struct image *image_with_dwarf(struct binary *binary)
{
    binary_find_debug_files(binary);
    const struct image *image = binary->debug_file ? binary->debug_file : binary->image;
    return image_section(image, ".debug_info") ? image : nullptr;
}

static struct dwarf *dwarf_of(struct binary *binary)
{
    if (once_begin(&binary->dwarf_once)) {
        const struct image *image = image_with_dwarf(binary);
        binary->dwarf = image ? dwarf_create(binary, image) : nullptr;
        once_end(&binary->dwarf_once);
    }
    return binary->dwarf;
}

void binary_load(struct binary *binary)
{
    if (!binary_symbol_table(binary)->complete)
        unwind_ranges_of(binary);
    dwarf_of(binary);
}

void binary_symbolize(struct binary *binary, const uint64_t *elf_addrs, size_t count, struct symbolization *out)
{
    out->addresses.count = out->frames.count = 0;
    struct address_info *infos = vector_extend(&out->addresses, count);
    AUTO_FREE struct query *queries = memory_resize(nullptr, count, sizeof *queries);
    for (size_t i = 0; i < count; i++)
        queries[i] = (struct query){elf_addrs[i], i};
    /* In order, each lookup finds in the processor's cache what the one before it read. */
    sort_by_address(queries, count, sizeof *queries);
    for (size_t i = 0; i < count; i++)
        binary_find_function(binary, queries[i].elf_addr, &infos[queries[i].place].symbol);
    vector_reserve(&out->frames, count);
    if (count && dwarf_of(binary))
        dwarf_symbolize(binary->dwarf, queries, out);
}

void symbolization_deinit(struct symbolization *symbolization)
{
    vector_deinit(&symbolization->addresses);
    vector_deinit(&symbolization->frames);
}

enum binary_knowledge binary_knowledge(struct binary *binary)
{
    if (dwarf_of(binary) && dwarf_covers_code(binary->dwarf))
        return BINARY_HAS_DEBUG_INFO;
    return binary_symbol_table(binary)->complete ? BINARY_HAS_SYMBOLS : BINARY_STRIPPED;
}

char *binary_describe_problems(struct binary *binary)
{
    return dwarf_of(binary) ? dwarf_describe_problems(binary->dwarf) : nullptr;
}

char *binary_describe_sources(struct binary *binary)
{
    struct buffer text = {};
    AUTO_FREE char *problems = binary_describe_problems(binary);
    buffer_append_string(&text, (binary->debug_file ? binary->debug_file : binary->image)->path);
    if (binary->mini_debug_file)
        buffer_append_string(&text, ", with MiniDebugInfo");
    if (problems)
        buffer_printf(&text, "; %s", problems);
    else if (!binary->dwarf && binary->tried.count)
        buffer_printf(&text, "; no debug file: tried %.*s", (int)binary->tried.count, binary->tried.items);
    return buffer_string(&text);
}
