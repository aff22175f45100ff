#include "base/function_name.h"

#include <ctype.h>
#include <string.h>

/* Where the brackets that close just before `end` open; `end` if none do. */
static size_t start_of_brackets(const char *name, size_t end, const char brackets[2])
{
    size_t depth = 0;
    for (size_t at = end; at > 0 && name[end - 1] == brackets[1]; at--) {
        depth += name[at - 1] == brackets[1];
        if (name[at - 1] == brackets[0] && --depth == 0)
            return at - 1;
    }
    return end;
}

static bool starts_operator(const char *name, size_t at)
{
    return name[at] == 'o' && strncmp(name + at, "operator", 8) == 0 && (at == 0 || strchr(": ", name[at - 1])) &&
           !isalnum((unsigned char)name[at + 8]) && name[at + 8] != '_';
}

/* The space in `f() const::{lambda()#1}` ends no type. */
static bool qualifies_scope(const char *rest)
{
    return strncmp(rest + strspn(rest, " &"), "::", 2) == 0 || strncmp(rest, " const::", 8) == 0;
}

struct function_name_parts function_name_split(const char *name)
{
    size_t length = strlen(name), end = length;
    while (end && (islower((unsigned char)name[end - 1]) || strchr(" &", name[end - 1])))
        end--;
    size_t parameters = start_of_brackets(name, end, "()");
    if (parameters == end || parameters == 0 || name[parameters - 1] == ' ')
        return (struct function_name_parts){0, length, length};

    struct function_name_parts parts = {0, start_of_brackets(name, parameters, "<>"), parameters};
    for (size_t at = 0, depth = 0; at < parts.arguments; at++) {
        if (depth == 0 && starts_operator(name, at)) {
            if (parts.arguments == at + 8) /* The brackets are its own: operator<=> */
                parts.arguments = parameters;
            break;
        }
        if (depth == 0 && name[at] == ' ' && !qualifies_scope(name + at))
            parts.scope = at + 1;
        depth += strchr("<({[", name[at]) != nullptr;
        depth -= depth && strchr(">)}]", name[at]);
    }
    return parts;
}
