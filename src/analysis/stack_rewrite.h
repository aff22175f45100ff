/* Changes to the shape of a profile's stacks, for analysis/selection.c. Cost is conserved. */
#pragma once
#include "profile/profile.h"

/* Takes out the frames of each function that is `hidden`, and with `inlined_too` every inlined frame. Their cost
 * goes to the caller, or to a function called `placeholder` where there is none. */
void stacks_hide_frames(struct profile *profile, const bool *hidden, bool inlined_too, const char *placeholder);

/* Replaces each run of frames from the `lumped` modules by the one location `lump`. */
void stacks_lump_modules(struct profile *profile, const bool *lumped, uint32_t lump);

/* Cuts each stack back wherever it enters a function that is already on it. Spans keep their stacks. */
void stacks_fold_recursion(struct profile *profile);
