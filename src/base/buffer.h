/* A growing run of bytes, for building output. Zero-initialise it. */
#pragma once
#include "base/cursor.h"
#include "base/vector.h"

struct buffer {
    uint8_t *items;
    size_t count, capacity;
};

constexpr int VARINT_MAX_SIZE = 10;

static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
    return (struct bytes){buffer->items, buffer->count};
}

static inline void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    vector_reserve(buffer, size);
    if (size)
        memcpy(buffer->items + buffer->count, data, size);
    buffer->count += size;
}

static inline void buffer_append_string(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

/* Writes unsigned LEB128 and returns where it ends. */
static inline uint8_t *varint_put(uint8_t *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

static inline void buffer_append_varint(struct buffer *buffer, uint64_t value)
{
    vector_reserve(buffer, VARINT_MAX_SIZE);
    buffer->count = (size_t)(varint_put(buffer->items + buffer->count, value) - buffer->items);
}

/* The contents as a C string, valid until the next change. */
static inline char *buffer_string(struct buffer *buffer)
{
    vector_reserve(buffer, 1);
    buffer->items[buffer->count] = 0;
    return (char *)buffer->items;
}

void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_append_hex(struct buffer *buffer, struct bytes bytes); /* Lower case, two digits a byte. */
