/* The lines of a text file, however it was saved: with any line ends, a byte-order mark, or as UTF-16. Also counts
 * the lines that a reader could not use, so that they are reported once. Lines stay valid until deinit. */
#pragma once
#include "base/words.h"
#include "formats/format.h"

struct text_lines {
    struct cursor cursor;
    const struct input *input; /* Null unless the text is its bytes. */
    uint8_t *converted;        /* The text, if it had to be turned into UTF-8. */
    uint8_t line_end;
    const uint8_t *line_start; /* Of the line last returned, with its indent. */
    uint64_t number;           /* Of the line last returned, from 1. */
    uint64_t unreadable, first_unreadable;
    size_t next_progress;
};

void text_lines_init(struct text_lines *lines, struct bytes input);
/* The same, and gives back the memory of what has been read. */
void text_lines_init_input(struct text_lines *lines, const struct input *input);
void text_lines_deinit(struct text_lines *lines);
#define AUTO_TEXT_LINES CLEANUP(text_lines_deinit)

/* False when the start of the input holds a NUL, as binary files do. */
bool text_lines_are_text(const struct text_lines *lines);
/* Starts again at the first line, and forgets the unreadable ones. */
void text_lines_rewind(struct text_lines *lines);

/* The next line that is not blank, without the white space around it. */
bool text_lines_next_or_comment(struct text_lines *lines, struct bytes *line);
/* Likewise, and passes over comments. */
bool text_lines_next(struct text_lines *lines, struct bytes *line);

/* `line`, which was just returned, with the white space before it. */
static inline struct bytes text_lines_indented(const struct text_lines *lines, struct bytes line)
{
    return (struct bytes){lines->line_start, (size_t)(line.data + line.size - lines->line_start)};
}

/* The first byte of that white space; 0 if there is none. */
static inline uint8_t text_lines_indent(const struct text_lines *lines, struct bytes line)
{
    return line.data == lines->line_start ? 0 : *lines->line_start;
}

/* The first byte of the next line; 0 at the end. */
static inline uint8_t text_lines_next_byte(const struct text_lines *lines)
{
    struct cursor rest = lines->cursor;
    return cursor_u8(&rest);
}

/* Counts the line last returned as unreadable. */
void text_lines_reject(struct text_lines *lines);
/* Adds a note if any line was unreadable. `expected` completes "which should be ...". */
void text_lines_report(const struct text_lines *lines, struct profile *profile, const char *expected);

static inline bool line_is_comment(struct bytes line)
{
    return bytes_start_with(line, "#") || bytes_start_with(line, "// ");
}
