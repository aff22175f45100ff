#include "base/memory.h"

#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_BLOCK_SIZE = 4 << 20 };

static void (*exhausted_handler)() = abort;

void memory_set_exhausted_handler(void (*handler)())
{
    exhausted_handler = handler;
}

void memory_prefer_speed()
{
    mallopt(M_TOP_PAD, HUGE_BLOCK_SIZE);
    mallopt(M_MMAP_THRESHOLD, HUGE_BLOCK_SIZE);
}

void *memory_require(void *pointer)
{
    if (!pointer) {
        exhausted_handler();
        abort();
    }
    return pointer;
}

/* Faulting in a large table a small page at a time costs as much as filling it. The advice covers whole pages, so that
 * it does not split the block's mapping, which would make realloc copy. */
static void *with_huge_pages(void *block, size_t size)
{
    if (size >= HUGE_BLOCK_SIZE) {
        size_t before = (uintptr_t)block % (size_t)getpagesize();
        madvise((char *)block - before, before + malloc_usable_size(block), MADV_HUGEPAGE);
    }
    return block;
}

void *memory_zeroed(size_t count, size_t size)
{
    return with_huge_pages(memory_require(calloc(MAX(count, 1), MAX(size, 1))), count * size);
}

void *memory_resize(void *pointer, size_t count, size_t size)
{
    return with_huge_pages(memory_require(reallocarray(pointer, MAX(count, 1), MAX(size, 1))), count * size);
}

char *memory_vprintf(const char *format, va_list arguments)
{
    char *text;
    return memory_require(vasprintf(&text, format, arguments) < 0 ? nullptr : text);
}

char *memory_printf(const char *format, ...)
{
    va_list arguments;
    va_start(arguments);
    char *text = memory_vprintf(format, arguments);
    va_end(arguments);
    return text;
}

uint32_t *memory_no_ids(size_t count)
{
    return memset(memory_resize(nullptr, count, sizeof(uint32_t)), 0xff, count * sizeof(uint32_t));
}
