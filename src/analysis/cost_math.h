/* More arithmetic that, like cost_add, is defined for whatever values a hostile file holds. */
#pragma once
#include "profile/profile.h"

static inline int64_t cost_subtract(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a - (uint64_t)b);
}

static inline uint64_t cost_distance(int64_t a, int64_t b)
{
    return a > b ? (uint64_t)a - (uint64_t)b : (uint64_t)b - (uint64_t)a;
}

static inline double cost_share(int64_t part, int64_t whole)
{
    return whole ? (double)part / (double)whole : 0;
}

/* The same amount with `more` decimals. */
static inline int64_t cost_add_decimals(int64_t value, unsigned more)
{
    while (more--)
        value = (int64_t)((uint64_t)value * 10);
    return value;
}
