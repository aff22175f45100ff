/* The text that `perf script` prints: a header for each sample, then a line for each frame, innermost first.
 * Its addresses are offsets in some versions of perf and run-time addresses in others, so only names are kept. */
#include "formats/interchange.h"
#include "formats/perf_script/parse.h"
#include "formats/text_lines.h"

#include <linux/perf_event.h>

enum { LINES_TO_RECOGNIZE = 20, LINES_TO_SURVEY = 2000 };

/* The most telling field that -F has left in the headers. With none, blank lines part the samples. */
enum header_form { HEADER_NONE, HEADER_BARE, HEADER_EVENT, HEADER_TIMED };

/* A symbol in a module, as the text spells them. */
struct script_symbol {
    struct bytes name; /* A copy, since these lie closer together than the lines do. */
    uint32_t module, module_path;
    uint32_t location; /* For a frame with no source line that is not inlined. NO_ID until there is one. */
};

struct symbol_line {
    uint32_t symbol, file, line;
};

struct sample_frame {
    struct script_frame text;
    uint64_t hash;
    struct symbol_line place;
};

struct reader {
    struct profile *profile;
    struct stack_builder stacks;
    VECTOR(struct script_symbol) symbols;
    struct hash_index symbol_index;
    VECTOR(struct symbol_line) chain;
    struct string_table chains; /* Each location that is more than a symbol, as the bytes of its `chain`. */
    id_vector location_of_chain;
    struct id_map threads, processes, metrics;
    uint64_t first_time_ns;
    bool has_first_time, names_modules;
    enum header_form form;
    bool follows_blank; /* The present line does. */

    /* The sample being read. */
    bool in_sample, in_other_record;
    struct script_header header;
    VECTOR(struct sample_frame) frames;
    uint8_t chain_indent; /* 0 until it has a call chain. */
    bool has_gap;         /* A line in it was unreadable. */
    bool lost_callers;    /* Frames after that were left out. */
};

static bool ends_in_frame(struct bytes text, bool needs_module)
{
    struct script_frame frame;
    return script_find_frame(text, &frame) && (!needs_module || (frame.module.size && bytes_end_with(text, ")")));
}

/* With no time, a header needs other evidence: its fields, the frame that ends it, or the frames under it. */
static enum header_form parse_any_header(const struct text_lines *lines, struct bytes line,
                                         struct script_header *header)
{
    if (script_parse_timed_header(line, header))
        return HEADER_TIMED;
    uint8_t indent = text_lines_indent(lines, line), next_indent = text_lines_next_byte(lines);
    script_parse_untimed_header(text_lines_indented(lines, line), header);
    bool has_frames = header->has_padded_frame || next_indent == '\t';
    if (indent != '\t' && header->event.size && (has_frames || header->has_ids))
        return HEADER_EVENT;
    return indent != '\t' && (has_frames || (header->has_ids && next_indent == ' ' && !indent)) ? HEADER_BARE
                                                                                                : HEADER_NONE;
}

static bool perf_script_recognize(const struct input *input)
{
    AUTO_TEXT_LINES struct text_lines lines;
    text_lines_init_input(&lines, input);
    bool after_header = false, only_samples = true, has_frames = false;
    struct bytes line;
    for (size_t i = 0; i < LINES_TO_RECOGNIZE && text_lines_are_text(&lines) && text_lines_next(&lines, &line); i++) {
        uint8_t indent = text_lines_indent(&lines, line);
        if (indent && ends_in_frame(line, !(after_header && indent == '\t')))
            return true;
        struct script_header header;
        enum header_form form = parse_any_header(&lines, line, &header);
        if (form != HEADER_NONE && (header.has_time + !!header.event.size + (header.has_ids && header.has_cpu) >= 2 ||
                                    ends_in_frame(header.rest, !header.has_time)))
            return true;
        after_header = form != HEADER_NONE && (header.has_time || header.has_ids);
        only_samples &= form != HEADER_NONE || (indent == '\t' && ends_in_frame(line, false));
        has_frames |= header.has_padded_frame;
    }
    return only_samples && has_frames;
}

