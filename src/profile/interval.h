/* Cuts an endless sampled run into whole profiles, so that the run's own profile need not grow. */
#pragma once
#include "profile/profile.h"

/* Fills the empty `interval` with the samples and marks of `live`, which is named and keeps its events, and with only
 * the threads and code that these need. Its times count from `start_time`. */
void profile_copy_interval(struct profile *interval, const struct profile *live, uint64_t start_time,
                           uint64_t end_time);

/* Drops every sample, cost, mark, figure and stack, and the counts of losses. Each of `held`, a stack that the caller
 * still needs or NO_ID, is given its new id. Locations stay, so that nothing is named twice. */
void profile_drop_interval(struct profile *live, uint32_t *held, size_t held_count);
