/* The text that `perf script` prints: a header for each sample, then a line for each frame, innermost first.
 * Its addresses are offsets in some versions of perf and run-time addresses in others, so only names are kept. */
#include "formats/interchange.h"
#include "formats/perf_script/parse.h"
#include "formats/text_lines.h"

enum { LINES_TO_RECOGNIZE = 20 };

/* Most frame lines repeat, so each distinct one is parsed once. */
struct frame_line {
    uint64_t address;
    struct bytes text;
    uint32_t symbol, module; /* A string, and the profile's module. */
    uint32_t file, line;
    uint32_t location; /* For when it is not part of an inlined chain. NO_ID until then. */
    bool inlined;
};

struct reader {
    struct profile *profile;
    struct stack_builder stacks;
    VECTOR(struct frame_line) frame_lines;
    struct hash_index frame_index;
    struct string_table chains; /* Inlined chains as arrays of frames. */
    id_vector location_of_chain;
    struct id_map threads, processes, metrics;
    uint32_t unknown_module;
    uint64_t first_time_ns;
    bool has_first_time;

    /* The sample being read. */
    bool in_sample;
    struct script_header header;
    id_vector frames;
};

static bool perf_script_recognize(const struct input *input)
{
    AUTO_TEXT_LINES struct text_lines lines;
    text_lines_init(&lines, input->bytes);
    bool after_header = false;
    struct bytes line;
    for (size_t i = 0; i < LINES_TO_RECOGNIZE && text_lines_are_text(&lines) && text_lines_next(&lines, &line); i++) {
        struct script_header header;
        struct script_frame frame;
        if (after_header && text_lines_indent(&lines, line) && script_parse_frame(line, &frame) &&
            (frame.module.size || frame.inlined || text_lines_indent(&lines, line) == '\t'))
            return true;
        after_header = script_parse_header(line, &header);
        if (after_header &&
            ((header.has_time && header.event.size) || (script_find_frame(header.rest, &frame) && frame.module.size)))
            return true;
        after_header = after_header || (!text_lines_indent(&lines, line) && script_parse_bare_header(line, &header));
    }
    return false;
}

static uint32_t module_of(struct reader *reader, struct bytes path)
{
    if (path.size == 0)
        return reader->unknown_module;
    uint32_t id = profile_module(reader->profile, interned_text(reader->profile, path), (struct bytes){0});
    struct module *module = &reader->profile->modules.items[id];
    struct bytes name = profile_bytes(reader->profile, module->name);
    if (bytes_start_with(name, "vmlinux"))
        module->kind = MODULE_KERNEL;
    else if ((bytes_start_with(name, "perf-") && bytes_end_with(name, ".map")) || bytes_start_with(name, "jitted-"))
        module->kind = MODULE_JIT;
    return id;
}

/* NO_ID if the text holds no frame. */
static uint32_t frame_line_of(struct reader *reader, struct bytes text,
                              bool (*parse)(struct bytes text, struct script_frame *frame))
{
    struct hash_probe probe = hash_probe_start(&reader->frame_index, hash_bytes(text));
    for (uint32_t id; (id = hash_probe_next(&probe)) != NO_ID;)
        if (bytes_equal(reader->frame_lines.items[id].text, text))
            return id;
    struct script_frame frame;
    if (!parse(text, &frame))
        return NO_ID;
    hash_probe_insert(&probe, (uint32_t)reader->frame_lines.count);
    vector_push(&reader->frame_lines, (struct frame_line){.address = frame.address,
                                                          .text = text,
                                                          .symbol = profile_intern_bytes(reader->profile, frame.symbol),
                                                          .module = module_of(reader, frame.module),
                                                          .location = NO_ID,
                                                          .inlined = frame.inlined});
    return (uint32_t)reader->frame_lines.count - 1;
}

static uint32_t function_of(struct reader *reader, uint32_t symbol, uint32_t module)
{
    struct profile *profile = reader->profile;
    struct function function = {.name = symbol, .module = module};
    if (!symbol) {
        const char *module_name = profile_module_name(profile, module);
        AUTO_FREE char *name = *module_name == '[' ? NULL : memory_printf("[%s]", module_name);
        function.name = profile_intern(profile, name ? name : module_name);
        function.flags = FUNCTION_UNNAMED;
    }
    return profile_function(profile, function);
}

static uint32_t plain_location(struct reader *reader, struct frame_line *line)
{
    if (UNLIKELY(line->location == NO_ID))
        line->location = profile_source_location(reader->profile, function_of(reader, line->symbol, line->module),
                                                 line->file, line->line);
    return line->location;
}

/* Only the last line of a chain, the function that holds the inlined code, names the module. */
static uint32_t chain_location(struct reader *reader, const uint32_t *lines, size_t count)
{
    uint32_t chain =
        string_table_intern(&reader->chains, (struct bytes){(const uint8_t *)lines, count * sizeof *lines});
    if (chain <= reader->location_of_chain.count)
        return reader->location_of_chain.items[chain - 1];
    uint32_t module = reader->frame_lines.items[lines[count - 1]].module;
    AUTO_FREE struct frame *frames = memory_zeroed(count, sizeof *frames);
    for (size_t i = 0; i < count; i++) {
        const struct frame_line *line = &reader->frame_lines.items[lines[count - 1 - i]];
        frames[i] = (struct frame){function_of(reader, line->symbol, module), line->file, line->line, i > 0};
    }
    uint32_t location =
        profile_add_location(reader->profile, (struct location){.module = module, .kind = LOCATION_SOURCE});
    profile_set_frames(reader->profile, location, frames, count);
    vector_push(&reader->location_of_chain, location);
    return location;
}

