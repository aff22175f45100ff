/* Bounds-checked reading of bytes from outside. Failure sticks: read a whole record, then check `failed` once. */
#pragma once
#include "base/macros.h"

#include <endian.h>
#include <string.h>

struct bytes {
    const uint8_t *data;
    size_t size;
};

static inline struct bytes bytes_of_string(const char *text)
{
    return (struct bytes){(const uint8_t *)text, strlen(text)};
}

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool bytes_start_with(struct bytes bytes, const char *prefix)
{
    size_t size = strlen(prefix);
    return bytes.size >= size && memcmp(bytes.data, prefix, size) == 0;
}

/* The part of [offset, offset + size) that lies inside `bytes`. */
static inline struct bytes bytes_slice(struct bytes bytes, uint64_t offset, uint64_t size)
{
    if (offset >= bytes.size)
        return (struct bytes){};
    return (struct bytes){bytes.data + offset, MIN(size, bytes.size - offset)};
}

/* The bytes before the first NUL, or all of them. */
static inline struct bytes bytes_until_nul(struct bytes bytes)
{
    return (struct bytes){bytes.data, bytes.size ? strnlen((const char *)bytes.data, bytes.size) : 0};
}

struct cursor {
    struct bytes input;
    size_t offset;
    bool big_endian;
    bool failed;
};

static inline size_t cursor_remaining(const struct cursor *cursor)
{
    return cursor->failed ? 0 : cursor->input.size - cursor->offset;
}

static inline struct bytes cursor_take(struct cursor *cursor, uint64_t size)
{
    if (UNLIKELY(size > cursor_remaining(cursor))) {
        cursor->failed = true;
        return (struct bytes){};
    }
    if (size == 0)
        return (struct bytes){};
    struct bytes taken = {cursor->input.data + cursor->offset, size};
    cursor->offset += size;
    return taken;
}

static inline void cursor_seek(struct cursor *cursor, uint64_t offset)
{
    if (offset > cursor->input.size)
        cursor->failed = true;
    else
        cursor->offset = offset;
}

/* A cursor over the next `size` bytes, in the same byte order. */
static inline struct cursor cursor_split(struct cursor *cursor, uint64_t size)
{
    struct bytes taken = cursor_take(cursor, size);
    return (struct cursor){.input = taken, .big_endian = cursor->big_endian, .failed = cursor->failed};
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
    struct bytes taken = cursor_take(cursor, 1);
    return taken.size ? taken.data[0] : 0;
}

#define CURSOR_DEFINE_READER(bits) \
    static inline uint##bits##_t cursor_u##bits(struct cursor *cursor) \
    { \
        uint##bits##_t value = 0; \
        struct bytes taken = cursor_take(cursor, sizeof value); \
        if (taken.size) \
            memcpy(&value, taken.data, sizeof value); \
        return cursor->big_endian ? be##bits##toh(value) : le##bits##toh(value); \
    }
CURSOR_DEFINE_READER(16) /* cursor_u16 */
CURSOR_DEFINE_READER(32) /* cursor_u32 */
CURSOR_DEFINE_READER(64) /* cursor_u64 */

/* Unsigned LEB128, which is also protobuf's varint. */
static inline uint64_t cursor_varint(struct cursor *cursor)
{
    if (LIKELY(cursor_remaining(cursor) > 0 && cursor->input.data[cursor->offset] < 0x80))
        return cursor->input.data[cursor->offset++];
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 70; shift += 7) {
        uint8_t byte = cursor_u8(cursor);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor->failed = true;
    return 0;
}

/* A NUL-terminated string inside the input; "" on failure. */
static inline const char *cursor_string(struct cursor *cursor)
{
    struct bytes text = bytes_until_nul(bytes_slice(cursor->input, cursor->offset, cursor_remaining(cursor)));
    struct bytes taken = cursor_take(cursor, text.size + 1);
    return taken.size ? (const char *)taken.data : "";
}
