/* The executable mappings of one process at one moment. Zero-initialise it. Copies share their mappings until one
 * of them changes, so a fork costs nothing. */
#pragma once
#include "base/vector.h"

struct mapping {
    uint64_t start, end; /* Runtime addresses; the end is outside. */
    uint64_t offset;     /* Of its first byte, in the terms of the module's locations. */
    uint32_t module;
    uint32_t file_key; /* Tells apart files that had one path; 0 if nothing does. */
};

static inline uint64_t mapping_offset_of(const struct mapping *mapping, uint64_t runtime_addr)
{
    return runtime_addr - mapping->start + mapping->offset;
}

struct address_space {
    struct mapping_list *list; /* Null while it is empty. */
};

/* `space` must be empty. */
void address_space_copy(struct address_space *space, const struct address_space *original);
void address_space_clear(struct address_space *space);
/* Both return whether a mapped address may have changed its meaning. A mapping replaces what it overlaps. */
bool address_space_map(struct address_space *space, struct mapping mapping);
bool address_space_unmap(struct address_space *space, uint64_t start, uint64_t end);
/* Null when nothing is mapped there. Valid until the space changes. */
const struct mapping *address_space_find(const struct address_space *space, uint64_t runtime_addr);
/* The mapping that holds the address, or else the first above it; null if there is none. Valid as long. */
const struct mapping *address_space_next(const struct address_space *space, uint64_t runtime_addr);
/* The end of the highest mapping, or 0. */
uint64_t address_space_end(const struct address_space *space);
