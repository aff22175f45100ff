/* Finds the function that the user means by a name, or a part of one. */
#pragma once
#include "analysis/flat_profile.h"
#include "base/error.h"

/* Looks among the rows of `flat`, which is by function, that are present. Takes the first of these that anything
 * matches: the whole name, as shown or as linked; the name without its scope, template arguments and parameters; any
 * part of it; the name as a table shortens it. "NAME@PLACE" also requires the module or source file PLACE. Several
 * matches are an error that lists them, and "NAME#2" is the second costliest of them. */
struct error *find_function(const struct profile *profile, const struct flat_profile *flat, const char *name,
                            uint32_t *function);
