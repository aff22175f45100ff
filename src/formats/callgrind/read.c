#include "formats/callgrind/header.h"

#include "formats/callgrind/call_graph.h"
#include "formats/callgrind/code_index.h"
#include "formats/interchange.h"
#include "formats/text_lines.h"

#include <inttypes.h>

enum { LINES_TO_RECOGNIZE = 200, MOST_NAME_EXPANSION = 256 };

enum name_kind { NAME_OBJECT, NAME_FILE, NAME_FUNCTION, NAME_KIND_COUNT };

/* Neighbouring lines are often about one location, and are summed before they go to the profile. */
struct open_sum {
    uint32_t thread, location; /* The location is NO_ID when there is none. */
    int64_t costs[CALLGRIND_MOST_EVENTS];
};

struct reader {
    struct profile *profile;
    struct callgrind_header header;
    struct id_map compressed[NAME_KIND_COUNT];
    uint64_t expansion_left; /* Names may be made of names, and would double with each line. */
    struct code_index code;
    struct call_graph graph;

    struct function_names current, callee; /* NO_ID in the callee's means the caller's. */
    uint32_t file;     /* Of the lines that follow, which differs from the function's in inlined code. */
    uint32_t function; /* NO_ID until the first. */
    uint64_t position[POSITION_KIND_COUNT];
    int64_t costs[CALLGRIND_MOST_EVENTS]; /* Of the last line, by metric. */
    bool costs_are_relative;
    struct open_sum sum;

    uint32_t called_function; /* NO_ID unless the next cost line belongs to a call. */
    uint64_t calls;
    bool call_is_uncounted;
};

static bool callgrind_recognize(const struct input *input)
{
    AUTO_TEXT_LINES struct text_lines lines;
    text_lines_init_input(&lines, input);
    struct bytes line;
    for (size_t i = 0; i < LINES_TO_RECOGNIZE && text_lines_next_or_comment(&lines, &line); i++) {
        if (bytes_are(line, CALLGRIND_FIRST_LINE) || bytes_start_with(line, "creator: callgrind") ||
            bytes_start_with(line, "desc: "))
            return true;
        if (bytes_take_prefix(&line, "events:") && line.size && line.data[0] != ':' &&
            !byte_is_digit(bytes_take_last_word(&line).data[0]))
            return text_lines_are_text(&lines);
    }
    return false;
}

/* Takes a number, which is 0x hexadecimal or decimal, and the white space after it. */
static inline bool take_number(struct bytes *text, uint64_t *out)
{
    size_t at = 0;
    uint64_t value = 0;
    for (; at < text->size && at < 18 && byte_is_digit(text->data[at]); at++)
        value = value * 10 + (text->data[at] - (unsigned)'0');
    if (LIKELY(at > 0 && (at == text->size || text->data[at] == ' '))) {
        *text = bytes_skip_spaces((struct bytes){text->data + at, text->size - at});
        *out = value;
        return true;
    }
    struct bytes word = bytes_take_word(text);
    unsigned base = bytes_take_prefix(&word, "0x") ? 16 : 10;
    return bytes_to_number(word, base, out);
}

/* `*`, `+N` and `-N` count from `*value`. */
static inline bool take_relative(struct bytes *text, uint64_t *value)
{
    if (bytes_take_prefix(text, "*"))
        return true;
    bool adds = bytes_take_prefix(text, "+"), subtracts = !adds && bytes_take_prefix(text, "-");
    uint64_t number;
    if (!take_number(text, &number))
        return false;
    *value = adds ? *value + number : subtracts ? *value - number : number;
    return true;
}

static bool take_position(const struct reader *reader, struct bytes *text, uint64_t *position)
{
    for (size_t i = 0; i < reader->header.position_count; i++)
        if (!take_relative(text, &position[reader->header.positions[i]]))
            return false;
    return true;
}

/* A minus sign means a negative cost, as in cg_diff's output, unless the file has shown with `*` or `+` that it
 * compresses costs as it does positions. A dot is 0. */
