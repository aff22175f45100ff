/* Many small allocations with one lifetime. Zero-initialise it. Not thread-safe. */
#pragma once
#include "base/cursor.h"

struct arena {
    struct arena_block *newest;
    size_t used, size; /* Of the newest block. */
};

void *arena_allocate(struct arena *arena, size_t size)
    __attribute__((returns_nonnull)); /* 8-byte aligned, not zeroed. */
char *arena_copy(struct arena *arena, struct bytes bytes) __attribute__((returns_nonnull)); /* Adds a NUL. */
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
void arena_deinit(struct arena *arena);
