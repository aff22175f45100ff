/* Shortens a function's name by its structure. */
#pragma once
#include "base/buffer.h"

#define NAME_ELLIPSIS "…"

/* Leaves out what no reader needs, such as "[abi:cxx11]". */
void name_drop_noise(struct buffer *name);
/* Leaves out noise, the return type and what is in brackets, the innermost first, until the name has at most `width`
 * characters. Its scopes stay, so it may still be longer. */
void name_shorten(struct buffer *name, size_t width);
