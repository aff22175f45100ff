/* The report as one HTML file that loads nothing: the code of web/, and the profile summed up and packed. */
#pragma once
#include "analysis/annotation.h"
#include "analysis/diff.h"

#include <stdio.h>

/* The profile is named, and was loaded with `keep_events` and `keep_code`. The page opens on `metric`. */
void html_write(struct profile *profile, uint16_t metric, const struct annotator_options *options, FILE *out);
/* The diff is computed, and grouped by function. */
void html_write_diff(const struct diff *diff, FILE *out);
