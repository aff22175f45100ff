/* Hash functions and the two tables built on them. Zero-initialise a table. Neither removes entries. */
#pragma once
#include "base/cursor.h"

static inline uint64_t hash_u64(uint64_t value)
{
    __uint128_t product = (__uint128_t)(value ^ 0x2d358dccaa6c78a5) * 0x9e3779b97f4a7c15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_pair(uint64_t a, uint64_t b)
{
    return hash_u64(hash_u64(a) + b);
}

uint64_t hash_bytes(struct bytes bytes);

/* Two ids as one key. */
static inline uint64_t id_pair(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

/* Maps 64-bit keys to ids. */
struct id_map {
    struct __attribute__((packed, aligned(4))) id_map_entry {
        uint64_t key;
        uint32_t id; /* NO_ID in a free entry. */
    } *entries;
    size_t count, capacity;
};

void id_map_grow(struct id_map *map);
void id_map_deinit(struct id_map *map);

static inline struct id_map_entry *id_map_probe(const struct id_map *map, uint64_t key)
{
    size_t mask = map->capacity - 1, slot = hash_u64(key) & mask;
    while (map->entries[slot].id != NO_ID && map->entries[slot].key != key)
        slot = (slot + 1) & mask;
    return &map->entries[slot];
}

/* NO_ID when the key is absent. */
static inline uint32_t id_map_find(const struct id_map *map, uint64_t key)
{
    return map->count ? id_map_probe(map, key)->id : NO_ID;
}

/* Returns the key's id, which becomes `new_id` if the key is absent. */
static inline uint32_t id_map_intern(struct id_map *map, uint64_t key, uint32_t new_id)
{
    if (UNLIKELY(map->count * 8 >= map->capacity * 5))
        id_map_grow(map);
    struct id_map_entry *entry = id_map_probe(map, key);
    if (entry->id == NO_ID) {
        *entry = (struct id_map_entry){key, new_id};
        map->count++;
    }
    return entry->id;
}

/* `id` must not be NO_ID. */
static inline void id_map_set(struct id_map *map, uint64_t key, uint32_t id)
{
    if (id_map_intern(map, key, id) != id)
        id_map_probe(map, key)->id = id;
}

/* Finds rows of an array kept elsewhere, by a key of any shape:
 *
 *     struct hash_probe probe = hash_probe_start(&index, hash_of(key));
 *     for (uint32_t id; (id = hash_probe_next(&probe)) != NO_ID;)
 *         if (has_key(rows[id], key))
 *             return id;
 *     hash_probe_insert(&probe, new_id);
 */
struct hash_index {
    struct hash_index_entry {
        uint32_t hash, id;
    } *entries;
    size_t count, capacity;
};

struct hash_probe {
    struct hash_index *index;
    size_t slot;
    uint32_t hash;
};

void hash_index_grow(struct hash_index *index);
void hash_index_deinit(struct hash_index *index);

static inline struct hash_probe hash_probe_start(struct hash_index *index, uint64_t hash)
{
    if (UNLIKELY(index->count * 8 >= index->capacity * 5))
        hash_index_grow(index);
    return (struct hash_probe){index, (uint32_t)hash & (index->capacity - 1), (uint32_t)hash};
}

static inline uint32_t hash_probe_next(struct hash_probe *probe)
{
    for (;;) {
        struct hash_index_entry entry = probe->index->entries[probe->slot];
        if (entry.id == NO_ID)
            return NO_ID;
        probe->slot = (probe->slot + 1) & (probe->index->capacity - 1);
        if (entry.hash == probe->hash)
            return entry.id;
    }
}

static inline void hash_probe_insert(struct hash_probe *probe, uint32_t id)
{
    while (hash_probe_next(probe) != NO_ID)
        continue;
    probe->index->entries[probe->slot] = (struct hash_index_entry){probe->hash, id};
    probe->index->count++;
}

/* Adds a row without looking for its key first. */
static inline void hash_index_add(struct hash_index *index, uint64_t hash, uint32_t id)
{
    struct hash_probe probe = hash_probe_start(index, hash);
    hash_probe_insert(&probe, id);
}
