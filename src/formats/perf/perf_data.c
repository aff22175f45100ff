/* Reads perf.data files by putting their records in time order and feeding them to the decoder of live recordings. */
#include "base/progress.h"
#include "formats/perf/decoder.h"
#include "formats/perf/early_names.h"
#include "formats/perf/jit_files.h"
#include "formats/perf/record_queue.h"
#include "formats/perf/record_stream.h"
#include "formats/perf/simpleperf.h"

#include <inttypes.h>
#include <time.h>

/* A file that never says which records may be released is still read in bounded memory. */
enum { MOST_QUEUED_RECORDS = 1 << 20, MOST_QUEUED_BYTES = 256 << 20 };
enum { LAST_KNOWN_KERNEL_RECORD = 21, LAST_KNOWN_TOOL_RECORD = 84 };

struct source {
    struct record_stream stream;
    uint64_t latest_ns;
    bool has_ended;
};

struct reader {
    struct profile *profile;
    struct perf_file file;
    struct process_table processes;
    struct unwinder *unwinder;
    struct perf_decoder decoder;
    struct file_modules modules;
    struct simpleperf_symbols stored_symbols;
    struct jit_files *jit_files;
    struct record_queue queue;
    struct early_names early_names;
    VECTOR(struct source) sources;
    size_t events_with_metrics;
    uint64_t latest_ns, round_ns; /* The newest time so far, and as of the end of the last round. */
    uint64_t unknown_records, total_size, done_size;
    bool has_begun, has_processor_trace;
};

static void reader_deinit(struct reader *reader)
{
    vector_for_each (source, &reader->sources)
        record_stream_deinit(&source->stream);
    vector_deinit(&reader->sources);
    record_queue_deinit(&reader->queue);
    early_names_deinit(&reader->early_names);
    jit_files_destroy(reader->jit_files);
    simpleperf_symbols_deinit(&reader->stored_symbols);
    file_modules_deinit(&reader->modules);
    reader->decoder.events = (struct perf_events){}; /* The file's. */
    perf_decoder_deinit(&reader->decoder);
    unwinder_destroy(reader->unwinder);
    process_table_deinit(&reader->processes);
    perf_file_deinit(&reader->file);
}

static void adjust_simpleperf_mapping(void *context, struct perf_mapping *mapping, bool is_kernel)
{
    simpleperf_adjust_mapping(context, mapping, is_kernel);
}

static void describe_run(struct reader *reader)
{
    static const struct {
        const char *name;
        enum perf_feature feature;
    } properties[] = {{"host", FEATURE_HOST}, {"cpu", FEATURE_CPU}, {"perf_version", FEATURE_VERSION}};
    const struct perf_file *file = &reader->file;
    for (size_t i = 0; i < ARRAY_COUNT(properties); i++)
        if (*perf_file_string(file, properties[i].feature))
            profile_add_property(reader->profile, properties[i].name, "%s",
                                 perf_file_string(file, properties[i].feature));
    if (*perf_file_string(file, FEATURE_RELEASE))
        profile_add_property(reader->profile, "kernel", "%s %s", perf_file_string(file, FEATURE_RELEASE),
                             perf_file_string(file, FEATURE_ARCH));
    AUTO_VECTOR struct buffer command = {};
    struct cursor words = file->features[FEATURE_COMMAND];
    for (uint32_t count = cursor_u32(&words); count && cursor_remaining(&words); count--)
        buffer_printf(&command, "%s%s", command.count ? " " : "", perf_take_string(&words));
    reader->profile->run.command = profile_intern_bytes(reader->profile, buffer_bytes(&command));
}

