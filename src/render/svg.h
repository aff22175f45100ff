/* A flame graph as one picture with no script, so that it shows wherever an image does. */
#pragma once
#include "profile/profile.h"

#include <stdio.h>

/* The profile must be named. */
void svg_write_flame_graph(struct profile *profile, uint16_t metric, FILE *out);