static bool take_costs(struct reader *reader, struct bytes text)
{
    for (size_t column = 0; column < reader->header.column_count; column++) {
        int64_t *cost = &reader->costs[reader->header.metric_of_column[column]];
        uint64_t value = 0;
        if (text.size && LIKELY(byte_is_digit(text.data[0]))) {
            if (!take_number(&text, &value) || value > INT64_MAX)
                return false;
        } else if (text.size && !bytes_take_prefix(&text, ".")) {
            reader->costs_are_relative |= text.data[0] == '*' || text.data[0] == '+';
            value = reader->costs_are_relative ? (uint64_t)*cost : 0;
            if (!take_relative(&text, &value))
                return false;
        }
        *cost = (int64_t)value;
    }
    return text.size == 0 || line_is_comment(text);
}

static bool take_name_number(struct bytes *text, uint64_t *number)
{
    return bytes_take_prefix(text, "(") && bytes_to_number(bytes_take_until(text, ')'), 10, number);
}

/* With --compress-mangled, "f'2'caller" is written as "(7)'2'(9)". False for any other name. */
static bool expand_context(struct reader *reader, enum name_kind kind, struct bytes text, struct buffer *out)
{
    for (size_t parts = 0; text.size; parts++) {
        struct bytes part = bytes_take_until(&text, '\''), rest = part;
        uint64_t number;
        if (take_name_number(&rest, &number) && rest.size == 0) {
            uint32_t known = id_map_find(&reader->compressed[kind], number);
            part = known == NO_ID ? part : profile_bytes(reader->profile, known);
        } else if (parts == 0) {
            return false;
        }
        if (part.size > reader->expansion_left)
            return false;
        reader->expansion_left -= part.size;
        buffer_append_string(out, parts ? "'" : "");
        buffer_append(out, part.data, part.size);
    }
    return true;
}

/* "(3) name" defines a number for the name, and "(3)" uses it. */
static bool read_name(struct reader *reader, enum name_kind kind, struct bytes text, uint32_t *string)
{
    struct bytes name = text;
    uint64_t number = 0;
    bool numbered = take_name_number(&name, &number);
    name = numbered ? bytes_skip_spaces(name) : text;
    if (numbered && name.size == 0) {
        uint32_t known = id_map_find(&reader->compressed[kind], number);
        *string = known == NO_ID ? 0 : known;
        return known != NO_ID;
    }
    AUTO_VECTOR struct buffer expanded = {};
    if (numbered && expand_context(reader, kind, name, &expanded))
        name = buffer_bytes(&expanded);
    *string = bytes_are(name, CALLGRIND_UNKNOWN) ? 0 : profile_intern_bytes(reader->profile, name);
    if (numbered)
        id_map_set(&reader->compressed[kind], number, *string);
    return true;
}

static uint32_t function_of(struct reader *reader, struct function_names names)
{
    /* Cachegrind lists a function again under each file that was inlined into it. */
    if (reader->header.has_command && !reader->header.has_creator)
        names.file = 0;
    return code_index_function(&reader->code, names);
}

static uint32_t current_function(struct reader *reader)
{
    if (reader->function == NO_ID)
        reader->function = function_of(reader, reader->current);
    return reader->function;
}

static uint32_t current_location(struct reader *reader)
{
    uint64_t line = reader->position[POSITION_LINE];
    struct frame frame = {current_function(reader), reader->file, line > INT32_MAX ? 0 : (uint32_t)line};
    return code_index_location(&reader->code, frame, reader->position[POSITION_ADDRESS]);
}

static void close_sum(struct reader *reader)
{
    struct open_sum *sum = &reader->sum;
    if (sum->location == NO_ID)
        return;
    uint32_t function = profile_outermost_frame(reader->profile, sum->location)->function;
    code_index_add_costs(&reader->code, sum->thread, sum->location, sum->costs);
    call_graph_add_cost(&reader->graph, call_graph_node(&reader->graph, sum->thread, function, sum->location),
                        sum->costs);
    memset(sum->costs, 0, reader->profile->metrics.count * sizeof *sum->costs);
}

