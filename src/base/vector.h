/* A typed growing array. Zero-initialise it; pushing may move the items. */
#pragma once
#include "base/memory.h"

#include <string.h>

#define VECTOR(type) \
    struct { \
        type *items; \
        size_t count, capacity; \
    }

void *vector_grow(void *items, size_t *capacity, size_t needed, size_t item_size) __attribute__((returns_nonnull));

/* Makes room for `extra` more items. */
#define vector_reserve(v, extra) \
    (UNLIKELY((v)->count + (extra) > (v)->capacity || !(v)->items) \
         ? (void)((v)->items = vector_grow((v)->items, &(v)->capacity, (v)->count + (extra), sizeof *(v)->items)) \
         : (void)0)
#define vector_push(v, ...) (vector_reserve(v, 1), (void)((v)->items[(v)->count] = (__VA_ARGS__)), (void)(v)->count++)
/* Appends `extra` zeroed items and yields the first. */
#define vector_extend(v, extra) \
    (vector_reserve(v, extra), (v)->count += (extra), \
     (typeof((v)->items))memset((v)->items + (v)->count - (extra), 0, (extra) * sizeof *(v)->items))
#define vector_last(v) (&(v)->items[(v)->count - 1])
#define vector_sort(v, compare) ((v)->count ? qsort((v)->items, (v)->count, sizeof *(v)->items, compare) : (void)0)
#define vector_deinit(v) (free((v)->items), (void)memset((v), 0, sizeof *(v)))
/* `item` points at each item in turn. The body must not push to the vector. */
#define vector_for_each(item, v) \
    for (typeof(*(v)->items) *item = (v)->items; item && item < (v)->items + (v)->count; item++)

/* In items sorted by the uint64_t `field`, the last whose field is at most `value`; null if there is none. */
#define vector_last_at_most(v, field, value) \
    ((typeof(*(v)->items) *)array_last_at_most((v)->items, (v)->count, sizeof *(v)->items, \
                                               offsetof(typeof(*(v)->items), field), value))

static inline const void *array_last_at_most(const void *items, size_t count, size_t item_size, size_t field_offset,
                                             uint64_t value)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (*(const uint64_t *)((const char *)items + middle * item_size + field_offset) <= value)
            low = middle + 1;
        else
            count = middle;
    }
    return low ? (const char *)items + (low - 1) * item_size : nullptr;
}

/* Removes the items for which `condition`, an expression of the pointer `item`, is false. Keeps the order. */
#define vector_keep_if(item, v, condition) \
    do { \
        size_t kept_count = 0; \
        vector_for_each (item, v) \
            if (condition) \
                (v)->items[kept_count++] = *item; \
        (v)->count = kept_count; \
    } while (0)

/* Marks a vector variable that is freed when it leaves scope; `items` is its first member. */
#define AUTO_VECTOR AUTO_FREE

typedef VECTOR(uint32_t) id_vector;
typedef VECTOR(const char *) string_vector;
