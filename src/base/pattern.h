/* A pattern that the user typed to pick functions: a POSIX extended regular expression. Text equal to the pattern
 * also matches, so a name such as `f(int*)` can be pasted as it is. */
#pragma once
#include "base/error.h"

#include <regex.h>

struct pattern {
    const char *text; /* Borrowed. */
    regex_t regex;
};

/* `option` is for the message: "--focus". After an error there is nothing to release. */
struct error *pattern_init(struct pattern *pattern, const char *option, const char *text);
/* Also tries a C++ name without its return type, parameters and template arguments, so that ^ns::f$ finds it. */
bool pattern_matches_name(const struct pattern *pattern, const char *name);
bool pattern_matches_start(const struct pattern *pattern, const char *text);
void pattern_deinit(struct pattern *pattern);
