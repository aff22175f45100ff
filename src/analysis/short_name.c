#include "analysis/short_name.h"

#include "base/function_name.h"

#include <ctype.h>

enum { DEEPEST_KEPT_ARGUMENTS = 3 };

/* The replacement is no longer than the noise. */
static void replace_all(struct buffer *name, const char *noise, const char *replacement)
{
    char *text = buffer_string(name), *kept_end = text;
    const char *rest = text, *end = text + name->count;
    for (const char *found; (found = memmem(rest, (size_t)(end - rest), noise, strlen(noise)));) {
        memmove(kept_end, rest, (size_t)(found - rest));
        kept_end = mempcpy(kept_end + (found - rest), replacement, strlen(replacement));
        rest = found + strlen(noise);
    }
    memmove(kept_end, rest, (size_t)(end - rest));
    name->count -= (size_t)(rest - kept_end);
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
    struct buffer out = {};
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
            buffer_append_string(&out, NAME_ELLIPSIS);
        if (closes && depth == 0)
            limit = kept_depth;
        at += MAX(size, 1);
    }
    vector_deinit(name);
    *name = out;
}

static bool fits(struct buffer *name, size_t width)
{
    size_t characters = 0;
    for (size_t i = 0; i < name->count && characters <= width; i++)
        characters += (name->items[i] & 0xc0) != 0x80;
    return characters <= width;
}

static void drop_return_type(struct buffer *name)
{
    char *text = buffer_string(name);
    size_t size = function_name_split(text).scope;
    name->count -= size;
    memmove(text, text + size, name->count + 1);
}

void name_drop_noise(struct buffer *name)
{
    replace_all(name, "(anonymous namespace)::", "");
    replace_all(name, "[abi:cxx11]", "");
    replace_all(name, "__cxx11::", "");
    replace_all(name, "std::__1::", "std::");
    replace_all(name, "basic_string<char, std::char_traits<char>, std::allocator<char> >", "string");
}

void name_shorten(struct buffer *name, size_t width)
{
    if (!fits(name, width))
        name_drop_noise(name);
    if (!fits(name, width))
        drop_return_type(name);
    for (size_t depth = DEEPEST_KEPT_ARGUMENTS; depth > 0 && !fits(name, width); depth--)
        collapse(name, "<>", depth);
    if (!fits(name, width))
        collapse(name, "()", 0);
    if (!fits(name, width))
        collapse(name, "<>", 0);
}
