/* One metric of a profile summed by key, and the edges between keys. Recursion counts once in every total. Where the
 * profile states totals and edges, these give them. */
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
    struct flat_row *rows; /* One for each key. */
    size_t count;
    bool has_totals, has_calls, has_call_extremes;
    struct frame_keys keys;
    uint16_t metric;
    int64_t total;
    uint64_t samples;
};

/* The profile must be named. */
void flat_profile_init(struct flat_profile *flat, const struct profile *profile, uint16_t metric,
                       enum grouping grouping);
void flat_profile_deinit(struct flat_profile *flat);

struct flat_edge {
    uint32_t caller, callee; /* Keys. */
    int64_t total;
    uint64_t calls; /* If the profile counts them. */
};

typedef VECTOR(struct flat_edge) flat_edge_vector;

/* Fills an empty vector with each distinct edge into or out of `key`, or with NO_ID all, the costliest first. By
 * function or module. */
void flat_edges_collect(const struct flat_profile *flat, uint32_t key, flat_edge_vector *edges);
