#include "binary/range_index.h"

enum { FEW_ITEMS = 48, DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

struct sort_key {
    uint64_t address;
    size_t item;
};

static void insertion_sort(struct sort_key *keys, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct sort_key key = keys[i];
        size_t place = i;
        for (; place > 0 && keys[place - 1].address > key.address; place--)
            keys[place] = keys[place - 1];
        keys[place] = key;
    }
}

static void sort_by_digit(const struct sort_key *from, struct sort_key *to, size_t count, unsigned shift)
{
    size_t places[DIGITS + 1] = {0};
    for (size_t i = 0; i < count; i++)
        places[(from[i].address >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        places[digit] += places[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[places[(from[i].address >> shift) % DIGITS]++] = from[i];
}

static uint64_t address_of_item(const void *items, size_t item, size_t item_size)
{
    return *(const uint64_t *)((const char *)items + item * item_size);
}

/* Moves each item to its key's place, one cycle of the permutation at a time. */
static void permute(char *items, struct sort_key *keys, size_t count, size_t item_size)
{
    AUTO_FREE char *held = memory_resize(NULL, 1, item_size);
    for (size_t first = 0; first < count; first++) {
        if (keys[first].item == first)
            continue;
        memcpy(held, items + first * item_size, item_size);
        for (size_t place = first, source = NO_ID; source != first; place = source) {
            source = keys[place].item;
            memcpy(items + place * item_size, source == first ? held : items + source * item_size, item_size);
            keys[place].item = place;
        }
    }
}

/* A radix sort, since qsort would take most of the time that it takes to load a symbol table. */
void sort_by_address(void *items, size_t count, size_t item_size)
{
    size_t in_order = 1;
    while (in_order < count &&
           address_of_item(items, in_order - 1, item_size) <= address_of_item(items, in_order, item_size))
        in_order++;
    if (in_order >= count)
        return;

    AUTO_FREE struct sort_key *storage = memory_resize(NULL, count, 2 * sizeof *storage);
    struct sort_key *keys = storage, *spare = storage + count;
    uint64_t varying_bits = 0;
    for (size_t i = 0; i < count; i++) {
        keys[i] = (struct sort_key){address_of_item(items, i, item_size), i};
        varying_bits |= keys[i].address ^ keys[0].address;
    }
    if (count <= FEW_ITEMS)
        insertion_sort(keys, count);
    for (unsigned shift = 0; count > FEW_ITEMS && shift < 64; shift += DIGIT_BITS) {
        if ((varying_bits >> shift) % DIGITS == 0)
            continue;
        struct sort_key *sorted = spare;
        sort_by_digit(keys, sorted, count, shift);
        spare = keys;
        keys = sorted;
    }
    permute(items, keys, count, item_size);
}

static const struct range *first_covering(const struct range_index *index, uint32_t position, uint64_t address)
{
    while (position != NO_ID && index->items[position].end <= address)
        position = index->items[position].outer;
    return position == NO_ID ? NULL : &index->items[position];
}

void range_index_finish(struct range_index *index)
{
    vector_sort_by_address(index);
    for (size_t i = 1; i < index->count; i++) {
        const struct range *outer = first_covering(index, (uint32_t)i - 1, index->items[i].start);
        index->items[i].outer = outer ? (uint32_t)(outer - index->items) : NO_ID;
    }
}

const struct range *range_index_find(const struct range_index *index, uint64_t address)
{
    size_t started = vector_count_up_to(index, address);
    return started ? first_covering(index, (uint32_t)started - 1, address) : NULL;
}

const struct range *range_index_next(const struct range_index *index, const struct range *range, uint64_t address)
{
    return first_covering(index, range->outer, address);
}
