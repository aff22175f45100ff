/* Keeps bytes that are slow to make in the user's cache, readable by that user alone. Each is filed under a hash of
 * whatever determines it, so none goes stale, and is checked when it is read. Failures only cost time.
 * Any thread or process may use the cache at any moment. */
#pragma once
#include "base/file.h"

/* Bytes, and what keeps them alive. Zero-initialise it. */
struct held_bytes {
    struct bytes bytes;
    void *allocated;
    struct mapped_file mapping;
};

void held_bytes_deinit(struct held_bytes *held);

/* Differs from one start of the machine to the next; 0 if that cannot be told. */
uint64_t cache_key_of_boot();
bool cache_find(uint64_t key, struct held_bytes *out);
/* Makes room by removing what was used longest ago. */
void cache_store(uint64_t key, struct bytes bytes);
