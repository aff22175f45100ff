/* Go's runtime needs the name and extent of every function, so its table of them survives stripping. */
#include "binary/elf_image.h"
#include "binary/encoding.h"
#include "binary/symbol_table.h"

constexpr uint32_t MAGIC_OF_GO_1_18 = 0xfffffff0;
constexpr uint32_t MAGIC_OF_GO_1_20 = 0xfffffff1;

enum { FIRST_WORD_OFFSET = 8, ROW_SIZE = 8, MOST_TEXT_PADDING = 4096 };
enum {
    FUNCTION_COUNT,
    FILE_COUNT,
    TEXT_ADDR,
    NAMES_OFFSET,
    UNITS_OFFSET,
    FILES_OFFSET,
    PCS_OFFSET,
    ROWS_OFFSET,
    WORDS
};

/* Some linkers leave the address to be filled in at run time. It is that of .text if Go's code is all there is. */
static uint64_t guess_text_addr(const struct image *image, struct cursor rows, uint64_t function_count)
{
    const struct binary_section *text = image_section(image, ".text");
    cursor_take(&rows, function_count * ROW_SIZE);
    uint64_t size = cursor_u32(&rows);
    return text && text->size - size < MOST_TEXT_PADDING && !image_section(image, ".init") ? text->elf_addr : 0;
}

void elf_read_go_functions(const struct image *image, struct symbol_table *table)
{
    const struct binary_section *section = image_section(image, ".gopclntab");
    section = section ? section : image_section(image, ".data.rel.ro.gopclntab");
    if (!section)
        return;
    struct cursor header = image_cursor(image, section->contents);
    uint32_t magic = cursor_u32(&header);
    cursor_seek(&header, FIRST_WORD_OFFSET);
    uint64_t words[WORDS];
    for (size_t i = 0; i < WORDS; i++)
        words[i] = read_unsigned(&header, image->layout.address_size);
    if (header.failed || (magic != MAGIC_OF_GO_1_18 && magic != MAGIC_OF_GO_1_20))
        return;
    struct bytes names = bytes_slice(section->contents, words[NAMES_OFFSET], SIZE_MAX);
    struct cursor rows = image_cursor(image, bytes_slice(section->contents, words[ROWS_OFFSET], SIZE_MAX));
    uint64_t text_addr = words[TEXT_ADDR] ? words[TEXT_ADDR] : guess_text_addr(image, rows, words[FUNCTION_COUNT]);
    /* A row has a function's start and the offset of its record, in which the name comes second. */
    uint32_t start = cursor_u32(&rows);
    for (uint64_t i = 0; text_addr && i < words[FUNCTION_COUNT] && !rows.failed; i++) {
        struct cursor record = cursor_at_offset(rows.input, cursor_u32(&rows), rows.big_endian);
        cursor_u32(&record);
        const char *name = string_at_offset(names, cursor_u32(&record));
        uint32_t end = cursor_u32(&rows);
        if (name && name[0] && !record.failed && start < end)
            vector_push(&table->entries, (struct symbol_entry){text_addr + start, end - start, name, 0, ROLE_FUNCTION});
        start = end;
    }
}
