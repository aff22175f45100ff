#include "base/pattern.h"

#include "base/function_name.h"
#include "base/memory.h"

#include <string.h>

struct error *pattern_init(struct pattern *pattern, const char *option, const char *text)
{
    pattern->text = text;
    int code = regcomp(&pattern->regex, text, REG_EXTENDED);
    if (code == 0)
        return nullptr;
    char reason[128];
    regerror(code, &pattern->regex, reason, sizeof reason);
    return error_usage("%s '%s' is not a regular expression: %s; put \\ before brackets meant as text", option, text,
                       reason);
}

static bool pattern_matches(const struct pattern *pattern, const char *text)
{
    return strcmp(pattern->text, text) == 0 || regexec(&pattern->regex, text, 0, nullptr, 0) == 0;
}

bool pattern_matches_name(const struct pattern *pattern, const char *name)
{
    if (pattern_matches(pattern, name))
        return true;
    if (!strpbrk(pattern->text, "^$") || !strchr(name, '('))
        return false;
    struct function_name_parts parts = function_name_split(name);
    AUTO_FREE char *copy = memory_require(strdup(name));
    const size_t ends[] = {strlen(name), parts.parameters, parts.arguments};
    for (size_t i = 0; i < ARRAY_COUNT(ends); i++) {
        copy[ends[i]] = 0;
        if (pattern_matches(pattern, copy + parts.scope))
            return true;
    }
    return false;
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
