/* A call tree summed by key, and the edges between keys. Recursion counts once in every total. Where the profile
 * states totals and edges, these give them. */
#pragma once
#include "analysis/call_tree.h"

struct flat_row {
    int64_t self, total;
    int64_t sum_of_calls; /* Like `total`, but a recursive call counts again: what a mean for each call needs. */
    uint64_t samples;     /* Behind `self`. */
    struct node_calls calls;
    bool present;      /* It has cost or calls. */
    bool only_inlined; /* It never has a frame of its own, so its calls cannot be counted. */
};

struct flat_profile {
    struct flat_row *rows; /* One for each key of the tree. */
    size_t count;
    bool has_totals, has_calls, has_call_extremes;
};

void flat_profile_init(struct flat_profile *flat, struct call_tree *tree);
void flat_profile_deinit(struct flat_profile *flat);

struct flat_edge {
    uint32_t caller, callee; /* Keys of the tree. */
    int64_t total;
    uint64_t calls; /* If the profile counts them. */
};

typedef VECTOR(struct flat_edge) flat_edge_vector;

/* Appends each distinct edge, the costliest first. */
void flat_edges_collect(struct call_tree *tree, flat_edge_vector *edges);
