#include "base/pattern.h"

#include <string.h>

struct error *pattern_init(struct pattern *pattern, const char *option, const char *text)
{
    pattern->text = text;
    int code = regcomp(&pattern->regex, text, REG_EXTENDED);
    if (code == 0)
        return NULL;
    char reason[128];
    regerror(code, &pattern->regex, reason, sizeof reason);
    return error_usage("%s '%s' is not a regular expression: %s; put \\ before brackets meant as text", option, text,
                       reason);
}

bool pattern_matches(const struct pattern *pattern, const char *text)
{
    return strcmp(pattern->text, text) == 0 || regexec(&pattern->regex, text, 0, NULL, 0) == 0;
}

bool pattern_matches_start(const struct pattern *pattern, const char *text)
{
    regmatch_t match;
    return strcmp(pattern->text, text) == 0 || (regexec(&pattern->regex, text, 1, &match, 0) == 0 && match.rm_so == 0);
}

void pattern_deinit(struct pattern *pattern)
{
    regfree(&pattern->regex);
}
