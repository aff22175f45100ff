#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    for (size_t room = 64;;) {
        vector_reserve(buffer, room);
        room = buffer->capacity - buffer->count;
        va_list arguments;
        va_start(arguments);
        int length = vsnprintf((char *)buffer->items + buffer->count, room, format, arguments);
        va_end(arguments);
        if (length < 0)
            return;
        if ((size_t)length < room) {
            buffer->count += (size_t)length;
            return;
        }
        room = (size_t)length + 1;
    }
}

void buffer_append_hex(struct buffer *buffer, struct bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i++)
        buffer_printf(buffer, "%02x", bytes.data[i]);
}
