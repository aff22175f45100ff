#include "formats/text_lines.h"

#include "base/progress.h"

#include <iconv.h>
#include <inttypes.h>

enum { BINARY_PROBE_SIZE = 512 };
constexpr size_t PROGRESS_STEP = 4 << 20;

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Converts as far as the text is valid. What follows becomes a line that no reader can use, and so is reported. */
static struct bytes convert_utf16(struct text_lines *lines, struct bytes input)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return input;
    size_t capacity = input.size * 2, room = capacity;
    lines->converted = memory_resize(nullptr, capacity, 1);
    char *in = (char *)input.data, *out = (char *)lines->converted;
    if (iconv(converter, &in, &input.size, &out, &room) == (size_t)-1)
        lines->converted[capacity - room--] = '?';
    iconv_close(converter);
    return (struct bytes){lines->converted, capacity - room};
}

void text_lines_init(struct text_lines *lines, struct bytes input)
{
    *lines = (struct text_lines){};
    if (bytes_start_with(input, "\xff\xfe") || bytes_start_with(input, "\xfe\xff"))
        input = convert_utf16(lines, input);
    lines->cursor.input = input;
    lines->line_end = text_lines_are_text(lines) && !bytes_contain(input, "\n") ? '\r' : '\n';
    text_lines_rewind(lines);
}

void text_lines_init_input(struct text_lines *lines, const struct input *input)
{
    text_lines_init(lines, input->bytes);
    lines->input = lines->converted ? nullptr : input;
}

void text_lines_deinit(struct text_lines *lines)
{
    free(lines->converted);
    *lines = (struct text_lines){};
}

bool text_lines_are_text(const struct text_lines *lines)
{
    struct bytes start = bytes_slice(lines->cursor.input, 0, BINARY_PROBE_SIZE);
    return bytes_until_nul(start).size == start.size;
}

void text_lines_rewind(struct text_lines *lines)
{
    cursor_seek(&lines->cursor, 0);
    lines->number = lines->unreadable = 0;
    lines->next_progress = PROGRESS_STEP;
}

bool text_lines_next_or_comment(struct text_lines *lines, struct bytes *line)
{
    struct cursor *cursor = &lines->cursor;
    if (UNLIKELY(cursor->offset >= lines->next_progress)) {
        progress_report("Reading", cursor->offset, cursor->input.size);
        if (lines->input && lines->next_progress > PROGRESS_STEP) /* The latest lines may still be in use. */
            input_release_pages(lines->input,
                                bytes_slice(cursor->input, lines->next_progress - 2 * PROGRESS_STEP, PROGRESS_STEP));
        lines->next_progress += PROGRESS_STEP;
    }
    while (cursor_remaining(cursor)) {
        struct bytes rest = bytes_slice(cursor->input, cursor->offset, SIZE_MAX);
        struct bytes text = bytes_take_until(&rest, lines->line_end);
        cursor_seek(cursor, cursor->input.size - rest.size);
        lines->number++;
        if (UNLIKELY(bytes_start_with(text, BYTE_ORDER_MARK))) /* On any line, since files get joined. */
            text = bytes_slice(text, strlen(BYTE_ORDER_MARK), SIZE_MAX);
        lines->line_start = text.data;
        *line = bytes_trim(text);
        if (line->size)
            return true;
    }
    return false;
}

bool text_lines_next(struct text_lines *lines, struct bytes *line)
{
    while (text_lines_next_or_comment(lines, line))
        if (!line_is_comment(*line))
            return true;
    return false;
}

void text_lines_reject(struct text_lines *lines)
{
    if (lines->unreadable++ == 0)
        lines->first_unreadable = lines->number;
}

void text_lines_report(const struct text_lines *lines, struct profile *profile, const char *expected)
{
    if (lines->unreadable == 1)
        profile_add_note(profile, true,
                         "1 line could not be read and was skipped: line %" PRIu64 ", which should be %s.",
                         lines->first_unreadable, expected);
    else if (lines->unreadable)
        profile_add_note(profile, true,
                         "%" PRIu64 " lines could not be read and were skipped. The first is line %" PRIu64
                         ", which should be %s.",
                         lines->unreadable, lines->first_unreadable, expected);
}