/* Waits for the first record that needs it, since in pipe mode the features come as records. */
static void begin(struct reader *reader)
{
    if (reader->has_begun)
        return;
    reader->has_begun = true;
    describe_run(reader);
    file_modules_init(&reader->modules, reader->profile, &reader->file);
    reader->processes.choose_module = file_modules_choose;
    reader->processes.choose_module_context = &reader->modules;
    struct perf_decoder *decoder = &reader->decoder;
    decoder->isa = perf_file_isa(&reader->file);
    if (perf_file_is_simpleperf(&reader->file)) {
        simpleperf_symbols_init(&reader->stored_symbols, &reader->modules);
        decoder->adjust_mapping = adjust_simpleperf_mapping;
        decoder->context = &reader->stored_symbols;
        vector_for_each (event, &reader->file.events.list)
            decoder->chains_are_unwound |= (event->attr.sample_type & PERF_SAMPLE_STACK_USER) != 0;
    }
}

static void start_clock(struct reader *reader, uint64_t start_ns)
{
    reader->decoder.start_ns = reader->modules.start_ns = start_ns;
    reader->profile->run.start_unix_ns = file_modules_start_unix_ns(&reader->modules);
}

static bool is_dummy(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_DUMMY;
}

/* The default metric should have samples, which takes a look ahead: usually only as far as the first sample. */
static uint32_t first_sampled_event(const struct reader *reader)
{
    const struct perf_events *events = &reader->file.events;
    uint32_t wanted = 0, first = NO_ID;
    while (wanted + 1 < events->list.count && is_dummy(&events->list.items[wanted].attr))
        wanted++;
    for (size_t i = 0; i < reader->sources.count && first > wanted && wanted + 1 < events->list.count; i++) {
        const struct record_stream *source = &reader->sources.items[i].stream;
        CLEANUP(record_stream_deinit)
        struct record_stream stream = {{source->input.input, .big_endian = events->big_endian}, source->is_mapped};
        for (struct stream_record next; first > wanted && record_stream_next(&stream, &next);) {
            struct perf_record record = perf_record_open(events, next.bytes);
            struct perf_sample sample;
            if (next.type == PERF_RECORD_SAMPLE && perf_record_parse_sample(events, &record, &sample))
                first = MIN(first, sample.event);
        }
    }
    return first == NO_ID ? wanted : first;
}

