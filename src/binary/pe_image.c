/* Windows programs and libraries: sections, the export table and the COFF symbol table. Addresses are at the
 * preferred base. */
#include "binary/dos_image.h"
#include "binary/symbol_table.h"

#include <stdlib.h>

enum {
    PE32_PLUS_MAGIC = 0x20b,
    SECTION_HEADER_SIZE = 40,
    COFF_SYMBOL_SIZE = 18,
    COFF_CLASS_EXTERNAL = 2,
    COFF_CLASS_STATIC = 3,
    COFF_TYPE_FUNCTION = 0x20,
    FILE_IS_DLL = 0x2000,
    SECTION_HOLDS_CODE = 0x20000020,
    DIRECTORY_EXPORTS = 0,
    DIRECTORY_UNWINDING = 3,
};

struct pe_headers {
    uint16_t machine, flags;
    uint64_t base;
    uint32_t entry;
    bool is_64_bit;
    struct bytes directories, sections, symbols, strings;
};

static bool read_headers(struct bytes contents, struct pe_headers *out)
{
    struct cursor file = {.input = dos_new_header(contents)};
    cursor_take(&file, 4);
    out->machine = cursor_u16(&file);
    uint16_t section_count = cursor_u16(&file);
    cursor_take(&file, 4);
    uint64_t symbols_offset = cursor_u32(&file), symbols_size = (uint64_t)cursor_u32(&file) * COFF_SYMBOL_SIZE;
    uint16_t optional_size = cursor_u16(&file);
    out->flags = cursor_u16(&file);
    struct cursor optional = cursor_split(&file, optional_size);
    out->sections = cursor_take(&file, section_count * SECTION_HEADER_SIZE);

    out->is_64_bit = cursor_u16(&optional) == PE32_PLUS_MAGIC;
    cursor_seek(&optional, 16);
    out->entry = cursor_u32(&optional);
    cursor_seek(&optional, out->is_64_bit ? 24 : 28);
    out->base = out->is_64_bit ? cursor_u64(&optional) : cursor_u32(&optional);
    out->directories = bytes_slice(optional.input, out->is_64_bit ? 112 : 96, SIZE_MAX);
    out->symbols = bytes_slice(contents, symbols_offset, symbols_offset ? symbols_size : 0);
    out->strings = bytes_slice(contents, symbols_offset + symbols_size, symbols_offset ? SIZE_MAX : 0);
    return !file.failed && !optional.failed;
}

static bool recognize(struct bytes contents)
{
    return bytes_equal(bytes_slice(dos_new_header(contents), 0, 4), (struct bytes){(const uint8_t *)"PE\0", 4});
}

static void add_section(struct image *image, const struct pe_headers *headers, struct cursor row)
{
    const char *name = arena_copy(&image->arena, bytes_until_nul(cursor_take(&row, 8)));
    if (name[0] == '/') /* A long name, such as MinGW's for DWARF. */
        name = arena_copy(&image->arena,
                          bytes_until_nul(bytes_slice(headers->strings, strtoul(name + 1, nullptr, 10), 256)));
    uint32_t memory_size = cursor_u32(&row);
    uint64_t address = headers->base + cursor_u32(&row);
    uint32_t file_size = cursor_u32(&row), file_offset = cursor_u32(&row);
    cursor_take(&row, 12);
    uint32_t flags = cursor_u32(&row);
    memory_size = memory_size ? memory_size : file_size;
    struct bytes contents = bytes_slice(image->contents, file_offset, file_offset ? MIN(file_size, memory_size) : 0);
    bool executable = flags & SECTION_HOLDS_CODE;
    vector_push(&image->layout.sections, (struct binary_section){name, address, memory_size, contents, .loaded = true,
                                                                 .executable = executable});
    vector_push(&image->layout.segments,
                (struct binary_segment){address, memory_size, file_offset, contents.size, address,
                                        .writable = flags >> 31, .executable = executable});
}

static struct error *read_layout(struct image *image)
{
    struct pe_headers headers;
    if (!read_headers(image->contents, &headers))
        return error_create("its PE headers are cut short");
    struct binary_layout *layout = &image->layout;
    layout->isa = headers.machine == 0x14c    ? ISA_X86_32
                  : headers.machine == 0x8664 ? ISA_X86_64
                  : headers.machine == 0xaa64 ? ISA_AARCH64
                                              : ISA_UNKNOWN;
    layout->address_size = headers.is_64_bit ? 8 : 4;
    layout->position_independent = headers.flags & FILE_IS_DLL;
    layout->entry = headers.entry ? headers.base + headers.entry : 0;
    for (struct cursor rows = {.input = headers.sections}; cursor_remaining(&rows);)
        add_section(image, &headers, cursor_split(&rows, SECTION_HEADER_SIZE));
    return nullptr;
}

static struct cursor cursor_at(const struct image *image, const struct pe_headers *headers, uint32_t relative_addr)
{
    return (struct cursor){.input = image_bytes_at(image, headers->base + relative_addr)};
}

