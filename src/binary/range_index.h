/* Finds the ranges that cover an address, however they nest or overlap. Zero-initialise it, add, finish, then look
 * up from any number of threads. */
#pragma once
#include "base/vector.h"

struct range {
    uint64_t start, end;
    uint32_t id;
    uint32_t outer; /* The nearest earlier range that reaches past this one's start, or NO_ID. */
};

struct range_index {
    struct range *items;
    size_t count, capacity;
};

static inline void range_index_add(struct range_index *index, uint64_t start, uint64_t end, uint32_t id)
{
    vector_push(index, (struct range){start, end, id, NO_ID});
}

void range_index_finish(struct range_index *index);
/* Of the ranges that cover the address, the last to start, and of those the last added. Null if there is none. */
const struct range *range_index_find(const struct range_index *index, uint64_t address);
/* The next that covers it, in the same order. */
const struct range *range_index_next(const struct range_index *index, const struct range *range, uint64_t address);

/* These are for any array of structs whose first member is a uint64_t address. */

/* Stable, and linear in `count`. */
void sort_by_address(void *items, size_t count, size_t item_size);
#define vector_sort_by_address(v) sort_by_address((v)->items, (v)->count, sizeof *(v)->items)

/* How many of the sorted items have an address of at most `address`. */
static inline size_t count_up_to_address(const void *items, size_t count, size_t item_size, uint64_t address)
{
    const char *last = array_last_at_most(items, count, item_size, 0, address);
    return last ? (size_t)(last - (const char *)items) / item_size + 1 : 0;
}
#define vector_count_up_to(v, address) count_up_to_address((v)->items, (v)->count, sizeof *(v)->items, address)
