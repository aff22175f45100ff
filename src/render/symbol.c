/* The part of text.h that fits a function's name into a column. */
#include "render/text.h"

#include "analysis/short_name.h"

/* Where the first "::" outside all brackets ends; 0 if there is none. */
static size_t end_of_first_scope(const char *text)
{
    size_t depth = 0;
    for (size_t at = 0; text[at] && !(depth == 0 && strncmp(text + at, "operator", 8) == 0); at++) {
        if (depth == 0 && strncmp(text + at, "::", 2) == 0)
            return at + 2;
        depth += strchr("<({[", text[at]) != nullptr;
        depth -= depth && strchr(">)}]", text[at]);
    }
    return 0;
}

void text_append_symbol(struct buffer *out, const char *name, size_t width)
{
    AUTO_VECTOR struct buffer safe = {};
    text_append_safe(&safe, name);
    name_shorten(&safe, width);
    const char *text = buffer_string(&safe);
    /* Next go the scopes, from the outside in. No character takes more than four bytes. */
    const char *unscoped = text, *end = text + safe.count;
    for (size_t size; (size = end_of_first_scope(unscoped)); unscoped += size)
        if ((size_t)(end - unscoped) / 4 <= width && text_width(unscoped) + (unscoped != text ? 3 : 0) <= width)
            break;
    if (unscoped != text && text_width(unscoped) + 3 <= width)
        buffer_append_string(out, NAME_ELLIPSIS "::");
    text_append_cut(out, unscoped, width, width * 2 / 3);
}
