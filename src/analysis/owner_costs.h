/* Cost summed by where it was spent, rather than by frame. */
#pragma once
#include "analysis/flat_profile.h"

/* A row for each thread, process or segment; segments have one more, last, for cost outside them all. A row is
 * present if it has cost, calls or figures. */
void owner_costs_init(struct flat_profile *flat, const struct profile *profile, uint16_t metric,
                      enum figure_owner kind);
