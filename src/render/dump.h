/* A profile's rows as lines of text. It must have been read with `keep_events`. */
#pragma once
#include "profile/profile.h"

#include <stdio.h>

/* Each line is a kind of row, then its fields as key=value. */
void dump_profile(const struct profile *profile, FILE *out);
/* Each thread's calls in order, nested, with their start and duration. Sorts the spans. */
void dump_calls(struct profile *profile, FILE *out);
