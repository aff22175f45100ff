#include "formats/callgrind/callgrind.h"

#include "analysis/flat_profile.h"
#include "formats/interchange.h"
#include "render/text.h"

#include <ctype.h>
#include <inttypes.h>

/* What one cost line is about: a place in a function and, for a call, the function called. */
struct line_key {
    uint64_t address;
    uint32_t function, file, line;
    uint32_t callee; /* NO_ID for self cost. */
};

struct cost_line {
    struct line_key key;
    uint64_t calls;
    size_t first_value;
};

struct function_figures {
    uint64_t calls, calls_made;
    bool present;
};

struct writer {
    struct profile *profile;
    FILE *out;
    id_vector metrics;
    VECTOR(struct cost_line) lines;
    VECTOR(int64_t) values;
    struct hash_index line_index;
    struct function_figures *figures; /* For each function. */
    int64_t *totals;                  /* A row of columns for each function. */
    bool has_totals, has_addresses;
    bool *object_written, *file_written, *function_written;
    struct buffer text;
};

static struct line_key key_at(const struct profile *profile, uint32_t location_id, const struct frame *frame,
                              uint32_t callee)
{
    const struct location *location = &profile->locations.items[location_id];
    uint64_t address = location->kind == LOCATION_EXECUTING ? location->address
                       : location->kind == LOCATION_RETURN  ? location->address - (location->address > 0)
                                                            : 0;
    return (struct line_key){address, frame->function, frame->file, frame->line, callee};
}

static void add_to_line(struct writer *writer, struct line_key key, size_t column, int64_t value, uint64_t calls)
{
    if (value == 0 && calls == 0)
        return;
    struct hash_probe probe =
        hash_probe_start(&writer->line_index, hash_bytes((struct bytes){(const uint8_t *)&key, sizeof key}));
    uint32_t id;
    while ((id = hash_probe_next(&probe)) != NO_ID && memcmp(&writer->lines.items[id].key, &key, sizeof key) != 0)
        continue;
    if (id == NO_ID) {
        id = (uint32_t)writer->lines.count;
        hash_probe_insert(&probe, id);
        vector_push(&writer->lines, (struct cost_line){key, .first_value = writer->values.count});
        vector_extend(&writer->values, writer->metrics.count);
        writer->has_addresses |= key.address && key.callee == NO_ID;
    }
    struct cost_line *line = &writer->lines.items[id];
    line->calls += column == 0 ? calls : 0;
    writer->values.items[line->first_value + column] =
        cost_add(writer->values.items[line->first_value + column], value);
}

static void collect_self_costs(struct writer *writer, size_t column)
{
    const struct profile *profile = writer->profile;
    vector_for_each (cost, &profile->costs) {
        if (cost->metric != writer->metrics.items[column])
            continue;
        uint32_t location = profile->stacks.items[cost->stack].location;
        add_to_line(writer, key_at(profile, location, profile_innermost_frame(profile, location), NO_ID), column,
                    cost->value, 0);
    }
}

static void collect_stated_calls(struct writer *writer, size_t column)
{
    const struct profile *profile = writer->profile;
    vector_for_each (edge, &profile->edges)
        if (edge->metric == writer->metrics.items[column])
            add_to_line(writer,
                        key_at(profile, edge->caller, profile_innermost_frame(profile, edge->caller),
                               profile_outermost_frame(profile, edge->callee)->function),
                        column, edge->total, edge->calls);
}

/* The call that leads to a node. `site` is where it was made. */
static struct line_key call_key(const struct profile *profile, struct call_site site, struct call_site callee)
{
    return key_at(profile, site.location, &profile->frames.items[site.frame],
                  profile->frames.items[callee.frame].function);
}

/* Cost goes only to the outermost call between two functions, so that recursion does not repeat it. */
static void collect_calls_below(struct writer *writer, const struct call_tree *tree, uint32_t root, size_t column)
{
    struct id_map times_on_stack = {0};
    for (struct tree_walk walk = tree_walk_start(tree, root); tree_walk_next(&walk);) {
        if (walk.depth == 1)
            continue;
        const struct call_node *node = &tree->nodes.items[walk.node];
        struct line_key key = call_key(writer->profile, tree->sites.items[tree->nodes.items[node->parent].key],
                                       tree->sites.items[node->key]);
        uint64_t pair = id_pair(key.function, key.callee);
        uint32_t times = id_map_intern(&times_on_stack, pair, 0);
        id_map_set(&times_on_stack, pair, walk.entering ? times + 1 : times - 1);
        if (walk.entering && times == 0)
            add_to_line(writer, key, column, node->total, 0);
    }
    id_map_deinit(&times_on_stack);
}

/* A count belongs to the stack of the function called, and its cost to the frame that made the call. */
static void collect_call_counts(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    vector_for_each (count, &profile->call_counts) {
        struct stack callee = profile->stacks.items[count->stack];
        if (stack_is_root(callee.parent))
            continue;
        uint32_t site = profile->stacks.items[callee.parent].location;
        add_to_line(writer,
                    key_at(profile, site, profile_innermost_frame(profile, site),
                           profile_outermost_frame(profile, callee.location)->function),
                    0, 0, count->calls);
    }
}

