#include "base/hash.h"

#include "base/memory.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { FIRST_CAPACITY = 16 };

uint64_t hash_bytes(struct bytes bytes)
{
    return bytes.size ? XXH3_64bits(bytes.data, bytes.size) : 0;
}

static void *free_entries(size_t capacity, size_t entry_size)
{
    return memory_no_ids(capacity * (entry_size / sizeof(uint32_t)));
}

void id_map_grow(struct id_map *map)
{
    struct id_map old = *map;
    map->capacity = MAX(old.capacity * 2, FIRST_CAPACITY);
    map->entries = free_entries(map->capacity, sizeof *map->entries);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].id != NO_ID)
            *id_map_probe(map, old.entries[i].key) = old.entries[i];
    free(old.entries);
}

void id_map_deinit(struct id_map *map)
{
    free(map->entries);
    *map = (struct id_map){};
}

void hash_index_grow(struct hash_index *index)
{
    struct hash_index old = *index;
    index->capacity = MAX(old.capacity * 2, FIRST_CAPACITY);
    index->entries = free_entries(index->capacity, sizeof *index->entries);
    size_t mask = index->capacity - 1;
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.entries[i].id == NO_ID)
            continue;
        size_t slot = old.entries[i].hash & mask;
        while (index->entries[slot].id != NO_ID)
            slot = (slot + 1) & mask;
        index->entries[slot] = old.entries[i];
    }
    free(old.entries);
}

void hash_index_deinit(struct hash_index *index)
{
    free(index->entries);
    *index = (struct hash_index){};
}