/* The text may start with a message from perf, or in the middle of a sample. */
static enum header_form find_header_form(struct text_lines *lines)
{
    enum header_form form = HEADER_NONE;
    for (struct bytes line; form != HEADER_TIMED && lines->number < LINES_TO_SURVEY && text_lines_next(lines, &line);) {
        enum header_form found = parse_any_header(lines, line, &(struct script_header){0});
        form = MAX(form, found);
    }
    text_lines_rewind(lines);
    return form;
}

static uint32_t module_of(struct reader *reader, struct bytes path)
{
    if (path.size == 0)
        path = bytes_of_string("[unknown]");
    uint32_t id = profile_module(reader->profile, interned_text(reader->profile, path), (struct bytes){0});
    struct module *module = &reader->profile->modules.items[id];
    struct bytes name = profile_bytes(reader->profile, module->name);
    if (bytes_start_with(name, "vmlinux"))
        module->kind = MODULE_KERNEL;
    else if ((bytes_start_with(name, "perf-") && bytes_end_with(name, ".map")) || bytes_start_with(name, "jitted-"))
        module->kind = MODULE_JIT;
    return id;
}

static uint32_t symbol_of(struct reader *reader, const struct sample_frame *frame)
{
    struct profile *profile = reader->profile;
    struct hash_probe probe = hash_probe_start(&reader->symbol_index, frame->hash);
    for (uint32_t id; (id = hash_probe_next(&probe)) != NO_ID;) {
        const struct script_symbol *known = &reader->symbols.items[id];
        if (bytes_equal(known->name, frame->text.symbol) &&
            bytes_equal(profile_bytes(profile, known->module_path), frame->text.module))
            return id;
    }
    hash_probe_insert(&probe, (uint32_t)reader->symbols.count);
    vector_push(&reader->symbols,
                (struct script_symbol){profile_bytes(profile, profile_intern_bytes(profile, frame->text.symbol)),
                                       module_of(reader, frame->text.module),
                                       profile_intern_bytes(profile, frame->text.module), NO_ID});
    return (uint32_t)reader->symbols.count - 1;
}

static const struct hash_index_entry *first_slot(const struct reader *reader, uint64_t hash)
{
    return reader->symbol_index.entries + ((uint32_t)hash & (reader->symbol_index.capacity - 1));
}

/* A look-up misses the cache three times. Taking each step for all frames of a sample lets the misses overlap. */
static void find_symbols(struct reader *reader)
{
    for (int step = 0; step < 2; step++) {
        vector_for_each (frame, &reader->frames) {
            uint32_t id = first_slot(reader, frame->hash)->id;
            if (id != NO_ID)
                __builtin_prefetch(step ? (const void *)reader->symbols.items[id].name.data
                                        : &reader->symbols.items[id]);
        }
    }
    vector_for_each (frame, &reader->frames)
        frame->place.symbol = symbol_of(reader, frame);
}

static void push_frame(struct reader *reader, const struct script_frame *frame)
{
    uint64_t hash = hash_bytes(frame->symbol) * 31 + hash_bytes(frame->module);
    __builtin_prefetch(first_slot(reader, hash));
    vector_push(&reader->frames, (struct sample_frame){*frame, hash});
}

/* A sample with no call chain has its one frame on the header's line, if it has any. */
static void push_frame_of_header(struct reader *reader)
{
    struct script_frame frame;
    push_frame(reader, script_find_frame(reader->header.rest, &frame) ? &frame : &(struct script_frame){0});
}

static uint32_t function_of(struct reader *reader, const struct script_symbol *symbol, uint32_t module)
{
    struct profile *profile = reader->profile;
    struct function function = {.name = profile_intern_bytes(profile, symbol->name), .module = module};
    if (!function.name) {
        const char *module_name = profile_module_name(profile, module);
        AUTO_FREE char *name = *module_name == '[' ? NULL : memory_printf("[%s]", module_name);
        function.name = profile_intern(profile, name ? name : module_name);
        function.flags = FUNCTION_UNNAMED;
    }
    return profile_function(profile, function);
}

