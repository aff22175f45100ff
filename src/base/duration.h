#pragma once
#include "base/macros.h"

/* Reads "1.5", "200ms", "3 min". A number with no unit is multiplied by `plain_scale`: NS_PER_SECOND for seconds. */
bool duration_parse(const char *text, uint64_t plain_scale, uint64_t *ns);
