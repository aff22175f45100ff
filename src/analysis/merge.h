/* Adds profiles up, one at a time, so that only the result and one input are ever in memory. */
#pragma once
#include "base/error.h"
#include "profile/profile.h"

/* What a later input may teach too late for the earlier ones, whose events have already gone to the listener. */
struct merge_lessons {
    VECTOR(uint8_t) decimals;       /* For each metric of the result. */
    bool needs_totals, needs_edges; /* Some input states them, so the result must for all. */
};

struct merge {
    /* Samples and spans go to its listener and are not kept, nor are the costs that they add up to. */
    struct profile result;
    /* Set when the result is wrong for lack of a lesson. Add the remaining inputs, restart, and add all again. */
    bool must_repeat;

    struct merge_lessons lessons;
    size_t input_count;
    bool any_lacks_first_metric, any_lacks_calls, has_events;
    struct string_table module_keys, segment_keys; /* A key's id, less one, is its row. */
    struct hash_index locations;
    struct id_map properties; /* By name. */
};

struct merge_input {
    struct profile *profile; /* Named, and loaded with its events. It may gain totals and edges. */
    const char *label;
    int only_metric; /* Or -1 for all. */
};

void merge_init(struct merge *merge);
/* Empties the result, and keeps the lessons. */
void merge_restart(struct merge *merge);
/* Fails only if the result would have too many metrics. */
struct error *merge_add(struct merge *merge, const struct merge_input *input);
/* Adds what can be said only of all the inputs together. */
void merge_finish(struct merge *merge);
void merge_deinit(struct merge *merge);
