/* How far to trust a profile: what share of it is whole and named, and for the rest, why not. */
#pragma once
#include "base/arena.h"
#include "profile/profile.h"

struct shortfall {
    double share;             /* Of the metric's total. */
    const char *cause, *cure; /* Each can follow a colon. The cure may be null. */
    const char *detail;       /* The places where a binary was looked for, or null. */
};

struct quality {
    int64_t total;
    uint64_t samples;
    double complete_stacks, named;       /* Shares of the total; 1 when it is 0. `named` is of innermost frames. */
    VECTOR(struct shortfall) shortfalls; /* The largest first. */
    struct arena arena;
};

void quality_init(struct quality *quality, const struct profile *profile, uint16_t metric);
void quality_deinit(struct quality *quality);
