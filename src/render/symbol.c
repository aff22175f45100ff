/* The part of text.h that shortens a function's name by its structure. */
#include "render/text.h"

#include "base/function_name.h"

#include <ctype.h>

enum { DEEPEST_KEPT_ARGUMENTS = 3 };

static void replace_all(struct buffer *name, const char *noise, const char *replacement)
{
    for (char *found = buffer_string(name); (found = strstr(found, noise));) {
        const char *rest = found + strlen(noise);
        name->count -= strlen(noise) - strlen(replacement);
        found = mempcpy(found, replacement, strlen(replacement));
        memmove(found, rest, strlen(rest) + 1);
    }
}

/* The size of the token at `text + at` if its brackets do not nest, as in `operator<<` and `->`; otherwise 0. */
static size_t unnested_token_size(const char *text, size_t at)
{
    if (strncmp(text + at, "->", 2) == 0)
        return 2;
    if (strncmp(text + at, "operator", 8) != 0 || (at && (isalnum((unsigned char)text[at - 1]) || text[at - 1] == '_')))
        return 0;
    return 8 + (strncmp(text + at + 8, "()", 2) == 0 ? 2 : strspn(text + at + 8, "<>=-"));
}

/* Replaces what lies deeper than `kept_depth` in the given brackets by an ellipsis. */
static void collapse(struct buffer *name, const char brackets[2], size_t kept_depth)
{
    const char *text = buffer_string(name);
    struct buffer out = {0};
    /* Rust's `<Type as Trait>::method` keeps its type. */
    size_t depth = 0, limit = kept_depth + (text[0] == brackets[0]);
    for (size_t at = 0; text[at];) {
        /* All up to the next bracket, arrow or `operator` goes in one piece. */
        size_t size = strcspn(text + at, (const char[]){brackets[0], brackets[1], '-', 'o', 0});
        size = size ? size : unnested_token_size(text, at);
        bool opens = !size && text[at] == brackets[0], closes = !size && text[at] == brackets[1] && depth;
        depth -= closes;
        if (depth <= limit)
            buffer_append(&out, text + at, MAX(size, 1));
        if (opens && depth++ == limit && text[at + 1] != brackets[1])
            buffer_append_string(&out, "…");
        if (closes && depth == 0)
            limit = kept_depth;
        at += MAX(size, 1);
    }
    vector_deinit(name);
    *name = out;
}

/* Where the first "::" outside all brackets ends; 0 if there is none. */
static size_t end_of_first_scope(const char *text)
{
    size_t depth = 0;
    for (size_t at = 0; text[at] && !(depth == 0 && strncmp(text + at, "operator", 8) == 0); at++) {
        if (depth == 0 && strncmp(text + at, "::", 2) == 0)
            return at + 2;
        depth += strchr("<({[", text[at]) != NULL;
        depth -= depth && strchr(">)}]", text[at]);
    }
    return 0;
}

static bool fits(struct buffer *name, size_t width)
{
    return name->count <= width || text_width(buffer_string(name)) <= width;
}

static void drop_return_type(struct buffer *name)
{
    char *text = buffer_string(name);
    size_t size = function_name_split(text).scope;
    name->count -= size;
    memmove(text, text + size, name->count + 1);
}

static void shorten_brackets(struct buffer *name, size_t width)
{
    replace_all(name, "(anonymous namespace)::", "");
    replace_all(name, "[abi:cxx11]", "");
    replace_all(name, "__cxx11::", "");
    replace_all(name, "std::__1::", "std::");
    replace_all(name, "basic_string<char, std::char_traits<char>, std::allocator<char> >", "string");
    if (!fits(name, width))
        drop_return_type(name);
    for (size_t depth = DEEPEST_KEPT_ARGUMENTS; depth > 0 && !fits(name, width); depth--)
        collapse(name, "<>", depth);
    if (!fits(name, width))
        collapse(name, "()", 0);
    if (!fits(name, width))
        collapse(name, "<>", 0);
}

void text_append_symbol(struct buffer *out, const char *name, size_t width)
{
    AUTO_VECTOR struct buffer safe = {0};
    text_append_safe(&safe, name);
    if (!fits(&safe, width))
        shorten_brackets(&safe, width);
    const char *text = buffer_string(&safe);
    /* Next go the scopes, from the outside in. */
    const char *unscoped = text;
    for (size_t end; text_width(unscoped) + (unscoped != text ? 3 : 0) > width && (end = end_of_first_scope(unscoped));)
        unscoped += end;
    if (unscoped != text && text_width(unscoped) + 3 <= width)
        buffer_append_string(out, "…::");
    text_append_cut(out, unscoped, width, width * 2 / 3);
}
