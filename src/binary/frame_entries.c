#include "binary/frame_entries.h"

#include "binary/encoding.h"

#include <dwarf.h>

enum { HIGHEST_REGISTER = 255, MOST_REMEMBERED_ROWS = 256 };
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

bool eh_frame_search_index(const struct image *image, const struct binary_section *index, uint64_t elf_addr,
                           uint64_t *entry_addr)
{
    struct cursor cursor = image_cursor(image, index->contents);
    cursor_u8(&cursor);
    uint8_t pointer_encoding = cursor_u8(&cursor), count_encoding = cursor_u8(&cursor);
    if (cursor_u8(&cursor) != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return false;
    read_pointer(image, &cursor, 0, pointer_encoding);
    uint64_t count = read_pointer(image, &cursor, 0, count_encoding), table = cursor.offset, low = 0;
    if (count == 0 || count > cursor_remaining(&cursor) / 8)
        return false;
    while (low + 1 < count) {
        uint64_t middle = (low + count) / 2;
        cursor_seek(&cursor, table + middle * 8);
        *(index->elf_addr + extend_sign(cursor_u32(&cursor), 32) <= elf_addr ? &low : &count) = middle;
    }
    cursor_seek(&cursor, table + low * 8 + 4);
    *entry_addr = index->elf_addr + extend_sign(cursor_u32(&cursor), 32);
    return true;
}

static struct frame_common read_common(const struct frame_table *table, uint64_t offset)
{
    struct frame_common common = {offset, DW_EH_PE_absptr, .is_known = true};
    uint8_t offset_size;
    struct cursor section = cursor_at_offset(table->contents, offset, table->image->layout.big_endian);
    struct cursor cie = read_length_and_record(&section, &offset_size);
    cursor_take(&cie, table->is_debug_frame ? offset_size : 4);
    uint8_t version = cursor_u8(&cie);
    const char *augmentation = cursor_string(&cie);
    cursor_take(&cie, version >= 4 ? 2 : 0);                      /* The sizes of an address and of a segment. */
    cursor_varint(&cie);                                          /* Code alignment. */
    cursor_varint(&cie);                                          /* Data alignment. */
    (void)(version == 1 ? cursor_u8(&cie) : cursor_varint(&cie)); /* Return address register. */
    common.has_augmentation = augmentation[0] == 'z';
    struct cursor data = cursor_split(&cie, common.has_augmentation ? cursor_varint(&cie) : 0);
    for (const char *letter = augmentation; common.has_augmentation && *letter; letter++) {
        if (*letter == 'R')
            common.address_encoding = cursor_u8(&data);
        else if (*letter == 'L')
            cursor_u8(&data);
        else if (*letter == 'P')
            read_pointer(table->image, &data, 0, cursor_u8(&data));
    }
    common.instructions = cie;
    return common;
}

bool frame_table_next(const struct frame_table *table, uint64_t *offset, struct frame_entry *entry)
{
    struct cursor section = cursor_at_offset(table->contents, *offset, table->image->layout.big_endian);
    uint8_t offset_size;
    for (struct cursor body; (body = read_length_and_record(&section, &offset_size)).input.size;) {
        uint64_t body_offset = section.offset - body.input.size;
        uint64_t link = read_unsigned(&body, table->is_debug_frame ? offset_size : 4);
        if (link == (table->is_debug_frame ? UINT64_MAX >> (64 - 8 * offset_size) : 0))
            continue;
        uint64_t common_offset = table->is_debug_frame ? link : body_offset - link;
        if (!entry->common.is_known || entry->common.offset != common_offset)
            entry->common = read_common(table, common_offset);
        uint8_t encoding = entry->common.address_encoding;
        entry->start = read_pointer(table->image, &body, table->elf_addr + body_offset, encoding);
        entry->end = entry->start + read_pointer(table->image, &body, 0, encoding & VALUE_FORMAT_MASK);
        if (body.failed)
            continue;
        cursor_take(&body, entry->common.has_augmentation ? cursor_varint(&body) : 0);
        entry->instructions = body;
        *offset = section.offset;
        return true;
    }
    return false;
}

static bool are_modest(const struct frame_table *table, const struct frame_common *common, struct cursor instructions)
{
    /* Register, number, block, address, or a size in bytes. */
    static const char operands[DW_CFA_advance_loc][3] = {[DW_CFA_set_loc] = "a",
                                                         [DW_CFA_advance_loc1] = "1",
                                                         [DW_CFA_advance_loc2] = "2",
                                                         [DW_CFA_advance_loc4] = "4",
                                                         [DW_CFA_offset_extended] = "rn",
                                                         [DW_CFA_restore_extended] = "r",
                                                         [DW_CFA_undefined] = "r",
                                                         [DW_CFA_same_value] = "r",
                                                         [DW_CFA_register] = "rn",
                                                         [DW_CFA_def_cfa] = "nn",
                                                         [DW_CFA_def_cfa_register] = "n",
                                                         [DW_CFA_def_cfa_offset] = "n",
                                                         [DW_CFA_def_cfa_expression] = "b",
                                                         [DW_CFA_expression] = "rb",
                                                         [DW_CFA_offset_extended_sf] = "rn",
                                                         [DW_CFA_def_cfa_sf] = "nn",
                                                         [DW_CFA_def_cfa_offset_sf] = "n",
                                                         [DW_CFA_val_offset] = "rn",
                                                         [DW_CFA_val_offset_sf] = "rn",
                                                         [DW_CFA_val_expression] = "rb",
                                                         [DW_CFA_MIPS_advance_loc8] = "8",
                                                         [DW_CFA_GNU_args_size] = "n",
                                                         [DW_CFA_GNU_negative_offset_extended] = "rn"};
    for (int remembered = 0; cursor_remaining(&instructions);) {
        uint8_t opcode = cursor_u8(&instructions);
        remembered += (opcode == DW_CFA_remember_state) - (opcode == DW_CFA_restore_state);
        const char *kind = opcode < DW_CFA_advance_loc ? operands[opcode] : (opcode & 0xc0) == DW_CFA_offset ? "n" : "";
        for (; *kind; kind++) {
            uint64_t number = *kind > 'a' ? cursor_varint(&instructions) : 0;
            if (*kind == 'a')
                read_pointer(table->image, &instructions, 0, common->address_encoding);
            else if (*kind == 'r' && number > HIGHEST_REGISTER)
                return false;
            else if (*kind != 'r' && *kind != 'n')
                cursor_take(&instructions, *kind == 'b' ? number : (uint64_t)(*kind - '0'));
        }
        if (remembered > MOST_REMEMBERED_ROWS)
            return false;
    }
    return !instructions.failed;
}

bool frame_entry_is_modest(const struct frame_table *table, const struct frame_entry *entry)
{
    return are_modest(table, &entry->common, entry->common.instructions) &&
           are_modest(table, &entry->common, entry->instructions);
}
