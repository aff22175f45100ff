/* Allocation that cannot fail: running out of memory calls the handler, which does not return. */
#pragma once
#include "base/macros.h"

#include <stdarg.h>
#include <stdlib.h>

void memory_set_exhausted_handler(void (*handler)());
/* By default a thread's heap grows a page at a time, and each block over 128 KB is mapped and faulted in anew. */
void memory_prefer_speed();
/* Returns `pointer`, which a library has just allocated, or calls the handler if it is null. */
void *memory_require(void *pointer) __attribute__((returns_nonnull));
void *memory_zeroed(size_t count, size_t size) __attribute__((returns_nonnull));
void *memory_resize(void *pointer, size_t count, size_t size) __attribute__((returns_nonnull));
char *memory_printf(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));
char *memory_vprintf(const char *format, va_list arguments) PRINTF_LIKE(1, 0) __attribute__((returns_nonnull));
/* In a function like printf, declares `name` as its formatted text, to be freed on return. */
#define FORMATTED_TEXT(name, format) \
    va_list name##_arguments; \
    va_start(name##_arguments); \
    AUTO_FREE char *name = memory_vprintf(format, name##_arguments); \
    va_end(name##_arguments)
/* An array of `count` ids, each NO_ID. */
uint32_t *memory_no_ids(size_t count) __attribute__((returns_nonnull));

static inline void memory_free_variable(void *variable)
{
    free(*(void **)variable);
}

/* Marks a pointer variable that is freed when it leaves scope. */
#define AUTO_FREE CLEANUP(memory_free_variable)
