/* Everything about a profile but its costs: what was measured, where, and how far to trust it. */
#pragma once
#include "render/table.h"

/* The verdict is for `metric`. CSV has only the metrics. */
void info_write(const struct profile *profile, uint16_t metric, enum table_format format, FILE *out);
