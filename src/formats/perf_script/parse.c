#include "formats/perf_script/parse.h"

#include "formats/text_lines.h"

enum { MOST_HEADER_COLONS = 16, FRACTION_DIGITS = 9, ADDRESS_WIDTH = 16, PERIOD_WIDTH = 10 };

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

static bool is_date(struct bytes word)
{
    return word.size == strlen("2024-12-31") && word.data[4] == '-' && word.data[7] == '-';
}

/* A command may hold spaces and numbers, so the fields after it are taken from the right. */
static void parse_thread(struct bytes text, struct script_header *header)
{
    struct bytes before = text, word = bytes_take_last_word(&before);
    if (word.size > 2 && word.data[2] == ':' && is_date(bytes_take_last_word(&before))) /* -F tod */
        text = before;
    before = text;
    word = bytes_take_last_word(&before);
    if (word.size <= 3 && word.size && strchr("KUHGg", word.data[0]) && before.size) /* -F misc */
        word = bytes_take_last_word(&before);
    header->has_cpu = is_cpu(word);
    if (header->has_cpu) {
        text = before;
        word = bytes_take_last_word(&before);
    }
    header->has_ids = parse_ids(word, header);
    if (!header->has_ids)
        header->pid = header->tid = 0;
    header->command = header->has_ids ? before : text;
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

bool script_parse_timed_header(struct bytes line, struct script_header *header)
{
    *header = (struct script_header){};
    struct bytes rest = line;
    for (size_t i = 0; i < MOST_HEADER_COLONS && rest.size; i++) {
        struct bytes part = bytes_take_until(&rest, ':');
        struct bytes before = {line.data, (size_t)(part.data + part.size - line.data)};
        if (before.size == line.size || (rest.size && !byte_is_space(rest.data[0])) ||
            !parse_time(bytes_take_last_word(&before), &header->time_ns))
            continue;
        header->has_time = true;
        parse_thread(before, header);
        parse_after_time(bytes_skip_spaces(rest), header);
        return true;
    }
    return false;
}

/* The last " (" that a path follows, or else the last of all: both symbols and paths may hold parentheses. */
static const uint8_t *find_module(struct bytes text)
{
    const uint8_t *last = nullptr;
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
    const uint8_t *close = !start ? nullptr : end[-1] == ')' ? end - 1 : memrchr(start, ')', (size_t)(end - start));
    if (!close || (close != end - 1 && start[1] != '/' && start[1] != '['))
        return (struct bytes){};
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
        return (struct bytes){};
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
    const uint8_t *colon = line.size ? memrchr(line.data, ':', line.size) : nullptr;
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

/* A data address or a tracepoint's fields may come before the frame, and a physical address after it. The frame's
 * address is the last that is padded to its width and has a symbol, and the module if there is one, after it. */
static struct bytes find_padded_frame(struct bytes text)
{
    struct bytes found = {};
    bool found_module = false;
    const uint8_t *field = text.data;
    for (struct bytes rest = bytes_skip_spaces(text), latest = {}; rest.size;) {
        struct bytes from_word = rest, word = bytes_take_word(&rest);
        if (word.data + word.size - field > ADDRESS_WIDTH && word.size <= ADDRESS_WIDTH &&
            take_address(&(struct bytes){word.data, word.size}).size) {
            latest = from_word;
        } else if (bytes_start_with(word, "(/") || bytes_start_with(word, "([")) {
            found = latest;
            found_module = true;
        } else if (!found_module) {
            found = latest;
        }
        field = word.data + word.size;
    }
    return found;
}

bool script_find_frame(struct bytes rest, struct script_frame *frame)
{
    struct bytes padded = find_padded_frame(rest);
    return script_parse_frame(padded.size ? padded : rest, frame);
}

/* A last number is the period if a thread comes before it, or if it is padded as one. `text` has its indent. */
static void parse_before_event(struct bytes text, struct script_header *header)
{
    struct bytes before = bytes_trim(text), word = bytes_take_last_word(&before);
    if (bytes_to_number(word, 10, &header->period)) {
        size_t width = (size_t)(word.data + word.size - (before.size ? before.data + before.size + 1 : text.data));
        parse_thread(before, header);
        header->has_period = header->has_ids || width >= PERIOD_WIDTH;
    }
    if (!header->has_period)
        parse_thread(bytes_trim(text), header);
}

void script_parse_untimed_header(struct bytes line, struct script_header *header)
{
    struct bytes frame = find_padded_frame(line), before = {line.data, line.size - frame.size};
    *header = (struct script_header){.rest = frame, .has_padded_frame = frame.size > 0};
    for (struct bytes rest = bytes_trim(before); rest.size && !header->event.size;) {
        struct bytes word = bytes_take_word(&rest);
        if (word.size < 2 || !bytes_end_with(word, ":"))
            continue;
        header->event = (struct bytes){word.data, word.size - 1};
        header->rest = frame.size ? frame : rest;
        before.size = (size_t)(word.data - line.data);
    }
    parse_before_event(before, header);
}