/* Only the last frame of an inlined chain, the function that holds the code, names the module. */
static uint32_t add_location(struct reader *reader, const struct sample_frame *chain, size_t count)
{
    uint32_t module = reader->symbols.items[chain[count - 1].place.symbol].module;
    AUTO_FREE struct frame *frames = memory_zeroed(count, sizeof *frames);
    for (size_t i = 0; i < count; i++) {
        struct symbol_line place = chain[count - 1 - i].place;
        frames[i] = (struct frame){function_of(reader, &reader->symbols.items[place.symbol], module), place.file,
                                   place.line, i > 0};
    }
    uint32_t location =
        profile_add_location(reader->profile, (struct location){.module = module, .kind = LOCATION_SOURCE});
    profile_set_frames(reader->profile, location, frames, count);
    return location;
}

static uint32_t location_of(struct reader *reader, const struct sample_frame *chain, size_t count)
{
    if (count == 1 && !chain->place.file) {
        struct script_symbol *symbol = &reader->symbols.items[chain->place.symbol];
        if (UNLIKELY(symbol->location == NO_ID))
            symbol->location = add_location(reader, chain, count);
        return symbol->location;
    }
    reader->chain.count = 0;
    for (size_t i = 0; i < count; i++)
        vector_push(&reader->chain, chain[i].place);
    uint32_t id = string_table_intern(
        &reader->chains, (struct bytes){(const uint8_t *)reader->chain.items, count * sizeof *reader->chain.items});
    if (id > reader->location_of_chain.count)
        vector_push(&reader->location_of_chain, add_location(reader, chain, count));
    return reader->location_of_chain.items[id - 1];
}

/* The text does not say whether a chain is whole, but some are plainly not. */
static enum stack_end end_of_stack(const struct reader *reader)
{
    const struct script_symbol *outermost = &reader->symbols.items[vector_last(&reader->frames)->place.symbol];
    if (reader->lost_callers)
        return STACK_CUT_BY_SOURCE;
    if (!reader->chain_indent)
        return STACK_NOT_RECORDED;
    if (reader->stacks.locations.count == PERF_MAX_STACK_DEPTH)
        return STACK_DEPTH_LIMIT;
    return outermost->name.size || outermost->module_path ? STACK_WHOLE : STACK_CHAIN_ENDED;
}

static uint32_t stack_of_sample(struct reader *reader)
{
    if (reader->frames.count == 0)
        push_frame_of_header(reader);
    find_symbols(reader);
    const struct sample_frame *frames = reader->frames.items;
    for (size_t first = 0, last; first < reader->frames.count; first = last + 1) {
        for (last = first; frames[last].text.inlined && last + 1 < reader->frames.count &&
                           bytes_equal(frames[last + 1].text.address, frames[first].text.address);)
            last++;
        vector_push(&reader->stacks.locations, location_of(reader, frames + first, last + 1 - first));
    }
    return stack_builder_finish(&reader->stacks, reader->profile, end_of_stack(reader));
}

/* Where the text has no ids, each command stands for a process. */
static uint32_t thread_of_sample(struct reader *reader)
{
    struct profile *profile = reader->profile;
    const struct script_header *header = &reader->header;
    uint32_t name = header->has_ids ? 0 : profile_intern_bytes(profile, header->command);
    uint32_t thread =
        id_map_intern(&reader->threads, header->has_ids ? id_pair((uint32_t)header->pid, (uint32_t)header->tid) : name,
                      (uint32_t)profile->threads.count);
    if (thread == profile->threads.count) {
        uint32_t process =
            id_map_intern(&reader->processes, id_pair((uint32_t)header->pid, name), (uint32_t)profile->processes.count);
        if (process == profile->processes.count)
            profile_add_process(profile, header->pid, interned_text(profile, header->command));
        profile_add_thread(profile, process, header->tid, NULL);
    }
    struct thread *row = &profile->threads.items[thread];
    if (!bytes_equal(profile_bytes(profile, row->name), header->command)) {
        row->name = profile_intern_bytes(profile, header->command);
        if (header->tid == header->pid)
            profile->processes.items[row->process].name = row->name;
    }
    return thread;
}

