/* The number encodings that ELF and DWARF add to the cursor's. */
#pragma once
#include "base/cursor.h"

/* An unsigned number of up to 8 bytes. */
static inline uint64_t read_unsigned(struct cursor *cursor, unsigned size)
{
    if (size == 4)
        return cursor_u32(cursor);
    if (size == 8)
        return cursor_u64(cursor);
    struct bytes bytes = cursor_take(cursor, size);
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.size; i++)
        value = value << 8 | bytes.data[cursor->big_endian ? i : bytes.size - 1 - i];
    return value;
}

static inline uint64_t extend_sign(uint64_t value, unsigned bits)
{
    return (uint64_t)((int64_t)(value << (64 - bits)) >> (64 - bits));
}

/* Signed LEB128, in two's complement so that sums may wrap. */
static inline uint64_t read_signed_leb(struct cursor *cursor)
{
    size_t start = cursor->offset;
    uint64_t value = cursor_varint(cursor);
    size_t bits = (cursor->offset - start) * 7;
    return bits > 0 && bits < 64 ? extend_sign(value, (unsigned)bits) : value;
}

/* Takes a record that starts with DWARF's initial length, which also says how wide the offsets in it are. */
static inline struct cursor read_length_and_record(struct cursor *cursor, uint8_t *offset_size)
{
    uint64_t length = cursor_u32(cursor);
    *offset_size = length == UINT32_MAX ? 8 : 4;
    return cursor_split(cursor, length == UINT32_MAX ? cursor_u64(cursor) : length);
}

static inline struct cursor cursor_at_offset(struct bytes bytes, uint64_t offset, bool big_endian)
{
    struct cursor cursor = {.input = bytes, .big_endian = big_endian};
    cursor_seek(&cursor, offset);
    return cursor;
}

/* Null unless a whole string is there. */
static inline const char *string_at_offset(struct bytes bytes, uint64_t offset)
{
    if (offset < bytes.size && bytes.data[bytes.size - 1] == '\0')
        return (const char *)bytes.data + offset;
    struct cursor cursor = cursor_at_offset(bytes, offset, false);
    const char *text = cursor_string(&cursor);
    return cursor.failed ? nullptr : text;
}
