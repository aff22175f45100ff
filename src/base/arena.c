#include "base/arena.h"

#include "base/memory.h"

#include <stdio.h>

enum { SMALLEST_BLOCK = 4096, LARGEST_USUAL_BLOCK = 1 << 20 };

struct arena_block {
    struct arena_block *older;
    uint8_t data[];
};

void *arena_allocate(struct arena *arena, size_t size)
{
    size = roundup(size, 8);
    if (!arena->newest || size > arena->size - arena->used) {
        arena->size = MAX(size, MIN(MAX(arena->size * 2, SMALLEST_BLOCK), LARGEST_USUAL_BLOCK));
        struct arena_block *block = memory_resize(nullptr, 1, sizeof *block + arena->size);
        block->older = arena->newest;
        arena->newest = block;
        arena->used = 0;
    }
    arena->used += size;
    return arena->newest->data + arena->used - size;
}

char *arena_copy(struct arena *arena, struct bytes bytes)
{
    char *copy = arena_allocate(arena, bytes.size + 1);
    if (bytes.size)
        memcpy(copy, bytes.data, bytes.size);
    copy[bytes.size] = '\0';
    return copy;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    FORMATTED_TEXT(text, format);
    return arena_copy(arena, bytes_of_string(text));
}

void arena_deinit(struct arena *arena)
{
    while (arena->newest) {
        struct arena_block *older = arena->newest->older;
        free(arena->newest);
        arena->newest = older;
    }
    *arena = (struct arena){};
}
