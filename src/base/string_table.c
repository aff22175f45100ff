#include "base/string_table.h"

uint32_t string_table_intern(struct string_table *table, struct bytes text)
{
    if (text.size == 0)
        return 0;
    struct hash_probe probe = hash_probe_start(&table->index, hash_bytes(text));
    for (uint32_t id; (id = hash_probe_next(&probe)) != NO_ID;)
        if (bytes_equal(string_table_bytes(table, id), text))
            return id;
    vector_push(&table->strings, (struct bytes){(const uint8_t *)arena_copy(&table->arena, text), text.size});
    hash_probe_insert(&probe, (uint32_t)table->strings.count);
    return (uint32_t)table->strings.count;
}

void string_table_deinit(struct string_table *table)
{
    vector_deinit(&table->strings);
    hash_index_deinit(&table->index);
    arena_deinit(&table->arena);
}