static void add_self_cost(struct reader *reader)
{
    struct open_sum *sum = &reader->sum;
    uint32_t thread = callgrind_thread(&reader->header), location = current_location(reader);
    if (location != sum->location || thread != sum->thread) {
        close_sum(reader);
        sum->thread = thread;
        sum->location = location;
    }
    costs_add(sum->costs, reader->costs, reader->profile->metrics.count);
}

static void add_call(struct reader *reader, uint32_t callee)
{
    uint32_t thread = callgrind_thread(&reader->header), location = current_location(reader);
    uint32_t caller = call_graph_node(&reader->graph, thread, reader->function, location);
    uint32_t entry = code_index_entry(&reader->code, callee);
    call_graph_add_call(&reader->graph, caller, call_graph_node(&reader->graph, thread, callee, entry),
                        code_index_are_shown_as_one(&reader->code, reader->function, callee),
                        (struct call_edge){thread, location, entry, .calls = reader->calls}, reader->costs);
    reader->profile->run.has_calls |= reader->calls > 0;
}

static bool read_cost_line(struct reader *reader, struct bytes line)
{
    uint32_t callee = reader->called_function;
    reader->called_function = NO_ID;
    if (!reader->header.column_count || !take_position(reader, &line, reader->position) || !take_costs(reader, line))
        return false;
    if (callee != NO_ID)
        add_call(reader, callee);
    else if (line.size)
        add_self_cost(reader);
    return true;
}

/* Even a damaged call is kept, since its inclusive cost would otherwise pass for self cost. */
static bool read_call(struct reader *reader, struct bytes text)
{
    struct function_names *callee = &reader->callee;
    uint32_t file = callee->file == NO_ID ? reader->file : callee->file;
    uint32_t object = callee->object == NO_ID ? reader->current.object : callee->object;
    reader->called_function = function_of(reader, (struct function_names){object, file, callee->function});
    callee->object = callee->file = NO_ID;
    bool counted = take_number(&text, &reader->calls);
    if (!counted || reader->call_is_uncounted)
        reader->calls = 0;
    reader->call_is_uncounted = false;
    return counted;
}

static bool read_assignment(struct reader *reader, struct bytes key, struct bytes value)
{
    uint32_t unused;
    if (bytes_are(key, "calls"))
        return read_call(reader, value);
    if (bytes_are(key, "cfn"))
        return read_name(reader, NAME_FUNCTION, value, &reader->callee.function);
    if (bytes_are(key, "cfi") || bytes_are(key, "cfl"))
        return read_name(reader, NAME_FILE, value, &reader->callee.file);
    if (bytes_are(key, "cob"))
        return read_name(reader, NAME_OBJECT, value, &reader->callee.object);
    if (bytes_are(key, "fi") || bytes_are(key, "fe"))
        return read_name(reader, NAME_FILE, value, &reader->file);
    if (bytes_are(key, "ob"))
        return read_name(reader, NAME_OBJECT, value, &reader->current.object);
    if (bytes_are(key, "fl")) {
        bool known = read_name(reader, NAME_FILE, value, &reader->file);
        reader->current.file = reader->file;
        return known;
    }
    if (bytes_are(key, "fn")) {
        bool known = read_name(reader, NAME_FUNCTION, value, &reader->current.function);
        reader->file = reader->current.file;
        reader->function = function_of(reader, reader->current);
        reader->called_function = NO_ID;
        return known;
    }
    /* Jumps and a function's context are of no use here, but they may be the first to number a name. */
    if (bytes_are(key, "jfi") || bytes_are(key, "jfn") || bytes_are(key, "frfn"))
        return read_name(reader, bytes_are(key, "jfi") ? NAME_FILE : NAME_FUNCTION, value, &unused);
    return bytes_are(key, "jump") || bytes_are(key, "jcnd") || bytes_are(key, "rec") || bytes_are(key, "bb") ||
           bytes_are(key, "ln");
}

