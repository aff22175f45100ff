/* Cost summed by slot of time, metric, thread and node, in the page's ids. Zero-initialise it. */
#pragma once
#include "base/buffer.h"
#include "base/hash.h"

struct cost_row {
    uint64_t slot;
    uint32_t metric, thread, node;
    int64_t value;
    uint64_t samples;
};

struct cost_rows {
    VECTOR(struct cost_row) rows;
    struct hash_index index;
    id_vector latest_rows; /* By node, plus one. Most cost goes where the last for its node did. */
};

void cost_rows_add(struct cost_rows *sums, const struct cost_row *row);
/* Appends a column for each field. No row can be added afterwards. */
void cost_rows_write(struct cost_rows *sums, struct buffer *block);
void cost_rows_deinit(struct cost_rows *sums);
