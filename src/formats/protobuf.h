/* Protocol Buffers, one field at a time. A generated decoder would build every sample in memory first. */
#pragma once
#include "base/buffer.h"

enum wire_type { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };

struct protobuf_field {
    uint64_t number;
    enum wire_type type;
    uint64_t value;     /* 0 for WIRE_BYTES. */
    struct bytes bytes; /* Empty for the other types. */
};

/* False at the end of the message; its cursor has failed if it was damaged. */
static inline bool protobuf_next(struct cursor *message, struct protobuf_field *field)
{
    if (cursor_remaining(message) == 0)
        return false;
    uint64_t tag = cursor_varint(message);
    *field = (struct protobuf_field){.number = tag >> 3, .type = (enum wire_type)(tag & 7)};
    if (field->type == WIRE_VARINT)
        field->value = cursor_varint(message);
    else if (field->type == WIRE_BYTES)
        field->bytes = cursor_take(message, cursor_varint(message));
    else if (field->type == WIRE_FIXED64)
        field->value = cursor_u64(message);
    else if (field->type == WIRE_FIXED32)
        field->value = cursor_u32(message);
    else
        message->failed = true;
    message->failed |= field->number == 0;
    return !message->failed;
}

/* Reads a message's numbers into `values`, by field number. Those that are absent or past `count` stay 0. */
static inline void protobuf_read_numbers(struct bytes bytes, uint64_t *values, size_t count)
{
    memset(values, 0, count * sizeof *values);
    struct cursor message = {.input = bytes};
    for (struct protobuf_field field; protobuf_next(&message, &field);)
        if (field.number < count)
            values[field.number] = field.value;
}

/* Leaves out 0, which is the default. */
static inline void protobuf_append_number(struct buffer *out, unsigned number, uint64_t value)
{
    if (value == 0)
        return;
    buffer_append_varint(out, number << 3 | WIRE_VARINT);
    buffer_append_varint(out, value);
}

/* A string, a message, or packed numbers. */
static inline void protobuf_append_bytes(struct buffer *out, unsigned number, struct bytes bytes)
{
    buffer_append_varint(out, number << 3 | WIRE_BYTES);
    buffer_append_varint(out, bytes.size);
    buffer_append(out, bytes.data, bytes.size);
}

/* Appends what was built in `part` as one field, and empties it for the next. */
static inline void protobuf_append_part(struct buffer *out, unsigned number, struct buffer *part)
{
    protobuf_append_bytes(out, number, buffer_bytes(part));
    part->count = 0;
}
