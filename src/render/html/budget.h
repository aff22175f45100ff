/* Finds the size below which items must be left out for the rest to fit a budget, in one pass and with no sorting.
 * Zero-initialise it. */
#pragma once
#include "base/macros.h"

#include <string.h>

/* The top bits of a float order sizes to within an eighth. */
enum { BUDGET_DROPPED_BITS = 20, BUDGET_BINS = 1 << (31 - BUDGET_DROPPED_BITS) };

struct budget {
    uint64_t weights[BUDGET_BINS];
};

/* `size` is not negative. */
static inline void budget_add(struct budget *budget, float size, uint64_t weight)
{
    uint32_t bits;
    memcpy(&bits, &size, sizeof bits);
    budget->weights[bits >> BUDGET_DROPPED_BITS] += weight;
}

/* The items of at least this size weigh no more than `limit`. It is 0 if all fit. */
static inline float budget_threshold(const struct budget *budget, uint64_t limit)
{
    uint32_t bin = BUDGET_BINS;
    for (uint64_t sum = 0; bin > 0 && (sum += budget->weights[bin - 1]) <= limit;)
        bin--;
    uint32_t bits = bin << BUDGET_DROPPED_BITS;
    float size;
    memcpy(&size, &bits, sizeof size);
    return size;
}
