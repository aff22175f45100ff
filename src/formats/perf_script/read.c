/* The text that `perf script` prints: a header for each sample, then a line for each frame, innermost first.
 * Its addresses are offsets in some versions of perf and run-time addresses in others, so only names are kept. */
#include "formats/interchange.h"
#include "formats/perf_script/scanner.h"

#include <linux/perf_event.h>

enum { PREFETCH_STEP = 8 };

/* A symbol in a module, as the text spells them. */
struct script_symbol {
    struct bytes name; /* A copy, since these lie closer together than the lines do. */
    uint32_t module, module_path;
    uint32_t location; /* For a frame with no source line that is not inlined. NO_ID until there is one. */
};

struct symbol_line {
    uint32_t symbol, file, line;
};

struct reader {
    struct profile *profile;
    struct stack_builder stacks;
    VECTOR(struct script_symbol) symbols;
    struct hash_index symbol_index;
    VECTOR(struct symbol_line) chain; /* The frames of one location, innermost first. */
    struct string_table chains;       /* Each location that is more than a symbol, as the bytes of its `chain`. */
    id_vector location_of_chain;
    struct id_map threads, processes, metrics;
    uint64_t first_time_ns;
    bool has_first_time;
};

static uint32_t module_of(struct reader *reader, struct bytes path)
{
    if (path.size == 0)
        path = bytes_of_string("[unknown]");
    uint32_t id = profile_module(reader->profile, interned_text(reader->profile, path), (struct bytes){});
    struct module *module = &reader->profile->modules.items[id];
    struct bytes name = profile_bytes(reader->profile, module->name);
    if (bytes_start_with(name, "vmlinux"))
        module->kind = MODULE_KERNEL;
    else if ((bytes_start_with(name, "perf-") && bytes_end_with(name, ".map")) || bytes_start_with(name, "jitted-"))
        module->kind = MODULE_JIT;
    return id;
}

static uint32_t symbol_of(struct reader *reader, const struct scanned_frame *frame)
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

/* A look-up misses the cache three times. Each step is started some frames ahead of the next, so the misses overlap.
 * Unless this is inlined, GCC finds that it has no effect and drops it. */
ALWAYS_INLINE void prefetch_symbols(const struct reader *reader, const struct scanned_frame *frame,
                                    const struct scanned_frame *end)
{
    if (end - frame <= 3 * (ptrdiff_t)PREFETCH_STEP || reader->symbols.count == 0)
        return;
    const struct hash_index_entry *slots = reader->symbol_index.entries;
    size_t mask = reader->symbol_index.capacity - 1, step = PREFETCH_STEP;
    __builtin_prefetch(&slots[frame[3 * step].hash & mask]);
    uint32_t far = slots[frame[2 * step].hash & mask].id, near = slots[frame[step].hash & mask].id;
    __builtin_prefetch(&reader->symbols.items[far == NO_ID ? 0 : far]);
    __builtin_prefetch(reader->symbols.items[near == NO_ID ? 0 : near].name.data);
}

static uint32_t function_of(struct reader *reader, const struct script_symbol *symbol, uint32_t module)
{
    struct profile *profile = reader->profile;
    struct function function = {.name = profile_intern_bytes(profile, symbol->name), .module = module};
    if (!function.name) {
        const char *module_name = profile_module_name(profile, module);
        AUTO_FREE char *name = *module_name == '[' ? nullptr : memory_printf("[%s]", module_name);
        function.name = profile_intern(profile, name ? name : module_name);
        function.flags = FUNCTION_UNNAMED;
    }
    return profile_function(profile, function);
}

/* Only the last frame of an inlined chain, the function that holds the code, names the module. */
static uint32_t add_location(struct reader *reader)
{
    size_t count = reader->chain.count;
    uint32_t module = reader->symbols.items[vector_last(&reader->chain)->symbol].module;
    AUTO_FREE struct frame *frames = memory_zeroed(count, sizeof *frames);
    for (size_t i = 0; i < count; i++) {
        struct symbol_line place = reader->chain.items[count - 1 - i];
        frames[i] = (struct frame){function_of(reader, &reader->symbols.items[place.symbol], module), place.file,
                                   place.line, i > 0};
    }
    uint32_t location =
        profile_add_location(reader->profile, (struct location){.module = module, .kind = LOCATION_SOURCE});
    profile_set_frames(reader->profile, location, frames, count);
    return location;
}

static uint32_t location_of_chain(struct reader *reader)
{
    const struct symbol_line *chain = reader->chain.items;
    if (reader->chain.count == 1 && !chain->file) {
        struct script_symbol *symbol = &reader->symbols.items[chain->symbol];
        if (UNLIKELY(symbol->location == NO_ID))
            symbol->location = add_location(reader);
        return symbol->location;
    }
    uint32_t id = string_table_intern(&reader->chains,
                                      (struct bytes){(const uint8_t *)chain, reader->chain.count * sizeof *chain});
    if (id > reader->location_of_chain.count)
        vector_push(&reader->location_of_chain, add_location(reader));
    return reader->location_of_chain.items[id - 1];
}