/* A clock's periods are nanoseconds. With no periods, each sample counts as one. */
static uint32_t metric_of_sample(struct reader *reader)
{
    struct profile *profile = reader->profile;
    struct bytes event = reader->header.event;
    uint32_t name = event.size ? profile_intern_bytes(profile, event)
                               : profile_intern(profile, reader->header.has_period ? "events" : "samples");
    uint64_t key = id_pair(name, reader->header.has_period);
    uint32_t metric = id_map_find(&reader->metrics, key);
    if (metric == NO_ID && profile->metrics.count < PROFILE_MAX_METRICS) {
        bool is_time = reader->header.has_period &&
                       (bytes_start_with(event, "cpu-clock") || bytes_start_with(event, "task-clock"));
        metric = profile_metric(profile, profile_text(profile, name), is_time ? "ns" : "count", false);
        id_map_set(&reader->metrics, key, metric);
    }
    return metric;
}

static struct error *finish_sample(struct reader *reader)
{
    if (!reader->in_sample)
        return NULL;
    const struct script_header *header = &reader->header;
    uint32_t metric = metric_of_sample(reader);
    if (metric == NO_ID)
        return error_create("it has more than %d events, which is the most that Sonde reads", PROFILE_MAX_METRICS);
    struct sample sample = {.weight = header->has_period ? (int64_t)(header->period & INT64_MAX) : 1,
                            .thread = thread_of_sample(reader),
                            .stack = stack_of_sample(reader),
                            .metric = (uint16_t)metric};
    if (header->has_time) {
        if (!reader->has_first_time)
            reader->first_time_ns = header->time_ns;
        reader->has_first_time = true;
        sample.time = header->time_ns - MIN(reader->first_time_ns, header->time_ns);
        profile_add_sample(reader->profile, &sample);
    } else {
        profile_sum_cost(reader->profile, (struct cost){sample.thread, sample.stack, sample.metric,
                                                        .value = sample.weight, .samples = 1});
    }
    reader->in_sample = false;
    return NULL;
}

/* With --show-task-events and the like, other records come between the samples. */
static bool read_other_record(struct reader *reader, const struct script_header *header)
{
    struct bytes rest = header->rest;
    uint64_t lost;
    if (bytes_take_prefix(&rest, "PERF_RECORD_LOST lost") && bytes_to_number(rest, 10, &lost))
        reader->profile->run.lost_samples += lost;
    return bytes_start_with(header->event, "PERF_RECORD_") || bytes_start_with(header->rest, "PERF_RECORD_");
}

static struct error *start_sample(struct reader *reader, const struct script_header *header)
{
    TRY(finish_sample(reader));
    reader->header = *header;
    reader->frames.count = 0;
    reader->chain_indent = 0;
    reader->has_gap = reader->lost_callers = false;
    reader->in_other_record = read_other_record(reader, header);
    reader->in_sample = !reader->in_other_record;
    return NULL;
}

static bool read_frame(struct reader *reader, const struct text_lines *lines, struct bytes line)
{
    struct script_frame frame;
    if (!reader->in_sample || !script_parse_frame(line, &frame))
        return false;
    bool is_torn = reader->names_modules && !cursor_remaining(&lines->cursor) && !bytes_end_with(line, ")");
    reader->lost_callers |= reader->has_gap || is_torn;
    if (reader->lost_callers)
        return false;
    reader->names_modules |= frame.module.size > 0;
    push_frame(reader, &frame);
    reader->chain_indent = text_lines_indent(lines, line);
    return true;
}

static bool read_source_line(struct reader *reader, struct bytes line)
{
    struct script_source_line source;
    if (!reader->in_sample || reader->lost_callers || !script_parse_source_line(line, &source))
        return false;
    if (reader->frames.count == 0)
        push_frame_of_header(reader);
    struct sample_frame *frame = vector_last(&reader->frames);
    frame->place.file = profile_intern_bytes(reader->profile, source.file);
    frame->place.line = source.line;
    frame->text.inlined |= source.inlined;
    return true;
}