static void read_comment(struct reader *reader, struct bytes line)
{
    reader->call_is_uncounted |= bytes_are(line, CALLGRIND_UNCOUNTED_COMMENT);
    callgrind_header_read_comment(&reader->header, line);
    struct function_total total = {};
    if (!bytes_take_prefix(&line, CALLGRIND_TOTALS_COMMENT) || !take_number(&line, &total.calls) ||
        !take_number(&line, &total.calls_made) || !take_costs(reader, line))
        return;
    struct profile *profile = reader->profile;
    total.thread = callgrind_thread(&reader->header);
    total.location = code_index_entry(&reader->code, current_function(reader));
    uint32_t node = call_graph_node(&reader->graph, total.thread, reader->function, total.location);
    reader->graph.nodes.items[node].has_stated_total = true;
    for (; total.metric < profile->metrics.count; total.metric++) {
        total.total = reader->costs[total.metric];
        vector_push(&profile->totals, total);
    }
    profile->run.has_calls |= total.calls > 0;
}

/* A new part may have fewer events, and counts its positions afresh. */
static struct error *read_header_line(struct reader *reader, struct bytes key, struct bytes value)
{
    if (bytes_are(key, "events")) {
        memset(reader->costs, 0, sizeof reader->costs);
        memset(reader->position, 0, sizeof reader->position);
    }
    return callgrind_header_read(&reader->header, key, value);
}

static struct error *read_lines(struct reader *reader, struct text_lines *lines)
{
    for (struct bytes line; text_lines_next_or_comment(lines, &line);) {
        size_t key_size = 0;
        while (key_size < line.size && line.data[key_size] >= 'a' && line.data[key_size] <= 'z')
            key_size++;
        struct bytes key = {line.data, key_size}, rest = bytes_slice(line, key_size, SIZE_MAX);
        bool readable = true;
        if (line_is_comment(line))
            read_comment(reader, line);
        else if (key_size == 0)
            readable = read_cost_line(reader, line);
        else if (bytes_take_prefix(&rest, "="))
            readable = read_assignment(reader, key, rest);
        else if (bytes_take_prefix(&rest, ":"))
            TRY(read_header_line(reader, key, rest));
        else
            readable = false;
        bool continues_command = reader->header.has_command && !reader->header.column_count; /* It may have newlines. */
        if (!readable && !continues_command)
            text_lines_reject(lines);
    }
    return nullptr;
}

static struct error *read_file(struct reader *reader, struct text_lines *lines)
{
    struct profile *profile = reader->profile;
    struct error *error = read_lines(reader, lines);
    if (error)
        return error_wrap(error, "line %" PRIu64, lines->number);
    close_sum(reader);
    if (profile->metrics.count == 0)
        return error_create("this callgrind file has no `events:` line, so it is cut short; copy it again");
    text_lines_report(lines, profile, "a `key=name` or a position and costs, in the callgrind format");
    callgrind_check_total(&reader->header);
    if (profile->edges.count)
        call_graph_finish(&reader->graph);
    return nullptr;
}

static struct error *callgrind_read(struct profile *profile, const struct input *input)
{
    AUTO_TEXT_LINES struct text_lines lines;
    text_lines_init_input(&lines, input);
    struct reader reader = {.profile = profile,
                            .expansion_left = (uint64_t)input->bytes.size * MOST_NAME_EXPANSION,
                            .code.profile = profile,
                            .graph.profile = profile,
                            .callee = {NO_ID, NO_ID, 0},
                            .function = NO_ID,
                            .sum.location = NO_ID,
                            .called_function = NO_ID};
    callgrind_header_init(&reader.header, profile);
    struct error *error = read_file(&reader, &lines);
    callgrind_header_deinit(&reader.header);
    for (size_t kind = 0; kind < NAME_KIND_COUNT; kind++)
        id_map_deinit(&reader.compressed[kind]);
    code_index_deinit(&reader.code);
    call_graph_deinit(&reader.graph);
    return error;
}

const struct format callgrind_format = {
    .name = "callgrind", .recognize = callgrind_recognize, .read = callgrind_read, .write = callgrind_write};
