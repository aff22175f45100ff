#include "binary/dos_image.h"

enum { PARAGRAPH = 16, DOS_PAGE = 512, LE_OBJECT_EXECUTABLE = 4, LE_OBJECT_32_BIT = 0x2000, NE_SEGMENT_DATA = 1 };

static uint32_t u32_at(struct bytes bytes, uint64_t offset)
{
    return cursor_u32(&(struct cursor){.input = bytes_slice(bytes, offset, 4)});
}

static uint16_t u16_at(struct bytes bytes, uint64_t offset)
{
    return cursor_u16(&(struct cursor){.input = bytes_slice(bytes, offset, 2)});
}

/* A piece that continues the last one, in memory and in the file, joins it. */
static void add_piece(struct image *image, uint64_t address, uint64_t memory_size, uint64_t file_offset,
                      uint64_t file_size, bool executable)
{
    file_size = bytes_slice(image->contents, file_offset, MIN(file_size, memory_size)).size;
    struct binary_segment *last = image->layout.segments.count ? vector_last(&image->layout.segments) : nullptr;
    if (last && last->elf_addr + last->file_size == address && last->file_offset + last->file_size == file_offset) {
        last->memory_size += memory_size;
        last->file_size += file_size;
    } else {
        vector_push(&image->layout.segments, (struct binary_segment){address, memory_size, file_offset, file_size,
                                                                     address, .executable = executable});
    }
}

static void read_plain_layout(struct image *image)
{
    struct bytes header = image->contents;
    uint64_t last_page = u16_at(header, 2), start = (uint64_t)u16_at(header, 8) * PARAGRAPH;
    uint64_t end = (uint64_t)u16_at(header, 4) * DOS_PAGE + (last_page ? last_page - DOS_PAGE : 0);
    uint64_t size = bytes_slice(header, start, end > start ? end - start : 0).size;
    add_piece(image, 0, size + (uint64_t)u16_at(header, 10) * PARAGRAPH, start, size, true);
}

static void read_ne_layout(struct image *image, struct bytes header)
{
    struct cursor rows = {.input = bytes_slice(header, u16_at(header, 0x22), u16_at(header, 0x1c) * 8)};
    unsigned shift = u16_at(header, 0x32) ? u16_at(header, 0x32) % 32 : 9;
    for (uint32_t number = 1; cursor_remaining(&rows) >= 8; number++) {
        uint64_t offset = (uint64_t)cursor_u16(&rows) << shift;
        /* A size of 0 means 65,536. */
        uint32_t file_size = (uint16_t)(cursor_u16(&rows) - 1) + 1U;
        bool executable = !(cursor_u16(&rows) & NE_SEGMENT_DATA);
        uint32_t memory_size = (uint16_t)(cursor_u16(&rows) - 1) + 1U;
        add_piece(image, segmented_address(number, 0), memory_size, offset, offset ? file_size : 0, executable);
    }
}

/* Where a page of an LE or LX image lies in the file. Pages that are packed or zero-filled have no bytes. */
static uint64_t find_page(struct bytes header, uint64_t index, uint64_t *size)
{
    uint64_t pages = u32_at(header, 0x80), table = u32_at(header, 0x48);
    if (header.data[1] == 'X') {
        uint64_t row = table + index * 8;
        *size = u16_at(header, row + 6) == 0 ? u16_at(header, row + 4) : 0;
        return pages + ((uint64_t)u32_at(header, row) << u32_at(header, 0x2c) % 32);
    }
    uint32_t row = __builtin_bswap32(u32_at(header, table + index * 4));
    *size = (row & 0xff) == 0 && row ? u32_at(header, 0x28) : 0;
    return pages + ((uint64_t)(row >> 8) - 1) * u32_at(header, 0x28);
}

static void read_le_layout(struct image *image, struct bytes header)
{
    struct cursor rows = {.input = bytes_slice(header, u32_at(header, 0x40), (uint64_t)u32_at(header, 0x44) * 24)};
    uint64_t page_size = u32_at(header, 0x28), pages_left = header.size / 4; /* Each has a row in the file. */
    for (uint32_t number = 1; cursor_remaining(&rows) >= 24; number++) {
        struct bytes object = cursor_take(&rows, 24);
        uint64_t size = u32_at(object, 0), done = 0;
        uint32_t flags = u32_at(object, 8);
        bool executable = flags & LE_OBJECT_EXECUTABLE;
        if (executable && (flags & LE_OBJECT_32_BIT)) {
            image->layout.isa = ISA_X86_32;
            image->layout.address_size = 4;
        }
        for (uint32_t page = 0; page < u32_at(object, 16) && done < size && pages_left; page++, pages_left--) {
            uint64_t file_size, offset = find_page(header, u32_at(object, 12) - 1U + page, &file_size);
            add_piece(image, segmented_address(number, done), MIN(page_size, size - done), offset, file_size,
                      executable);
            done += page_size;
        }
        if (done < size)
            add_piece(image, segmented_address(number, done), size - done, 0, 0, executable);
    }
}

static bool recognize(struct bytes contents)
{
    return bytes_start_with(contents, "MZ") && contents.size >= 0x1c;
}

static struct error *read_layout(struct image *image)
{
    image->layout.isa = ISA_X86_16;
    image->layout.address_size = 2;
    struct bytes header = dos_new_header(image->contents);
    if (bytes_start_with(header, "LE") || bytes_start_with(header, "LX"))
        read_le_layout(image, header);
    else if (bytes_start_with(header, "NE"))
        read_ne_layout(image, header);
    else
        read_plain_layout(image);
    return nullptr;
}

static void read_no_symbols(const struct image *, struct symbol_table *)
{
}

const struct image_format dos_image_format = {recognize, read_layout, read_no_symbols};
