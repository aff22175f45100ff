/* How --only and --skip pick functions. */
#pragma once
#include "base/pattern.h"

/* Tries the name as linked and demangled, and without the suffix of a clone. */
bool pattern_matches_function(const struct pattern *pattern, const char *linkage_name);
