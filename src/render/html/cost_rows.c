#include "render/html/cost_rows.h"

#include "profile/profile.h"
#include "render/html/payload.h"

static int compare_keys(const void *a, const void *b)
{
    const struct cost_row *left = a, *right = b;
    int order = left->slot != right->slot ? COMPARE(left->slot, right->slot) : COMPARE(left->metric, right->metric);
    return order ? order : COMPARE(id_pair(left->thread, left->node), id_pair(right->thread, right->node));
}

void cost_rows_add(struct cost_rows *sums, struct cost_row row)
{
    struct hash_probe probe =
        hash_probe_start(&sums->index, hash_pair(row.slot << 8 ^ row.metric, id_pair(row.thread, row.node)));
    for (uint32_t id; (id = hash_probe_next(&probe)) != NO_ID;) {
        struct cost_row *known = &sums->rows.items[id];
        if (compare_keys(known, &row) == 0) {
            known->value = cost_add(known->value, row.value);
            known->samples += row.samples;
            return;
        }
    }
    hash_probe_insert(&probe, (uint32_t)sums->rows.count);
    vector_push(&sums->rows, row);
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
    hash_index_deinit(&sums->index);
}
