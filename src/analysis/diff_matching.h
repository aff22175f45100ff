/* Pairs the things of two profiles by name: strictly at first, and then what is left by ever looser keys. */
#pragma once
#include "analysis/diff.h"

/* One thing in one profile. Things of one profile with the same key add up. */
struct diff_entry {
    enum diff_side side;
    uint32_t source;       /* The caller's id for it. */
    const char *key;       /* Its name, or what stands in for a name that is made up. */
    const char *loose_key; /* Without what differs between builds: a clone's suffix, a library's version. */
    bool may_be_renamed;   /* It pairs with any other such, if each is the only one left on its side. */
    struct diff_row row;   /* With only its own side filled. */
    uint32_t matched_row;  /* The result: its place in the diff's rows. */
};

typedef VECTOR(struct diff_entry) diff_entry_vector;

/* Fills the diff's rows. */
void diff_match(struct diff *diff, diff_entry_vector *entries);
void diff_figures_add(struct diff_figures *sum, const struct diff_figures *part);