static void add_metric(struct reader *reader, uint32_t index)
{
    struct perf_event *event = &reader->file.events.list.items[index];
    const struct perf_event_attr *attr = &event->attr;
    bool is_clock = attr->type == PERF_TYPE_SOFTWARE &&
                    (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
    bool has_periods = attr->sample_type & PERF_SAMPLE_PERIOD || !attr->freq;
    const char *name = perf_file_event_name(&reader->file, index), *unit = is_clock && has_periods ? "ns" : "count";
    size_t known = reader->profile->metrics.count;
    event->metric = profile_metric(reader->profile, name, unit, false);
    if (event->metric < known) /* Two events with one name still must not mix. */
        event->metric = profile_metric(reader->profile,
                                       arena_printf(&reader->file.arena, "%s#%" PRIu32, name, index + 1), unit, false);
}

static void add_metrics(struct reader *reader)
{
    size_t count = reader->file.events.list.count;
    uint32_t first = reader->events_with_metrics == 0 && count ? first_sampled_event(reader) : NO_ID;
    if (first != NO_ID)
        add_metric(reader, first);
    for (uint32_t i = (uint32_t)reader->events_with_metrics; i < count; i++)
        if (i != first && !is_dummy(&reader->file.events.list.items[i].attr))
            add_metric(reader, i);
    reader->events_with_metrics = count;
}

static void take_in_order(void *context, struct bytes record)
{
    struct reader *reader = context;
    /* simpleperf dates its mappings of generated code from when that was made, long before the recording. */
    if (UNLIKELY(!reader->decoder.start_ns) &&
        !(reader->decoder.adjust_mapping && perf_record_open(&reader->file.events, record).type == PERF_RECORD_MMAP2))
        start_clock(reader, perf_record_time_ns(&reader->file.events, record));
    perf_decoder_take(&reader->decoder, record);
    early_names_offer(&reader->early_names, reader->profile);
}

/* Most files have no generated code, and where to look for its names depends on what earlier records showed. */
static void update_jit(void *context, uint32_t process, uint64_t time)
{
    struct reader *reader = context;
    const struct perf_event_attr *attr = &reader->file.events.list.items[0].attr;
    if (!reader->decoder.start_ns && attr->sample_type & PERF_SAMPLE_TIME)
        return;
    reader->jit_files = jit_files_create(
        &reader->processes,
        (struct jit_search){.same_machine = reader->modules.same_machine || reader->modules.has_local_files,
                            .directory = reader->file.directory,
                            .clock_is_monotonic = attr->use_clockid && attr->clockid == CLOCK_MONOTONIC,
                            .start_ns = reader->decoder.start_ns});
    reader->processes.update_jit(reader->processes.update_jit_context, process, time);
}

static void release(struct reader *reader, uint64_t until_ns)
{
    reader->decoder.events = reader->file.events;
    record_queue_release(&reader->queue, until_ns, take_in_order, reader);
}

static void take_kernel_record(struct reader *reader, struct source *source, const struct stream_record *record)
{
    struct perf_events *events = &reader->file.events;
    if (events->list.count == 0) {
        reader->decoder.damaged_records++;
        return;
    }
    begin(reader);
    if (record->type == PERF_RECORD_SAMPLE && reader->events_with_metrics < events->list.count)
        add_metrics(reader);
    uint64_t time_ns = perf_record_time_ns(events, record->bytes);
    source->latest_ns = MAX(source->latest_ns, time_ns);
    reader->latest_ns = MAX(reader->latest_ns, time_ns);
    record_queue_push(&reader->queue, time_ns, record->bytes, record->is_unpacked);
    if (!events->list.items[0].attr.sample_id_all) /* Only samples have times, so the file's order is all there is. */
        release(reader, UINT64_MAX);
    else if (reader->queue.records.count > MOST_QUEUED_RECORDS || reader->queue.copied_size > MOST_QUEUED_BYTES)
        release(reader, record_queue_middle_time(&reader->queue));
}

static void take_record(struct reader *reader, struct source *source, const struct stream_record *next)
{
    uint32_t type = next->type;
    reader->unknown_records += (type > LAST_KNOWN_KERNEL_RECORD && type < RECORD_ATTR) ||
                               (type > LAST_KNOWN_TOOL_RECORD && type < RECORD_SIMPLEPERF_FIRST);
    reader->has_processor_trace |= type == RECORD_AUXTRACE;
    if (type < RECORD_ATTR) {
        take_kernel_record(reader, source, next);
    } else if (type == RECORD_FINISHED_ROUND && reader->sources.count == 1) {
        /* Each round empties every buffer once, so only the round before last is sure to have nothing older. */
        release(reader, reader->round_ns);
        reader->round_ns = reader->latest_ns;
    } else {
        struct perf_record record = perf_record_open(&reader->file.events, next->bytes);
        reader->decoder.damaged_records += !perf_file_take_record(&reader->file, &record);
        if (type == RECORD_BUILD_ID) {
            begin(reader);
            file_modules_add_build_id(&reader->modules, &record);
        }
    }
}

/* Of several files, the one that is furthest behind in time. */
static struct source *next_source(struct reader *reader)
{
    struct source *next = nullptr;
    vector_for_each (source, &reader->sources)
        if (!source->has_ended && (!next || source->latest_ns < next->latest_ns))
            next = source;
    return next;
}

static void add_source(struct reader *reader, struct bytes records, bool is_mapped)
{
    vector_push(&reader->sources,
                (struct source){{{records, .big_endian = reader->file.events.big_endian}, .is_mapped = is_mapped}});
    reader->total_size += records.size;
}

static void read_records(struct reader *reader)
{
    add_source(reader, reader->file.data, reader->file.is_mapped);
    vector_for_each (part, &reader->file.parts)
        add_source(reader, part->bytes, true);
    for (struct source *source; (source = next_source(reader));) {
        struct stream_record record;
        size_t released_size = source->stream.released_size;
        source->has_ended = !record_stream_next(&source->stream, &record);
        if (!source->has_ended)
            take_record(reader, source, &record);
        if (UNLIKELY(source->stream.released_size != released_size)) {
            reader->done_size += source->stream.released_size - released_size;
            progress_report("Reading", reader->done_size, reader->total_size);
        }
    }
    begin(reader);
    add_metrics(reader);
    release(reader, UINT64_MAX);
}

static void note_losses(struct reader *reader)
{
    struct profile *profile = reader->profile;
    const struct perf_file *file = &reader->file;
    vector_for_each (source, &reader->sources) {
        const struct record_stream *stream = &source->stream;
        uint64_t size = stream->input.input.size + file->missing_data, lost = size - stream->record_offset;
        if (stream->fault == STREAM_DAMAGED)
            profile_add_note(profile, true,
                             "A record is damaged; the last %" PRIu64 " of %" PRIu64
                             " bytes of records were skipped. Copy or record the file again.",
                             lost, size);
        else if (stream->fault == STREAM_TOO_DENSE)
            profile_add_note(profile, true,
                             "The compressed records expand more than any recording's do; the last %" PRIu64
                             " of %" PRIu64 " bytes were skipped. Record again without -z.",
                             lost, size);
        else if (file->missing_data)
            profile_add_note(profile, true,
                             "The file is cut short; the last %" PRIu64 " of %" PRIu64
                             " bytes of records are missing, and the build ids with them. Copy it again.",
                             lost, size);
        else if (stream->fault == STREAM_CUT_SHORT && !file->is_unfinished)
            profile_add_note(profile, true,
                             "The file is cut short in the middle of a record; what came after is missing.");
    }
    if (file->is_unfinished)
        profile_add_note(
            profile, true,
            "perf was killed before it finished the file, so the last samples and the build ids are missing.");
    if (file->missing_features)
        profile_add_note(profile, true,
                         "The file's end is cut short or damaged; %zu of its sections of build ids, event "
                         "names and the like were skipped.",
                         file->missing_features);
    if (reader->decoder.damaged_records)
        profile_add_note(profile, true, "Damaged records skipped: %" PRIu64 ".", reader->decoder.damaged_records);
    if (reader->unknown_records)
        profile_add_note(profile, false, "Records of unknown types skipped: %" PRIu64 ".", reader->unknown_records);
    if (reader->has_processor_trace)
        profile_add_note(profile, false,
                         "The processor trace in the file was skipped; `perf inject --itrace` turns it into samples.");
}

static struct error *read_perf_data(struct profile *profile, const struct input *input)
{
    CLEANUP(reader_deinit) struct reader reader = {profile};
    TRY(perf_file_init(&reader.file, input));
    process_table_init(&reader.processes, profile);
    reader.processes.update_jit = update_jit;
    reader.processes.update_jit_context = &reader;
    reader.unwinder = unwinder_create(&reader.processes);
    perf_decoder_init(&reader.decoder, &reader.processes, reader.unwinder);
    read_records(&reader);
    if (profile->metrics.count == 0)
        return error_create("it ends before it says which events it holds; copy or record it again");

    uint64_t duration = reader.latest_ns - MIN(reader.latest_ns, reader.decoder.start_ns);
    profile->run.duration = MAX(profile->run.duration, duration);
    process_table_finish(&reader.processes, profile->run.duration);
    if (reader.jit_files)
        jit_files_finish(reader.jit_files);
    note_losses(&reader);
    return nullptr;
}

const struct format perf_data_format = {
    .name = "perf.data",
    .recognize = perf_file_recognize,
    .read = read_perf_data,
    .dump = perf_file_dump,
};
