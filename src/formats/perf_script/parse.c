#include "formats/perf_script/parse.h"

#include "formats/text_lines.h"

enum { MOST_HEADER_COLONS = 16, FRACTION_DIGITS = 9, ADDRESS_WIDTH = 16 };

/* From a table, since a branch on digit or letter is mispredicted all through an address. */
static inline bool is_hex_digit(uint8_t byte)
{
    static const bool table[256] = {['0' ... '9'] = true, ['a' ... 'f'] = true, ['A' ... 'F'] = true};
    return table[byte];
}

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
    if (bytes_to_number(word, 10, &header->period)) {
        struct bytes beyond = after, next = bytes_take_word(&beyond);
        uint64_t address;
        /* With no event after it, the number may be the frame's address. */
        header->has_period = !next.size || bytes_end_with(next, ":") ||
                             (bytes_to_number(next, 16, &address) && beyond.size && beyond.data[0] != '(');
        if (header->has_period) {
            text = after;
            word = next;
            after = beyond;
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
    for (size_t i = 0; i < MOST_HEADER_COLONS && rest.size; i++) {
        struct bytes part = bytes_take_until(&rest, ':');
        struct bytes before = {line.data, (size_t)(part.data + part.size - line.data)};
        if (before.size == line.size || (rest.size && !byte_is_space(rest.data[0])))
            continue;
        struct bytes word = bytes_take_last_word(&before);
        if (parse_time(word, &header->time_ns)) {
            header->has_time = true;
            parse_thread(before, header);
            parse_after_time(bytes_skip_spaces(rest), header);
            return true;
        }
        if (!event.size && before.size) {
            event = word;
            before_event = before;
            header->rest = bytes_skip_spaces(rest);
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

/* The last " (" that a path follows, or else the last of all: both symbols and paths may hold parentheses. */
static const uint8_t *find_module(struct bytes text)
{
    const uint8_t *last = NULL;
    for (const uint8_t *at; text.size && (at = memrchr(text.data, '(', text.size - 1));) {
        text.size = (size_t)(at - text.data);
        if (text.size && !byte_is_space(at[-1]))
            continue;
        if (at[1] == '/' || at[1] == '[' || at[1] == '.')
            return at;
        last = last ? last : at;
    }
    return last;
}

/* Registers or instruction bytes may follow a module. */
static struct bytes take_module(struct bytes *text)
{
    const uint8_t *end = text->data + text->size;
    const uint8_t *start = bytes_end_with(*text, " (inlined)") ? end - strlen("(inlined)") : find_module(*text);
    const uint8_t *close = !start ? NULL : end[-1] == ')' ? end - 1 : memrchr(start, ')', (size_t)(end - start));
    if (!close || (close != end - 1 && start[1] != '/' && start[1] != '['))
        return (struct bytes){0};
    *text = bytes_trim((struct bytes){text->data, (size_t)(start - text->data)});
    return (struct bytes){start + 1, (size_t)(close - start - 1)};
}

static inline struct bytes without_offset(struct bytes symbol)
{
    struct bytes before = symbol;
    while (before.size && is_hex_digit(before.data[before.size - 1]))
        before.size--;
    return bytes_end_with(before, "+0x") ? (struct bytes){before.data, before.size - strlen("+0x")} : symbol;
}

/* Empty unless the text starts with a word of hexadecimal digits. */
static inline struct bytes take_address(struct bytes *text)
{
    struct bytes address = {text->data, 0};
    while (address.size < text->size && is_hex_digit(address.data[address.size]))
        address.size++;
    if (address.size == 0 || (address.size < text->size && !byte_is_space(address.data[address.size])))
        return (struct bytes){0};
    *text = bytes_skip_spaces(bytes_slice(*text, address.size, SIZE_MAX));
    return address;
}

bool script_parse_frame(struct bytes line, struct script_frame *frame)
{
    *frame = (struct script_frame){.address = take_address(&line)};
    if (frame->address.size == 0 || line.size == 0)
        return frame->address.size > 0;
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

/* A data address or a tracepoint's fields may come first. The frame's address is then known by its padding. */
bool script_find_frame(struct bytes rest, struct script_frame *frame)
{
    struct bytes after = rest;
    if (take_address(&after).size && !take_address(&after).size)
        return script_parse_frame(rest, frame);
    struct bytes found = rest;
    bool has_module = bytes_contain(rest, " (/") || bytes_contain(rest, " ([");
    for (const uint8_t *field = rest.data; has_module && rest.size;) {
        struct bytes from_word = rest, word = bytes_take_word(&rest);
        if (word.data + word.size - field > ADDRESS_WIDTH && take_address(&(struct bytes){word.data, word.size}).size)
            found = from_word;
        field = word.data + word.size;
    }
    return script_parse_frame(found, frame);
}
