/* Works out from a profile's stacks the totals and edges that other profiles state, so that the two can be added. */
#pragma once
#include "profile/profile.h"

/* Each does nothing if the profile has such rows already. */
void profile_state_totals(struct profile *profile);
void profile_state_edges(struct profile *profile);
