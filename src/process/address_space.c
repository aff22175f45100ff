#include "process/address_space.h"

#include <assert.h>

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
        vector_deinit(&space->list->mappings);
        free(space->list);
    }
    space->list = NULL;
}

static struct mapping_list *list_to_change(struct address_space *space)
{
    struct mapping_list *shared = space->list;
    if (shared && shared->users == 1)
        return shared;
    struct mapping_list *own = memory_zeroed(1, sizeof *own);
    own->users = 1;
    if (shared) {
        size_t count = shared->mappings.count;
        memcpy(vector_extend(&own->mappings, count), shared->mappings.items, count * sizeof(struct mapping));
        shared->users--;
    }
    return space->list = own;
}

static size_t first_ending_after(const struct mapping_list *list, uint64_t runtime_addr)
{
    size_t low = 0, high = list->mappings.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (list->mappings.items[middle].end > runtime_addr)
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
    for (; last < list->mappings.count && list->mappings.items[last].start < end; last++)
        changed |= !mapping || !mean_the_same(mapping, &list->mappings.items[last]);

    struct mapping pieces[3];
    size_t count = 0;
    if (first < last && list->mappings.items[first].start < start) {
        pieces[count] = list->mappings.items[first];
        pieces[count++].end = start;
    }
    if (mapping)
        pieces[count++] = *mapping;
    if (first < last && list->mappings.items[last - 1].end > end) {
        struct mapping *rest = &pieces[count++];
        *rest = list->mappings.items[last - 1];
        rest->offset += end - rest->start;
        rest->start = end;
    }

    vector_reserve(&list->mappings, count);
    struct mapping *items = list->mappings.items;
    memmove(items + first + count, items + last, (list->mappings.count - last) * sizeof *items);
    memcpy(items + first, pieces, count * sizeof *items);
    list->mappings.count += count - (last - first);
    return changed;
}

bool address_space_map(struct address_space *space, struct mapping mapping)
{
    return mapping.start < mapping.end && replace_range(space, mapping.start, mapping.end, &mapping);
}

bool address_space_unmap(struct address_space *space, uint64_t start, uint64_t end)
{
    const struct mapping *next = address_space_next(space, start);
    return start < end && next && next->start < end && replace_range(space, start, end, NULL);
}

const struct mapping *address_space_find(const struct address_space *space, uint64_t runtime_addr)
{
    const struct mapping *next = address_space_next(space, runtime_addr);
    return next && next->start <= runtime_addr ? next : NULL;
}

const struct mapping *address_space_next(const struct address_space *space, uint64_t runtime_addr)
{
    size_t index = space->list ? first_ending_after(space->list, runtime_addr) : 0;
    return space->list && index < space->list->mappings.count ? &space->list->mappings.items[index] : NULL;
}

uint64_t address_space_end(const struct address_space *space)
{
    return space->list && space->list->mappings.count ? vector_last(&space->list->mappings)->end : 0;
}
