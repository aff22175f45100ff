#include "render/html/cost_rows.h"

#include "profile/profile.h"
#include "render/html/payload.h"

static int compare_keys(const void *a, const void *b)
{
    const struct cost_row *left = a, *right = b;
    int order = left->slot != right->slot ? COMPARE(left->slot, right->slot) : COMPARE(left->metric, right->metric);
    return order ? order : COMPARE(id_pair(left->thread, left->node), id_pair(right->thread, right->node));
}

static bool have_one_key(const struct cost_row *a, const struct cost_row *b)
{
    return a->slot == b->slot && a->node == b->node && a->thread == b->thread && a->metric == b->metric;
}

static uint32_t intern_row(struct cost_rows *sums, const struct cost_row *key)
{
    struct hash_probe probe =
        hash_probe_start(&sums->index, hash_pair(key->slot << 8 ^ key->metric, id_pair(key->thread, key->node)));
    for (uint32_t id; (id = hash_probe_next(&probe)) != NO_ID;)
        if (have_one_key(&sums->rows.items[id], key))
            return id;
    hash_probe_insert(&probe, (uint32_t)sums->rows.count);
    vector_push(&sums->rows, (struct cost_row){key->slot, key->metric, key->thread, key->node});
    return (uint32_t)sums->rows.count - 1;
}

void cost_rows_add(struct cost_rows *sums, const struct cost_row *row)
{
    if (UNLIKELY(row->node >= sums->latest_rows.count)) {
        size_t missing = row->node + 1 - sums->latest_rows.count;
        vector_extend(&sums->latest_rows, missing);
    }
    uint32_t *latest = &sums->latest_rows.items[row->node];
    if (!*latest || !have_one_key(&sums->rows.items[*latest - 1], row))
        *latest = intern_row(sums, row) + 1;
    struct cost_row *sum = &sums->rows.items[*latest - 1];
    sum->value = cost_add(sum->value, row->value);
    sum->samples += row->samples;
}

void cost_rows_write(struct cost_rows *sums, struct buffer *block)
{
    vector_keep_if(row, &sums->rows, row->value || row->samples);
    vector_sort(&sums->rows, compare_keys);
    column_of(block, "slot", AS_DIFFERENCES, row, &sums->rows, row->slot);
    column_of(block, "metric", AS_VALUES, row, &sums->rows, row->metric);
    column_of(block, "thread", AS_DIFFERENCES, row, &sums->rows, row->thread);
    column_of(block, "node", AS_DIFFERENCES, row, &sums->rows, row->node);
    column_of(block, "value", AS_VALUES, row, &sums->rows, row->value);
    column_of(block, "samples", AS_VALUES, row, &sums->rows, row->samples);
}

void cost_rows_deinit(struct cost_rows *sums)
{
    vector_deinit(&sums->rows);
    vector_deinit(&sums->latest_rows);
    hash_index_deinit(&sums->index);
}
