/* Interned strings: equal bytes have one id, and id 0 is the empty string. A string may hold any bytes, is
 * followed by a NUL, and never moves. Zero-initialise the table. Not thread-safe. */
#pragma once
#include "base/arena.h"
#include "base/hash.h"
#include "base/vector.h"

struct string_table {
    VECTOR(struct bytes) strings; /* Id 1 is the first. */
    struct hash_index index;
    struct arena arena;
};

uint32_t string_table_intern(struct string_table *table, struct bytes text);
void string_table_deinit(struct string_table *table);

static inline size_t string_table_count(const struct string_table *table)
{
    return table->strings.count + 1;
}

static inline struct bytes string_table_bytes(const struct string_table *table, uint32_t id)
{
    return id ? table->strings.items[id - 1] : (struct bytes){(const uint8_t *)"", 0};
}

static inline const char *string_table_text(const struct string_table *table, uint32_t id)
{
    return (const char *)string_table_bytes(table, id).data;
}
