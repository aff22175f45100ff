#include "binary/unwind_ranges.h"

#include "binary/encoding.h"

#include <dwarf.h>

enum { VALUE_FORMAT_MASK = 0x0f, VALUE_BASE_MASK = 0x70 };

/* `input_addr` is the address of the cursor's first byte. */
static uint64_t read_pointer(const struct image *image, struct cursor *cursor, uint64_t input_addr, uint8_t encoding)
{
    uint64_t value = (encoding & VALUE_BASE_MASK) == DW_EH_PE_pcrel ? input_addr + cursor->offset : 0;
    uint8_t format = encoding & VALUE_FORMAT_MASK;
    if (format == DW_EH_PE_absptr) {
        value += read_unsigned(cursor, image->layout.address_size);
    } else if (format == DW_EH_PE_uleb128) {
        value += cursor_varint(cursor);
    } else if (format == DW_EH_PE_sleb128) {
        value += read_signed_leb(cursor);
    } else {
        unsigned size = MIN(1U << ((format - 1) & 7), 8);
        uint64_t number = read_unsigned(cursor, size);
        value += format & DW_EH_PE_signed ? extend_sign(number, size * 8) : number;
    }
    return image->layout.address_size == 4 ? (uint32_t)value : value;
}

bool eh_frame_address_from_index(const struct image *image, uint64_t index_addr, uint64_t *elf_addr)
{
    struct cursor cursor = image_cursor(image, image_bytes_at(image, index_addr));
    uint8_t version = cursor_u8(&cursor), encoding = cursor_u8(&cursor);
    cursor_take(&cursor, 2);
    *elf_addr = read_pointer(image, &cursor, index_addr, encoding);
    return version == 1 && !cursor.failed;
}

/* How the FDEs that use the CIE at `offset` encode their addresses. */
static uint8_t read_address_encoding(const struct image *image, struct bytes eh_frame, uint64_t offset)
{
    uint8_t offset_size;
    struct cursor section = cursor_at_offset(eh_frame, offset, image->layout.big_endian);
    struct cursor cie = read_length_and_record(&section, &offset_size);
    cursor_u32(&cie);
    uint8_t version = cursor_u8(&cie);
    const char *augmentation = cursor_string(&cie);
    if (augmentation[0] != 'z')
        return DW_EH_PE_absptr;
    cursor_varint(&cie);                                          /* Code alignment. */
    cursor_varint(&cie);                                          /* Data alignment. */
    (void)(version == 1 ? cursor_u8(&cie) : cursor_varint(&cie)); /* Return address register. */
    cursor_varint(&cie);                                          /* Size of the augmentation data. */
    for (const char *letter = augmentation + 1; *letter; letter++) {
        if (*letter == 'R')
            return cursor_u8(&cie);
        if (*letter == 'L')
            cursor_u8(&cie);
        else if (*letter == 'P')
            read_pointer(image, &cie, 0, cursor_u8(&cie));
    }
    return DW_EH_PE_absptr;
}

static void read_eh_frame(const struct image *image, const struct binary_section *section, struct range_index *out)
{
    struct cursor cursor = image_cursor(image, section->contents);
    uint64_t known_cie = UINT64_MAX;
    uint8_t encoding = DW_EH_PE_absptr, offset_size;
    for (struct cursor entry; (entry = read_length_and_record(&cursor, &offset_size)).input.size;) {
        uint64_t entry_offset = cursor.offset - entry.input.size;
        uint32_t distance_to_cie = cursor_u32(&entry);
        if (distance_to_cie == 0)
            continue;
        if (entry_offset - distance_to_cie != known_cie) {
            known_cie = entry_offset - distance_to_cie;
            encoding = read_address_encoding(image, section->contents, known_cie);
        }
        uint64_t start = read_pointer(image, &entry, section->elf_addr + entry_offset, encoding);
        uint64_t end = start + read_pointer(image, &entry, 0, encoding & VALUE_FORMAT_MASK);
        if (!entry.failed && start != 0 && start < end)
            range_index_add(out, start, end, 0);
    }
}

/* Each entry holds until the next. The linker merges equal neighbours, so a range may hold several functions. */
static void read_arm_index(const struct image *image, const struct binary_section *section, struct range_index *out)
{
    struct cursor cursor = image_cursor(image, section->contents);
    for (uint64_t previous = UINT64_MAX; cursor_remaining(&cursor) >= 8;) {
        uint64_t entry_addr = section->elf_addr + cursor.offset;
        uint64_t start = (uint32_t)(entry_addr + extend_sign(cursor_u32(&cursor), 31)) & ~1U;
        cursor_u32(&cursor);
        if (previous < start)
            range_index_add(out, previous, start, 0);
        previous = start;
    }
}

void unwind_ranges_read(const struct image *image, struct range_index *out)
{
    const struct binary_section *section = image_section(image, ".ARM.exidx");
    if (section)
        read_arm_index(image, section, out);
    if ((section = image_section(image, ".eh_frame")))
        read_eh_frame(image, section, out);
    range_index_finish(out);
}
