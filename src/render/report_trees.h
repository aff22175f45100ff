/* Fills an empty table with a call tree, a row for each node in preorder, with its depth from 0. Without
 * `max_rows`, the table may be a streamed one. */
#pragma once
#include "render/report_columns.h"

struct tree_options {
    double min_share;   /* Nodes with a smaller total are left out. */
    uint64_t max_depth; /* How many levels; 0 for all. */
    uint64_t max_rows;  /* Keeps about this many of the costliest nodes; 0 for all. */
    bool compact;       /* For people: an unbroken recursion shows one round. */
};

/* From the roots to the leaves. */
void report_tree_fill(struct table *table, struct call_tree *tree, const struct tree_options *options);
/* From each function where cost was spent, outwards through its callers. */
void report_tree_fill_callers(struct table *table, const struct call_tree *tree, const struct tree_options *options);
