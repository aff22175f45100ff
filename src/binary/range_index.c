#include "binary/range_index.h"

enum { FEW_ITEMS = 48, DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

struct sort_key {
    uint32_t half; /* Of the address. */
    uint32_t item;
};

static void insertion_sort(struct sort_key *keys, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct sort_key key = keys[i];
        size_t place = i;
        for (; place > 0 && keys[place - 1].half > key.half; place--)
            keys[place] = keys[place - 1];
        keys[place] = key;
    }
}

static void sort_by_digit(const struct sort_key *from, struct sort_key *to, size_t count, unsigned shift)
{
    uint32_t places[DIGITS + 1] = {};
    for (size_t i = 0; i < count; i++)
        places[(from[i].half >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        places[digit] += places[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[places[(from[i].half >> shift) % DIGITS]++] = from[i];
}

/* Sorts `*keys`, and may swap it with `*spare`. */
static void sort_keys(struct sort_key **keys, struct sort_key **spare, size_t count, uint32_t varying_bits)
{
    if (count <= FEW_ITEMS)
        insertion_sort(*keys, count);
    for (unsigned shift = 0; count > FEW_ITEMS && shift < 32; shift += DIGIT_BITS) {
        if ((varying_bits >> shift) % DIGITS == 0)
            continue;
        struct sort_key *sorted = *spare;
        sort_by_digit(*keys, sorted, count, shift);
        *spare = *keys;
        *keys = sorted;
    }
}

/* Moves each item to its key's place, one word of every item at a time. `spare` has a word for each. */
static void permute(char *items, const struct sort_key *keys, void *spare, size_t count, size_t item_size)
{
    uint64_t *words = spare;
    for (char *first = items; first < items + item_size; first += sizeof *words) {
        for (size_t i = 0; i < count; i++)
            memcpy(&words[i], first + keys[i].item * item_size, sizeof *words);
        for (size_t i = 0; i < count; i++)
            memcpy(first + i * item_size, &words[i], sizeof *words);
    }
}

static uint64_t address_of_item(const void *items, size_t item, size_t item_size)
{
    return *(const uint64_t *)((const char *)items + item * item_size);
}

/* A radix sort, since qsort would take most of the time that it takes to load a symbol table. */
void sort_by_address(void *items, size_t count, size_t item_size)
{
    uint64_t varying_bits = 0;
    bool in_order = true;
    for (size_t i = 1; i < count; i++) {
        uint64_t before = address_of_item(items, i - 1, item_size), address = address_of_item(items, i, item_size);
        varying_bits |= before ^ address;
        in_order &= before <= address;
    }
    if (in_order)
        return;
    AUTO_FREE struct sort_key *storage = memory_resize(nullptr, count, 2 * sizeof *storage);
    struct sort_key *keys = storage, *spare = storage + count;
    for (size_t i = 0; i < count; i++)
        keys[i].item = (uint32_t)i;
    for (unsigned shift = 0; shift < 64 && varying_bits >> shift; shift += 32) {
        for (size_t i = 0; i < count; i++)
            keys[i].half = (uint32_t)(address_of_item(items, keys[i].item, item_size) >> shift);
        sort_keys(&keys, &spare, count, (uint32_t)(varying_bits >> shift));
    }
    permute(items, keys, spare, count, item_size);
}

static const struct range *first_covering(const struct range_index *index, uint32_t position, uint64_t address)
{
    while (position != NO_ID && index->items[position].end <= address)
        position = index->items[position].outer;
    return position == NO_ID ? nullptr : &index->items[position];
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
    return started ? first_covering(index, (uint32_t)started - 1, address) : nullptr;
}

const struct range *range_index_next(const struct range_index *index, const struct range *range, uint64_t address)
{
    return first_covering(index, range->outer, address);
}
