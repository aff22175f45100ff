#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void (*exhausted_handler)(void) = abort;

void memory_set_exhausted_handler(void (*handler)(void))
{
    exhausted_handler = handler;
}

void *memory_require(void *pointer)
{
    if (!pointer) {
        exhausted_handler();
        abort();
    }
    return pointer;
}

void *memory_zeroed(size_t count, size_t size)
{
    return memory_require(calloc(MAX(count, 1), MAX(size, 1)));
}

void *memory_resize(void *pointer, size_t count, size_t size)
{
    return memory_require(reallocarray(pointer, MAX(count, 1), MAX(size, 1)));
}

char *memory_printf(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return memory_require(length < 0 ? NULL : text);
}

uint32_t *memory_no_ids(size_t count)
{
    return memset(memory_resize(NULL, count, sizeof(uint32_t)), 0xff, count * sizeof(uint32_t));
}
