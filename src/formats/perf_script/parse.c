#include "formats/perf_script/parse.h"

#include "formats/text_lines.h"

enum { MOST_HEADER_WORDS = 24, FRACTION_DIGITS = 9, ADDRESS_WIDTH = 16 };

static bool parse_id(struct bytes word, int32_t *id)
{
    uint64_t value = UINT64_MAX;
    if (!bytes_are(word, "-1") && (!bytes_to_number(word, 10, &value) || value > INT32_MAX))
        return false;
    *id = (int32_t)value;
    return true;
}

static bool parse_ids(struct bytes word, struct script_header *header)
{
    if (!parse_id(bytes_take_until(&word, '/'), &header->pid))
        return false;
    header->tid = header->pid;
    return word.size == 0 || parse_id(word, &header->tid);
}

/* `word` has lost its colon. */
static bool parse_time(struct bytes word, uint64_t *time_ns)
{
    uint64_t seconds, fraction;
    if (!bytes_to_number(bytes_take_until(&word, '.'), 10, &seconds) || word.size > FRACTION_DIGITS ||
        !bytes_to_number(word, 10, &fraction))
        return false;
    for (size_t digits = word.size; digits < FRACTION_DIGITS; digits++)
        fraction *= 10;
    *time_ns = seconds * NS_PER_SECOND + fraction;
    return true;
}

static bool is_cpu(struct bytes word)
{
    return word.size > 2 && word.data[0] == '[' && (byte_is_digit(word.data[1]) || word.data[1] == '-') &&
           bytes_end_with(word, "]");
}

/* A command may hold spaces and numbers, so the fields after it are taken from the right. */
static bool parse_thread(struct bytes text, struct script_header *header)
{
    struct bytes before = text, word = bytes_take_last_word(&before);
    if (word.size <= 3 && word.size && strchr("KUHGg", word.data[0]) && before.size) /* -F misc */
        word = bytes_take_last_word(&before);
    if (is_cpu(word)) {
        text = before;
        word = bytes_take_last_word(&before);
    }
    bool has_ids = parse_ids(word, header);
    if (!has_ids)
        header->pid = header->tid = 0;
    header->command = has_ids ? before : text;
    return has_ids;
}

static void parse_after_time(struct bytes text, struct script_header *header)
{
    struct bytes after = text, word = bytes_take_word(&after);
    /* With no event after it, a number is the period unless it is the address of the frame. */
    if (bytes_to_number(word, 10, &header->period)) {
        struct bytes beyond = after, next = bytes_take_word(&beyond);
        uint64_t address;
        header->has_period = !next.size || bytes_end_with(next, ":") ||
                             (bytes_to_number(next, 16, &address) && beyond.size && beyond.data[0] != '(');
        if (header->has_period) {
            text = after;
            word = bytes_take_word(&after);
        }
    }
    if (word.size > 1 && bytes_end_with(word, ":")) {
        header->event = (struct bytes){word.data, word.size - 1};
        text = after;
    }
    header->rest = text;
}

/* What precedes the event in a header with no time. */
static bool parse_untimed(struct bytes text, struct script_header *header)
{
    struct bytes before = text;
    header->has_period =
        bytes_to_number(bytes_take_last_word(&before), 10, &header->period) && parse_thread(before, header);
    return header->has_period || parse_thread(text, header);
}

bool script_parse_header(struct bytes line, struct script_header *header)
{
    *header = (struct script_header){0};
    struct bytes rest = line, event = {0}, before_event = {0};
    for (size_t i = 0; i < MOST_HEADER_WORDS && rest.size; i++) {
        struct bytes word = bytes_take_word(&rest);
        if (word.data[--word.size] != ':')
            continue;
        struct bytes before = bytes_trim((struct bytes){line.data, (size_t)(word.data - line.data)});
        if (parse_time(word, &header->time_ns)) {
            header->has_time = true;
            parse_thread(before, header);
            parse_after_time(rest, header);
            return true;
        }
        if (!event.size && before.size) {
            event = word;
            before_event = before;
            header->rest = rest;
        }
    }
    header->event = event;
    if (event.size && parse_untimed(before_event, header))
        return true;
    *header = (struct script_header){0};
    return false;
}

bool script_parse_bare_header(struct bytes line, struct script_header *header)
{
    *header = (struct script_header){0};
    return parse_untimed(line, header);
}

/* Both symbols and paths may hold parentheses, but only a module starts with a slash or a bracket. */
static struct bytes take_module(struct bytes *text)
{
    if (!bytes_end_with(*text, ")"))
        return (struct bytes){0};
    size_t start = 0;
    for (size_t at = text->size - 1; at > 0; at--) {
        if (text->data[at - 1] != '(' || (at > 1 && !byte_is_space(text->data[at - 2])))
            continue;
        bool is_path = text->data[at] == '/' || text->data[at] == '[' || text->data[at] == '.';
        if (is_path || !start)
            start = at;
        if (is_path || bytes_end_with(*text, " (inlined)"))
            break;
    }
    if (start == 0)
        return (struct bytes){0};
    struct bytes module = bytes_slice(*text, start, text->size - 1 - start);
    *text = bytes_trim(bytes_slice(*text, 0, start - 1));
    return module;
}

static struct bytes without_offset(struct bytes symbol)
{
    const uint8_t *plus = symbol.size ? memrchr(symbol.data, '+', symbol.size) : NULL;
    if (!plus)
        return symbol;
    struct bytes offset = bytes_slice(symbol, (size_t)(plus - symbol.data), SIZE_MAX);
    uint64_t value;
    if (bytes_take_prefix(&offset, "+0x") && bytes_to_number(offset, 16, &value))
        symbol.size = (size_t)(plus - symbol.data);
    return symbol;
}

bool script_parse_frame(struct bytes line, struct script_frame *frame)
{
    *frame = (struct script_frame){0};
    if (!bytes_to_number(bytes_take_word(&line), 16, &frame->address))
        return false;
    struct bytes module = take_module(&line);
    frame->inlined = bytes_are(module, "inlined");
    if (!frame->inlined && !bytes_are(module, "[unknown]"))
        frame->module = without_offset(module);
    if (!bytes_are(line, "[unknown]"))
        frame->symbol = without_offset(line);
    return true;
}

bool script_parse_source_line(struct bytes line, struct script_source_line *source)
{
    *source = (struct script_source_line){.inlined = bytes_end_with(line, " (inlined)")};
    if (source->inlined)
        bytes_take_last_word(&line);
    if (bytes_end_with(line, "]"))
        return true;
    const uint8_t *colon = line.size ? memrchr(line.data, ':', line.size) : NULL;
    uint64_t number;
    if (!colon || !bytes_to_number(bytes_slice(line, (size_t)(colon + 1 - line.data), SIZE_MAX), 10, &number))
        return false;
    struct bytes file = {line.data, (size_t)(colon - line.data)};
    if (!bytes_are(file, "??") && number <= INT32_MAX) {
        source->file = file;
        source->line = (uint32_t)number;
    }
    return true;
}

bool script_find_frame(struct bytes rest, struct script_frame *frame)
{
    if (script_parse_frame(rest, frame))
        return true;
    /* A tracepoint's fields come first. The address after them is padded to a fixed width. */
    if (!bytes_end_with(rest, ")"))
        return false;
    for (const uint8_t *field = rest.data; rest.size;) {
        struct bytes from_word = rest, word = bytes_take_word(&rest);
        uint64_t address;
        if (word.data + word.size - field > ADDRESS_WIDTH && bytes_to_number(word, 16, &address))
            return script_parse_frame(from_word, frame);
        field = word.data + word.size;
    }
    return false;
}