static void collect_calls(struct writer *writer, size_t column)
{
    if (writer->profile->edges.count) {
        collect_stated_calls(writer, column);
        return;
    }
    struct call_tree tree;
    call_tree_init(&tree, writer->profile, (uint16_t)writer->metrics.items[column], GROUP_FRAME);
    call_tree_order_children(&tree, false);
    for (uint32_t root = 0; root < TREE_ROOT_COUNT; root++)
        collect_calls_below(writer, &tree, root, column);
    call_tree_deinit(&tree);
    if (column == 0)
        collect_call_counts(writer);
}

static void collect_totals(struct writer *writer, size_t column)
{
    struct call_tree tree;
    call_tree_init(&tree, writer->profile, (uint16_t)writer->metrics.items[column], GROUP_FUNCTION);
    struct flat_profile flat;
    flat_profile_init(&flat, &tree);
    writer->has_totals |= flat.has_totals;
    for (size_t function = 0; function < flat.count; function++) {
        const struct flat_row *row = &flat.rows[function];
        writer->totals[function * writer->metrics.count + column] = row->total;
        if (row->present && !writer->figures[function].present)
            writer->figures[function] = (struct function_figures){row->calls.calls, row->calls.calls_made, true};
    }
    flat_profile_deinit(&flat);
    call_tree_deinit(&tree);
}

static const char *safe_text(struct writer *writer, const char *text)
{
    writer->text.count = 0;
    text_append_safe(&writer->text, *text ? text : CALLGRIND_UNKNOWN);
    return buffer_string(&writer->text);
}

static void write_name(struct writer *writer, const char *key, bool *written, uint32_t id, const char *name)
{
    fputs_unlocked(key, writer->out);
    fputs_unlocked("=(", writer->out);
    fputs_unlocked(format_fixed((int64_t)id + 1, 0).text, writer->out);
    putc_unlocked(')', writer->out);
    if (!written[id])
        fprintf(writer->out, " %s", safe_text(writer, name));
    written[id] = true;
    putc_unlocked('\n', writer->out);
}

static void write_file(struct writer *writer, const char *key, uint32_t file)
{
    write_name(writer, key, writer->file_written, file, profile_text(writer->profile, file));
}

/* `keys` are those of the object, the file and the function. */
static void write_function_names(struct writer *writer, const char *const keys[3], uint32_t id)
{
    const struct profile *profile = writer->profile;
    const struct function *function = &profile->functions.items[id];
    write_name(writer, keys[0], writer->object_written, function->module,
               profile_text(profile, profile->modules.items[function->module].path));
    write_file(writer, keys[1], function->file);
    write_name(writer, keys[2], writer->function_written, id, profile_function_name(profile, id));
}

static void write_position(const struct writer *writer, uint64_t address, uint32_t line)
{
    if (writer->has_addresses)
        fprintf(writer->out, "0x%" PRIx64 " ", address);
    fputs_unlocked(format_fixed(line, 0).text, writer->out);
}

static void write_values(const struct writer *writer, const int64_t *values)
{
    for (size_t column = 0; column < writer->metrics.count; column++) {
        putc_unlocked(' ', writer->out);
        fputs_unlocked(format_fixed(values[column], 0).text, writer->out);
    }
    putc_unlocked('\n', writer->out);
}

static void write_line(struct writer *writer, const struct cost_line *line)
{
    if (line->key.callee != NO_ID) {
        const struct function *callee = &writer->profile->functions.items[line->key.callee];
        if (line->calls == 0)
            fputs(CALLGRIND_UNCOUNTED_COMMENT "\n", writer->out);
        write_function_names(writer, (const char *[]){"cob", "cfi", "cfn"}, line->key.callee);
        fprintf(writer->out, "calls=%" PRIu64 " ", MAX(line->calls, 1));
        write_position(writer, callee->address, callee->line);
        fputc('\n', writer->out);
    }
    write_position(writer, line->key.address, line->key.line);
    write_values(writer, writer->values.items + line->first_value);
}

static int compare_lines(const void *left, const void *right)
{
    const struct line_key *a = left, *b = right;
    if (a->function != b->function || a->file != b->file)
        return COMPARE(id_pair(a->function, a->file), id_pair(b->function, b->file));
    if (a->line != b->line || a->address != b->address)
        return a->line != b->line ? COMPARE(a->line, b->line) : COMPARE(a->address, b->address);
    return COMPARE(b->callee, a->callee);
}