static struct cursor directory(const struct image *image, const struct pe_headers *headers, unsigned index,
                               uint32_t *relative_addr)
{
    struct cursor row = {.input = bytes_slice(headers->directories, index * 8, 8)};
    *relative_addr = cursor_u32(&row);
    struct cursor whole = cursor_at(image, headers, *relative_addr);
    return (struct cursor){.input = bytes_slice(whole.input, 0, cursor_u32(&row))};
}

static bool is_code(const struct image *image, uint64_t address)
{
    vector_for_each (section, &image->layout.sections)
        if (address - section->elf_addr < section->size)
            return section->executable;
    return false;
}

static void read_exports(const struct image *image, const struct pe_headers *headers, struct symbol_table *table)
{
    uint32_t start;
    struct cursor exports = directory(image, headers, DIRECTORY_EXPORTS, &start);
    cursor_seek(&exports, 20);
    uint32_t function_count = cursor_u32(&exports), name_count = cursor_u32(&exports);
    struct cursor functions = cursor_at(image, headers, cursor_u32(&exports));
    struct cursor names = cursor_at(image, headers, cursor_u32(&exports));
    struct cursor ordinals = cursor_at(image, headers, cursor_u32(&exports));
    for (uint32_t i = 0; i < name_count && !exports.failed; i++) {
        struct cursor name_text = cursor_at(image, headers, cursor_u32(&names));
        uint16_t ordinal = cursor_u16(&ordinals);
        if (names.failed || ordinals.failed)
            break;
        struct cursor slot = {.input = bytes_slice(functions.input, ordinal * 4, ordinal < function_count ? 4 : 0)};
        uint32_t relative_addr = cursor_u32(&slot);
        const char *name = cursor_string(&name_text);
        bool is_forwarded = relative_addr - start < exports.input.size;
        if (*name && !is_forwarded && is_code(image, headers->base + relative_addr))
            vector_push(&table->entries, (struct symbol_entry){headers->base + relative_addr, .name = name,
                                                               .role = ROLE_FUNCTION, .binding = BINDING_GLOBAL});
    }
}

/* Neither table of names has sizes, but on x86-64 the unwind table tells where functions end. */
static void read_function_bounds(const struct image *image, const struct pe_headers *headers,
                                 struct symbol_table *table)
{
    struct cursor rows = directory(image, headers, DIRECTORY_UNWINDING, &(uint32_t){});
    for (; image->layout.isa == ISA_X86_64 && cursor_remaining(&rows) >= 12; cursor_take(&rows, 4))
        for (int bound = 0; bound < 2; bound++)
            vector_push(&table->entries, (struct symbol_entry){headers->base + cursor_u32(&rows), .role = ROLE_DATA});
}

static const char *coff_name(const struct pe_headers *headers, struct bytes field, struct symbol_table *table)
{
    struct cursor parts = {.input = field};
    if (cursor_u32(&parts) != 0)
        return arena_copy(&table->arena, bytes_until_nul(field));
    struct cursor strings = {.input = headers->strings};
    cursor_seek(&strings, cursor_u32(&parts));
    return cursor_string(&strings);
}

static void read_coff_symbols(const struct image *image, const struct pe_headers *headers, struct symbol_table *table)
{
    for (struct cursor rows = {.input = headers->symbols}; cursor_remaining(&rows) >= COFF_SYMBOL_SIZE;) {
        const char *name = coff_name(headers, cursor_take(&rows, 8), table);
        uint32_t offset = cursor_u32(&rows);
        uint16_t section_number = cursor_u16(&rows), type = cursor_u16(&rows);
        uint8_t class = cursor_u8(&rows);
        cursor_take(&rows, cursor_u8(&rows) * COFF_SYMBOL_SIZE);
        if (section_number == 0 || section_number > image->layout.sections.count || !*name || *name == '.' ||
            (class != COFF_CLASS_EXTERNAL && class != COFF_CLASS_STATIC))
            continue;
        const struct binary_section *section = &image->layout.sections.items[section_number - 1];
        if (!section->executable)
            continue;
        table->complete = true;
        name += image->layout.isa == ISA_X86_32 && name[0] == '_' && name[1]; /* The C compiler's prefix. */
        vector_push(&table->entries,
                    (struct symbol_entry){section->elf_addr + offset, .name = name,
                                          .role = type == COFF_TYPE_FUNCTION ? ROLE_FUNCTION : ROLE_LABEL,
                                          .binding = class == COFF_CLASS_STATIC ? BINDING_LOCAL : BINDING_GLOBAL});
    }
}

static void read_symbols(const struct image *image, struct symbol_table *table)
{
    struct pe_headers headers;
    read_headers(image->contents, &headers);
    read_exports(image, &headers, table);
    read_coff_symbols(image, &headers, table);
    read_function_bounds(image, &headers, table);
}

const struct image_format pe_image_format = {recognize, read_layout, read_symbols};
