/* Text for terminals: names that cannot control them, widths, colour and amounts. */
#pragma once
#include "base/buffer.h"
#include "profile/profile.h"

#include <stdio.h>

enum text_style { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_RED, STYLE_YELLOW, STYLE_GREEN, STYLE_CYAN };

struct terminal {
    FILE *out;
    unsigned width; /* In columns; 0 when lines may be any length. */
    bool colour;
};

/* Takes the width from the terminal or COLUMNS, and honours NO_COLOR. */
struct terminal terminal_of(FILE *out);
/* Prints with control characters and invalid UTF-8 escaped, so any text may be passed. */
void terminal_print(const struct terminal *terminal, enum text_style style, const char *format, ...) PRINTF_LIKE(3, 4);
/* Likewise, plainly and with a newline. */
#define text_print_line(stream, ...) \
    (terminal_print(&(struct terminal){.out = (stream)}, STYLE_PLAIN, __VA_ARGS__), (void)fputc('\n', stream))
/* Prints a paragraph and a newline, breaking at spaces; later lines are indented as far as `prefix` reaches. */
void terminal_print_wrapped(const struct terminal *terminal, enum text_style style, const char *prefix,
                            const char *text);

/* Decodes the character at the start of non-empty `text` and returns its size; 0 when it is not valid UTF-8. */
size_t utf8_decode(struct bytes text, uint32_t *code_point);
/* Appends with control characters and invalid UTF-8 as \xNN. */
void text_append_safe(struct buffer *out, const char *text);
/* The same as a string: `text` itself if it is safe, and otherwise what `storage` then holds. */
const char *text_made_safe(const char *text, struct buffer *storage);
/* The columns that safe text takes. */
size_t text_width(const char *text);
/* Appends at most `width` columns of safe text; if it is too long, an ellipsis follows the first `head_width`. */
void text_append_cut(struct buffer *out, const char *safe, size_t width, size_t head_width);
/* Appends safe text of at most `width` columns. A C++ or Rust name loses its least telling parts first. */
void text_append_symbol(struct buffer *out, const char *name, size_t width);
/* Likewise, but keeps the end. */
void text_append_path(struct buffer *out, const char *path, size_t width);

struct unit {
    const char *name; /* "ns", "bytes", "count", ... */
    unsigned decimals;
};

static inline struct unit unit_of_metric(const struct profile *profile, uint16_t metric)
{
    const struct metric *row = &profile->metrics.items[metric];
    return (struct unit){profile_text(profile, row->unit), row->decimals};
}

struct short_text {
    char text[48];
};

/* For people: "1.25 s", "3.40 MB", "1,234,567". */
struct short_text format_amount(int64_t value, struct unit unit);
struct short_text format_address(uint64_t address);
struct short_text format_count(uint64_t count);
struct short_text format_share(double share); /* Never rounds to 0% or 100% what is not. */
/* For scripts: value / 10^decimals, exactly. */
struct short_text format_fixed(int64_t value, unsigned decimals);
