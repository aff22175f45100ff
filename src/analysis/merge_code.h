/* The part of merging that unites code: modules, functions, locations and stacks. */
#pragma once
#include "analysis/merge.h"

/* For each row of an input's table, its row in the result. */
struct merge_ids {
    struct merge *merge;
    const struct profile *input;
    uint32_t *strings; /* Filled as they are needed. */
    uint32_t *modules, *functions, *locations, *stacks;
};

void merge_ids_init(struct merge_ids *ids, struct merge *merge, const struct profile *input);
void merge_ids_deinit(struct merge_ids *ids);
uint32_t merge_string(struct merge_ids *ids, uint32_t string);