static void write_functions(struct writer *writer)
{
    vector_sort(&writer->lines, compare_lines);
    const struct cost_line *lines = writer->lines.items;
    size_t next = 0;
    for (uint32_t id = 0; id < writer->profile->functions.count; id++) {
        const struct function_figures *figures = &writer->figures[id];
        if (!figures->present && (next == writer->lines.count || lines[next].key.function != id))
            continue;
        fputc('\n', writer->out);
        write_function_names(writer, (const char *[]){"ob", "fl", "fn"}, id);
        if (writer->has_totals) {
            fprintf(writer->out, CALLGRIND_TOTALS_COMMENT " %" PRIu64 " %" PRIu64, figures->calls, figures->calls_made);
            write_values(writer, writer->totals + id * writer->metrics.count);
        }
        uint32_t own_file = writer->profile->functions.items[id].file;
        for (uint32_t file = own_file; next < writer->lines.count && lines[next].key.function == id; next++) {
            if (lines[next].key.file != file)
                write_file(writer, lines[next].key.file == own_file ? "fe" : "fi", lines[next].key.file);
            file = lines[next].key.file;
            write_line(writer, &lines[next]);
        }
    }
}

/* An event's name is letters and digits, so "cpu-time" becomes "cpuTime". Each is preceded by a space. */
static void append_event_name(struct buffer *events, const char *name, size_t column)
{
    size_t start = events->count;
    buffer_append_string(events, isalpha((unsigned char)*name) ? " " : " E");
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        if (isalnum(*at))
            vector_push(events, (uint8_t)(at == (const unsigned char *)name || isalnum(at[-1]) ? *at : toupper(*at)));
    if (memmem(events->items, start, events->items + start, events->count - start))
        buffer_printf(events, "%zu", column);
}

static void write_header(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    fputs(CALLGRIND_FIRST_LINE "\nversion: 1\ncreator: sonde " SONDE_VERSION "\n", writer->out);
    if (profile->processes.count == 1 && profile->processes.items[0].pid > 0)
        fprintf(writer->out, "pid: %" PRId32 "\n", profile->processes.items[0].pid);
    if (profile->run.command)
        fprintf(writer->out, "cmd: %s\n", safe_text(writer, profile_text(profile, profile->run.command)));
    if (!profile->run.has_calls)
        fputs("desc: Calls: not counted, and all shown as 1\n", writer->out);
    fprintf(writer->out, "positions: %sline\n", writer->has_addresses ? "instr " : "");
    AUTO_VECTOR struct buffer events = {0};
    for (size_t column = 0; column < writer->metrics.count; column++) {
        const struct metric *metric = &profile->metrics.items[writer->metrics.items[column]];
        size_t start = events.count;
        append_event_name(&events, profile_text(profile, metric->name), column);
        AUTO_FREE char *unit = scaled_unit_format(profile_text(profile, metric->unit), metric->decimals);
        AUTO_FREE char *long_name = memory_printf("%s [%s%s]", profile_text(profile, metric->name), unit,
                                                  metric->exact ? "" : CALLGRIND_SAMPLED_SUFFIX);
        fprintf(writer->out, "event:%s : %s\n", buffer_string(&events) + start, safe_text(writer, long_name));
    }
    fprintf(writer->out, "events:%s\n", buffer_string(&events));
}

static void write_profile(struct writer *writer)
{
    int64_t sums[CALLGRIND_MOST_EVENTS] = {0};
    vector_for_each (line, &writer->lines)
        for (size_t column = 0; line->key.callee == NO_ID && column < writer->metrics.count; column++)
            sums[column] = cost_add(sums[column], writer->values.items[line->first_value + column]);
    write_header(writer);
    fputs("summary:", writer->out);
    write_values(writer, sums);
    write_functions(writer);
    fputs("\ntotals:", writer->out);
    write_values(writer, sums);
}

struct error *callgrind_write(const struct export_request *request, FILE *out)
{
    struct profile *profile = request->profile;
    struct writer writer = {.profile = profile, .out = out};
    export_list_metrics(request, CALLGRIND_MOST_EVENTS, &writer.metrics);
    writer.figures = memory_zeroed(profile->functions.count, sizeof *writer.figures);
    writer.totals = memory_zeroed(profile->functions.count * writer.metrics.count, sizeof *writer.totals);
    for (size_t column = 0; column < writer.metrics.count; column++)
        collect_totals(&writer, column);
    profile_expand_runs(profile);
    for (size_t column = 0; column < writer.metrics.count; column++) {
        collect_self_costs(&writer, column);
        collect_calls(&writer, column);
    }
    writer.object_written = memory_zeroed(profile->modules.count, sizeof(bool));
    writer.file_written = memory_zeroed(string_table_count(&profile->strings), sizeof(bool));
    writer.function_written = memory_zeroed(profile->functions.count, sizeof(bool));
    write_profile(&writer);

    hash_index_deinit(&writer.line_index);
    void *owned[] = {writer.metrics.items, writer.lines.items,      writer.values.items,
                     writer.figures,       writer.totals,           writer.object_written,
                     writer.file_written,  writer.function_written, writer.text.items};
    for (size_t i = 0; i < ARRAY_COUNT(owned); i++)
        free(owned[i]);
    return NULL;
}