static void read_comment(struct profile *profile, struct bytes line)
{
    static const char *const properties[][2] = {
        {"hostname", "host"}, {"os release", "kernel"}, {"perf version", "perf_version"}, {"cpudesc", "cpu"}};
    bytes_take_prefix(&line, "#");
    struct bytes key = bytes_trim(bytes_take_until(&line, ':'));
    if (bytes_are(key, "cmdline"))
        profile->run.command = profile_intern_bytes(profile, bytes_trim(line));
    for (size_t i = 0; i < ARRAY_COUNT(properties); i++)
        if (bytes_are(key, properties[i][0]))
            profile_add_property(profile, properties[i][1], "%s", interned_text(profile, bytes_trim(line)));
}

/* In bare text, only the layout tells a header from a frame that has lost its tab. */
static bool parse_header(const struct reader *reader, const struct text_lines *lines, struct bytes line,
                         struct script_header *header)
{
    enum header_form form = parse_any_header(lines, line, header);
    bool continues_chain = reader->in_sample && !reader->follows_blank && !reader->header.has_padded_frame &&
                           text_lines_indent(lines, line);
    return form != HEADER_NONE && form >= reader->form && (form == HEADER_TIMED || header->has_ids || !continues_chain);
}

/* Source text, registers and instruction bytes after a call chain, and the further lines of other records. */
static bool is_extra_line(const struct reader *reader, struct bytes line, uint8_t indent)
{
    return bytes_start_with(line, "PERF_RECORD_") || bytes_start_with(line, "|") ||
           (!reader->follows_blank &&
            (reader->in_sample ? indent == ' ' && reader->chain_indent == '\t' : indent && reader->in_other_record));
}

/* perf indents frames with a tab. Where that has become spaces, a frame is a line that is not a header. */
static struct error *read_line(struct reader *reader, struct text_lines *lines, struct bytes line)
{
    uint8_t indent = text_lines_indent(lines, line);
    if (indent == '\t' &&
        (reader->in_sample ? reader->form <= HEADER_BARE && reader->follows_blank && reader->chain_indent
                           : reader->form == HEADER_NONE))
        TRY(start_sample(reader, &(struct script_header){0}));
    if (indent == '\t' && read_frame(reader, lines, line))
        return NULL;
    struct script_header header;
    if (line_is_comment(line)) {
        read_comment(reader->profile, line);
    } else if (parse_header(reader, lines, line, &header)) {
        return start_sample(reader, &header);
    } else if (!(indent && ((reader->chain_indent != '\t' && read_frame(reader, lines, line)) ||
                            read_source_line(reader, line)))) {
        if (!is_extra_line(reader, line, indent))
            text_lines_reject(lines);
        /* After a blank line it was a header, and what follows belongs to another sample. */
        if (reader->follows_blank && !indent)
            return finish_sample(reader);
        reader->has_gap = true;
    }
    return NULL;
}

static struct error *read_samples(struct reader *reader, struct text_lines *lines)
{
    uint64_t last_number = 0;
    for (struct bytes line; text_lines_next_or_comment(lines, &line); last_number = lines->number) {
        reader->follows_blank = lines->number > last_number + 1;
        TRY(read_line(reader, lines, line));
    }
    TRY(finish_sample(reader));
    if (reader->profile->metrics.count == 0)
        return error_create("this `perf script` text has no samples; print it without -F, or name the perf.data file");
    text_lines_report(lines, reader->profile, "a sample's header or one of its frames, as `perf script` prints them");
    return NULL;
}

static struct error *perf_script_read(struct profile *profile, const struct input *input)
{
    AUTO_TEXT_LINES struct text_lines lines;
    text_lines_init_input(&lines, input);
    struct reader reader = {.profile = profile, .form = find_header_form(&lines)};
    hash_index_grow(&reader.symbol_index);
    struct error *error = read_samples(&reader, &lines);
    stack_builder_deinit(&reader.stacks);
    vector_deinit(&reader.symbols);
    hash_index_deinit(&reader.symbol_index);
    vector_deinit(&reader.chain);
    string_table_deinit(&reader.chains);
    vector_deinit(&reader.location_of_chain);
    id_map_deinit(&reader.threads);
    id_map_deinit(&reader.processes);
    id_map_deinit(&reader.metrics);
    vector_deinit(&reader.frames);
    return error;
}

const struct format perf_script_format = {
    .name = "perf script", .recognize = perf_script_recognize, .read = perf_script_read};