static uint32_t stack_of_sample(struct reader *reader)
{
    enum stack_end end = STACK_WHOLE;
    if (reader->frames.count == 0) {
        uint32_t line = frame_line_of(reader, reader->header.rest, script_find_frame);
        vector_push(&reader->frames,
                    line == NO_ID ? frame_line_of(reader, bytes_of_string("0"), script_parse_frame) : line);
        end = STACK_NOT_RECORDED;
    }
    struct frame_line *lines = reader->frame_lines.items;
    const uint32_t *frames = reader->frames.items;
    const struct frame_line *outermost = &lines[*vector_last(&reader->frames)];
    if (end == STACK_WHOLE && !outermost->symbol && outermost->module == reader->unknown_module)
        end = STACK_CHAIN_ENDED;
    for (size_t first = 0, last; first < reader->frames.count; first = last + 1) {
        for (last = first; lines[frames[last]].inlined && last + 1 < reader->frames.count &&
                           lines[frames[last + 1]].address == lines[frames[first]].address;)
            last++;
        vector_push(&reader->stacks.locations, last == first
                                                   ? plain_location(reader, &lines[frames[first]])
                                                   : chain_location(reader, frames + first, last + 1 - first));
    }
    return stack_builder_finish(&reader->stacks, reader->profile, end);
}

static uint32_t thread_of_sample(struct reader *reader)
{
    struct profile *profile = reader->profile;
    const struct script_header *header = &reader->header;
    uint32_t thread = id_map_intern(&reader->threads, id_pair((uint32_t)header->pid, (uint32_t)header->tid),
                                    (uint32_t)profile->threads.count);
    if (thread == profile->threads.count) {
        uint32_t process = id_map_intern(&reader->processes, (uint32_t)header->pid, (uint32_t)profile->processes.count);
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
    uint32_t name = event.size ? profile_intern_bytes(profile, event) : profile_intern(profile, "samples");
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
    reader->in_sample = !read_other_record(reader, header);
    return NULL;
}

static bool read_frame(struct reader *reader, struct bytes line)
{
    uint32_t frame = reader->in_sample ? frame_line_of(reader, line, script_parse_frame) : NO_ID;
    if (frame != NO_ID)
        vector_push(&reader->frames, frame);
    return frame != NO_ID;
}

static bool read_source_line(struct reader *reader, struct bytes line)
{
    struct script_source_line source;
    if (!reader->in_sample || !script_parse_source_line(line, &source))
        return false;
    uint32_t id = reader->frames.count ? *vector_last(&reader->frames)
                                       : frame_line_of(reader, reader->header.rest, script_find_frame);
    struct frame_line *frame = id == NO_ID ? NULL : &reader->frame_lines.items[id];
    if (frame && !frame->file) {
        frame->file = profile_intern_bytes(reader->profile, source.file);
        frame->line = source.line;
        frame->inlined |= source.inlined;
    }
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

/* perf indents frames with a tab. Where that has become spaces, a frame is a line that is not a header. */
static struct error *read_line(struct reader *reader, struct text_lines *lines, struct bytes line)
{
    uint8_t indent = text_lines_indent(lines, line);
    if (indent == '\t' && read_frame(reader, line))
        return NULL;
    struct script_header header;
    if (line_is_comment(line)) {
        read_comment(reader->profile, line);
    } else if (script_parse_header(line, &header) ||
               (!indent && !reader->header.has_time && !reader->header.event.size &&
                script_parse_bare_header(line, &header))) {
        return start_sample(reader, &header);
    } else if (!(indent && (read_frame(reader, line) || read_source_line(reader, line)))) {
        text_lines_reject(lines);
        /* The frames that follow a damaged header must not pass for callers of the sample before it. */
        return indent ? NULL : finish_sample(reader);
    }
    return NULL;
}

static struct error *read_samples(struct reader *reader, struct text_lines *lines)
{
    for (struct bytes line; text_lines_next_or_comment(lines, &line);)
        TRY(read_line(reader, lines, line));
    TRY(finish_sample(reader));
    if (reader->profile->metrics.count == 0)
        return error_create("this `perf script` text holds no samples; name the perf.data file instead");
    text_lines_report(lines, reader->profile, "a sample's header or one of its frames, as `perf script` prints them");
    return NULL;
}

static struct error *perf_script_read(struct profile *profile, const struct input *input)
{
    AUTO_TEXT_LINES struct text_lines lines;
    text_lines_init(&lines, input->bytes);
    struct reader reader = {.profile = profile,
                            .unknown_module = profile_module(profile, "[unknown]", (struct bytes){0})};
    struct error *error = read_samples(&reader, &lines);
    stack_builder_deinit(&reader.stacks);
    vector_deinit(&reader.frame_lines);
    hash_index_deinit(&reader.frame_index);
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