/* The text does not say whether a chain is whole, but some are plainly not. */
static enum stack_end end_of_stack(const struct scanned_sample *sample, const struct script_frame *outermost,
                                   size_t depth)
{
    if (sample->lost_callers)
        return STACK_CUT_BY_SOURCE;
    if (!sample->has_call_chain)
        return STACK_NOT_RECORDED;
    if (depth == PERF_MAX_STACK_DEPTH)
        return STACK_DEPTH_LIMIT;
    return outermost->symbol.size || outermost->module.size ? STACK_WHOLE : STACK_CHAIN_ENDED;
}

static uint32_t stack_of(struct reader *reader, const struct script_batch *batch, const struct scanned_sample *sample)
{
    const struct scanned_frame *first = batch->frames.items + sample->first_frame,
                               *last = first + sample->frame_count - 1;
    for (const struct scanned_frame *frame = first; frame <= last; frame++) {
        prefetch_symbols(reader, frame, batch->frames.items + batch->frames.count);
        uint32_t file = frame->file.size ? profile_intern_bytes(reader->profile, frame->file) : 0;
        vector_push(&reader->chain, (struct symbol_line){symbol_of(reader, frame), file, frame->line});
        if (frame->text.inlined && frame != last && bytes_equal(frame[1].text.address, frame->text.address))
            continue;
        vector_push(&reader->stacks.locations, location_of_chain(reader));
        reader->chain.count = 0;
    }
    return stack_builder_finish(&reader->stacks, reader->profile,
                                end_of_stack(sample, &last->text, reader->stacks.locations.count));
}

/* Where the text has no ids, each command stands for a process. */
static uint32_t thread_of(struct reader *reader, const struct script_header *header)
{
    struct profile *profile = reader->profile;
    uint32_t name = header->has_ids ? 0 : profile_intern_bytes(profile, header->command);
    uint32_t thread =
        id_map_intern(&reader->threads, header->has_ids ? id_pair((uint32_t)header->pid, (uint32_t)header->tid) : name,
                      (uint32_t)profile->threads.count);
    if (thread == profile->threads.count) {
        uint32_t process =
            id_map_intern(&reader->processes, id_pair((uint32_t)header->pid, name), (uint32_t)profile->processes.count);
        if (process == profile->processes.count)
            profile_add_process(profile, header->pid, interned_text(profile, header->command));
        profile_add_thread(profile, process, header->tid, nullptr);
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
static uint32_t metric_of(struct reader *reader, const struct script_header *header)
{
    struct profile *profile = reader->profile;
    struct bytes event = header->event;
    uint32_t name = event.size ? profile_intern_bytes(profile, event)
                               : profile_intern(profile, header->has_period ? "events" : "samples");
    uint64_t key = id_pair(name, header->has_period);
    uint32_t metric = id_map_find(&reader->metrics, key);
    if (metric == NO_ID && profile->metrics.count < PROFILE_MAX_METRICS) {
        bool is_time =
            header->has_period && (bytes_start_with(event, "cpu-clock") || bytes_start_with(event, "task-clock"));
        metric = profile_metric(profile, profile_text(profile, name), is_time ? "ns" : "count", false);
        id_map_set(&reader->metrics, key, metric);
    }
    return metric;
}

static struct error *add_sample(struct reader *reader, const struct script_batch *batch,
                                const struct scanned_sample *scanned)
{
    const struct script_header *header = &scanned->header;
    uint32_t metric = metric_of(reader, header);
    if (metric == NO_ID)
        return error_create("it has more than %d events, which is the most that Sonde reads", PROFILE_MAX_METRICS);
    struct sample sample = {.weight = header->has_period ? (int64_t)(header->period & INT64_MAX) : 1,
                            .thread = thread_of(reader, header),
                            .stack = stack_of(reader, batch, scanned),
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
    return nullptr;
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

static struct error *add_batch(struct reader *reader, const struct script_batch *batch)
{
    vector_for_each (comment, &batch->comments)
        read_comment(reader->profile, *comment);
    vector_for_each (sample, &batch->samples)
        TRY(add_sample(reader, batch, sample));
    return nullptr;
}

static struct error *read_samples(struct reader *reader, struct script_scanner *scanner)
{
    struct profile *profile = reader->profile;
    for (bool has_more = true; has_more;) {
        has_more = script_scan(scanner);
        TRY(add_batch(reader, &scanner->batch));
    }
    if (profile->metrics.count == 0)
        return error_create("this `perf script` text has no samples; print it without -F, or name the perf.data file");
    profile->run.lost_samples = scanner->lost_samples;
    text_lines_report(&scanner->lines, profile, "a sample's header or one of its frames, as `perf script` prints them");
    return nullptr;
}

static void reader_deinit(struct reader *reader)
{
    stack_builder_deinit(&reader->stacks);
    vector_deinit(&reader->symbols);
    hash_index_deinit(&reader->symbol_index);
    vector_deinit(&reader->chain);
    string_table_deinit(&reader->chains);
    vector_deinit(&reader->location_of_chain);
    id_map_deinit(&reader->threads);
    id_map_deinit(&reader->processes);
    id_map_deinit(&reader->metrics);
}

static struct error *perf_script_read(struct profile *profile, const struct input *input)
{
    CLEANUP(reader_deinit) struct reader reader = {profile};
    CLEANUP(script_scanner_deinit) struct script_scanner scanner;
    script_scanner_init(&scanner, input);
    return read_samples(&reader, &scanner);
}

const struct format perf_script_format = {
    .name = "perf script", .recognize = script_recognize, .read = perf_script_read};
