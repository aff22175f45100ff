#include "process/address_space.h"

#include <assert.h>

/* Sorted and disjoint. New mappings tend to lie next to the last, so the spare room stays where that one went. */
struct mapping_list {
    struct mapping *items;
    size_t count, capacity;
    size_t gap; /* How many come before the spare room. */
    size_t users;
};

static struct mapping *mapping_at(const struct mapping_list *list, size_t index)
{
    return list->items + index + (index < list->gap ? 0 : list->capacity - list->count);
}

static void move_gap(struct mapping_list *list, size_t gap)
{
    if (gap == list->gap)
        return;
    struct mapping *low = list->items + MIN(gap, list->gap), *high = low + (list->capacity - list->count);
    if (gap < list->gap)
        memmove(high, low, (list->gap - gap) * sizeof *low);
    else
        memmove(low, high, (gap - list->gap) * sizeof *low);
    list->gap = gap;
}

void address_space_copy(struct address_space *space, const struct address_space *original)
{
    assert(!space->list);
    space->list = original->list;
    if (space->list)
        space->list->users++;
}

void address_space_clear(struct address_space *space)
{
    if (space->list && --space->list->users == 0) {
        free(space->list->items);
        free(space->list);
    }
    space->list = nullptr;
}

static struct mapping_list *list_to_change(struct address_space *space)
{
    struct mapping_list *shared = space->list;
    if (shared && shared->users == 1)
        return shared;
    struct mapping_list *own = memory_zeroed(1, sizeof *own);
    own->users = 1;
    if (shared) {
        for (; own->gap < shared->count; own->gap++)
            vector_push(own, *mapping_at(shared, own->gap));
        shared->users--;
    }
    return space->list = own;
}

static size_t first_ending_after(const struct mapping_list *list, uint64_t runtime_addr)
{
    size_t low = 0, high = list->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (mapping_at(list, middle)->end > runtime_addr)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool mean_the_same(const struct mapping *a, const struct mapping *b)
{
    return a->module == b->module && a->offset - a->start == b->offset - b->start;
}

/* Puts `mapping`, or nothing, in the place of whatever lies in [start, end). */
static bool replace_range(struct address_space *space, uint64_t start, uint64_t end, const struct mapping *mapping)
{
    struct mapping_list *list = list_to_change(space);
    size_t first = first_ending_after(list, start), last = first;
    bool changed = false;
    for (; last < list->count && mapping_at(list, last)->start < end; last++)
        changed |= !mapping || !mean_the_same(mapping, mapping_at(list, last));

    struct mapping pieces[3];
    size_t count = 0;
    if (first < last && mapping_at(list, first)->start < start) {
        pieces[count] = *mapping_at(list, first);
        pieces[count++].end = start;
    }
    if (mapping)
        pieces[count++] = *mapping;
    if (first < last && mapping_at(list, last - 1)->end > end) {
        struct mapping *rest = &pieces[count++];
        *rest = *mapping_at(list, last - 1);
        rest->offset += end - rest->start;
        rest->start = end;
    }

    if (!list->items || list->count + count > list->capacity) {
        move_gap(list, list->count);
        vector_reserve(list, count);
    }
    move_gap(list, last);
    memcpy(list->items + first, pieces, count * sizeof *pieces);
    list->gap = first + count;
    list->count += count - (last - first);
    return changed;
}

bool address_space_map(struct address_space *space, struct mapping mapping)
{
    return mapping.start < mapping.end && replace_range(space, mapping.start, mapping.end, &mapping);
}

bool address_space_unmap(struct address_space *space, uint64_t start, uint64_t end)
{
    const struct mapping *next = address_space_next(space, start);
    return start < end && next && next->start < end && replace_range(space, start, end, nullptr);
}

const struct mapping *address_space_find(const struct address_space *space, uint64_t runtime_addr)
{
    const struct mapping *next = address_space_next(space, runtime_addr);
    return next && next->start <= runtime_addr ? next : nullptr;
}

const struct mapping *address_space_next(const struct address_space *space, uint64_t runtime_addr)
{
    size_t index = space->list ? first_ending_after(space->list, runtime_addr) : 0;
    return space->list && index < space->list->count ? mapping_at(space->list, index) : nullptr;
}

uint64_t address_space_end(const struct address_space *space)
{
    return space->list && space->list->count ? mapping_at(space->list, space->list->count - 1)->end : 0;
}
