#include "formats/pprof/pprof.h"

#include "base/progress.h"
#include "formats/interchange.h"
#include "formats/pprof/tables.h"
#include "formats/protobuf.h"
#include "formats/text_lines.h"

#include <inttypes.h>

enum { FIELDS_TO_RECOGNIZE = 16, PROGRESS_STEP = 1 << 16, LONGEST_NAME = 256 };
enum { FREE_FRAMES = 1 << 20, MOST_FRAMES_PER_BYTE = 16, GO_CPU_DEPTH = 64 };

#define GO_RUNTIME_PREFIX "runtime."

/* What a sample's labels say of its thread. Names are indexes in the file's strings. */
struct thread_labels {
    uint64_t pid, tid, process_name, thread_name;
};

struct reader {
    struct profile *profile;
    struct pprof_tables tables;
    id_vector metric_of_column; /* NO_ID for the column of calls. */
    size_t samples_column, calls_column;
    bool has_callers, is_go_cpu_profile;
    struct string_table threads, processes; /* Keyed by their labels; an id is one more than the profile's. */
    struct stack_builder stacks;
    VECTOR(int64_t) values;
    uint64_t samples, damaged_samples;
};

/* The format has no magic number. Its first fields must all be ones that it defines, and one of them must hold
 * what text does not: a message that starts with a small field number, or the empty first string. */
static bool pprof_recognize(const struct input *input)
{
    struct cursor message = {.input = input->bytes};
    bool is_binary = false;
    struct protobuf_field field;
    for (size_t i = 0; i < FIELDS_TO_RECOGNIZE && protobuf_next(&message, &field); i++) {
        bool is_message = field.number < PPROF_STRING || field.number == PPROF_PERIOD_TYPE;
        bool has_bytes = is_message || field.number == PPROF_STRING;
        if (field.number >= PPROF_FIELD_COUNT)
            break;
        if (field.type != (has_bytes ? WIRE_BYTES : WIRE_VARINT) && field.number != PPROF_COMMENT)
            return false;
        if (is_message)
            is_binary |= bytes_start_with(field.bytes, "\x08") || bytes_start_with(field.bytes, "\x10");
        else if (has_bytes)
            is_binary |= field.bytes.size == 0;
    }
    return is_binary;
}

static const char *short_string(struct reader *reader, struct bytes text)
{
    return interned_text(reader->profile, bytes_slice(text, 0, LONGEST_NAME));
}

struct sample_type {
    struct bytes name, unit;
};

static struct sample_type read_sample_type(struct reader *reader, size_t column)
{
    uint64_t fields[PPROF_TYPE_FIELD_COUNT];
    protobuf_read_numbers(reader->tables.sample_types.items[column], fields, ARRAY_COUNT(fields));
    return (struct sample_type){pprof_string(&reader->tables, fields[PPROF_TYPE_NAME]),
                                pprof_string(&reader->tables, fields[PPROF_TYPE_UNIT])};
}

static uint16_t add_metric(struct reader *reader, size_t column)
{
    struct profile *profile = reader->profile;
    struct sample_type type = read_sample_type(reader, column);
    uint8_t decimals = scaled_unit_take_decimals(&type.unit);
    const char *name = type.name.size ? short_string(reader, type.name) : "value";
    const char *unit = bytes_are(type.unit, "nanoseconds") ? "ns"
                       : type.unit.size                    ? short_string(reader, type.unit)
                                                           : "count";
    /* Two columns with one name are still two metrics. */
    vector_push(&profile->metrics,
                (struct metric){profile_intern(profile, name), profile_intern(profile, unit), decimals});
    return (uint16_t)(profile->metrics.count - 1);
}

/* The default type, which is the last unless the file names one, becomes the first metric. */
static struct error *add_metrics(struct reader *reader)
{
    size_t count = reader->tables.sample_types.count;
    if (count == 0 || reader->tables.strings.count == 0)
        return error_create("this pprof profile is cut short or damaged, and its names are lost; copy it again");
    if (count > PROFILE_MAX_METRICS)
        return error_create("it has %zu sample types, and Sonde reads at most %d", count, PROFILE_MAX_METRICS);
    struct bytes wanted = pprof_string(&reader->tables, reader->tables.numbers[PPROF_DEFAULT_SAMPLE_TYPE]);
    size_t chosen = count - 1;
    for (size_t column = count; wanted.size && column-- > 0;)
        if (bytes_equal(read_sample_type(reader, column).name, wanted))
            chosen = column;
    add_metric(reader, chosen);
    for (size_t column = 0; column < count; column++) {
        struct sample_type type = read_sample_type(reader, column);
        bool is_count = bytes_are(type.unit, "count");
        if (is_count && bytes_are(type.name, PPROF_SAMPLES_TYPE) && count > 1)
            reader->samples_column = column;
        if (is_count && bytes_are(type.name, PPROF_CALLS_TYPE) && column != chosen && !reader->profile->run.has_calls) {
            reader->calls_column = column;
            reader->profile->run.has_calls = true;
            vector_push(&reader->metric_of_column, NO_ID);
        } else {
            vector_push(&reader->metric_of_column, column == chosen ? 0 : add_metric(reader, column));
        }
    }
    return nullptr;
}

static void read_comment(struct reader *reader, struct bytes comment)
{
    struct profile *profile = reader->profile;
    if (bytes_are(comment, PPROF_NO_CALLERS_COMMENT)) {
        reader->has_callers = false;
    } else if (bytes_are(comment, PPROF_CREATOR_COMMENT)) {
        reader->tables.is_from_sonde = true;
    } else if (bytes_take_prefix(&comment, PPROF_COMMAND_COMMENT)) {
        if (!profile->run.command)
            profile->run.command = profile_intern_bytes(profile, comment);
    } else if (bytes_take_prefix(&comment, PPROF_EXACT_COMMENT)) {
        vector_for_each (metric, &profile->metrics)
            metric->exact |= bytes_equal(profile_bytes(profile, metric->name), comment);
    } else if (comment.size) {
        profile_add_property(profile, "comment", "%s", short_string(reader, comment));
    }
}

static void read_facts(struct reader *reader)
{
    struct pprof_tables *tables = &reader->tables;
    reader->profile->run.start_unix_ns = tables->numbers[PPROF_TIME_NANOS];
    reader->profile->run.duration = tables->numbers[PPROF_DURATION_NANOS];
    for (size_t i = 0; i < MIN(tables->comments.count, PROFILE_MAX_METRICS); i++)
        read_comment(reader, pprof_string(tables, tables->comments.items[i]));
    if (!tables->is_from_sonde &&
        bytes_are(profile_bytes(reader->profile, reader->profile->metrics.items->name), "cpu"))
        vector_for_each (string, &tables->strings)
            reader->is_go_cpu_profile |= bytes_end_with(*string, ".go");
    if (pprof_string(tables, tables->numbers[PPROF_DROP_FRAMES]).size)
        profile_add_note(reader->profile, false,
                         "The file lists frames that pprof would drop. Sonde shows them; --hide leaves frames out.");
}

static void read_label(struct reader *reader, struct bytes message, struct thread_labels *labels)
{
    uint64_t fields[PPROF_LABEL_FIELD_COUNT];
    protobuf_read_numbers(message, fields, ARRAY_COUNT(fields));
    struct bytes key = pprof_string(&reader->tables, fields[PPROF_LABEL_KEY]);
    uint64_t text = fields[PPROF_LABEL_TEXT], number = fields[PPROF_LABEL_NUMBER];
    if (text)
        bytes_to_number(bytes_slice(pprof_string(&reader->tables, text), 0, LONGEST_NAME), 10, &number);
    if (bytes_are(key, PPROF_PID_LABEL))
        labels->pid = number;
    else if (bytes_are(key, PPROF_TID_LABEL) || bytes_are(key, "thread id") || bytes_are(key, "thread_id"))
        labels->tid = number;
    else if (bytes_are(key, PPROF_PROCESS_LABEL))
        labels->process_name = text;
    else if (bytes_are(key, PPROF_THREAD_LABEL) || bytes_are(key, "thread name") || bytes_are(key, "thread_name"))
        labels->thread_name = text;
}

static uint32_t id_of_labels(struct string_table *table, const struct thread_labels *labels)
{
    return string_table_intern(table, (struct bytes){(const uint8_t *)labels, sizeof *labels}) - 1;
}

static uint32_t thread_of(struct reader *reader, const struct thread_labels *labels)
{
    struct profile *profile = reader->profile;
    uint32_t thread = id_of_labels(&reader->threads, labels);
    if (thread < profile->threads.count)
        return thread;
    uint32_t process = id_of_labels(&reader->processes,
                                    &(struct thread_labels){.pid = labels->pid, .process_name = labels->process_name});
    if (process == profile->processes.count)
        profile_add_process(profile, (int32_t)labels->pid,
                            short_string(reader, pprof_string(&reader->tables, labels->process_name)));
    return profile_add_thread(profile, process, (int32_t)labels->tid,
                              short_string(reader, pprof_string(&reader->tables, labels->thread_name)));
}

static bool push_location(struct reader *reader, uint64_t id)
{
    uint32_t location = pprof_location(&reader->tables, id);
    vector_push(&reader->stacks.locations, location);
    return location != NO_ID;
}

/* Repeated numbers may come packed or one to a field. */
static bool parse_sample(struct reader *reader, struct bytes bytes, struct thread_labels *labels)
{
    reader->stacks.locations.count = reader->values.count = 0;
    struct cursor message = {.input = bytes};
    bool intact = true;
    for (struct protobuf_field field; protobuf_next(&message, &field);) {
        struct cursor packed = {.input = field.bytes};
        if (field.number == PPROF_SAMPLE_LOCATION) {
            intact &= field.type == WIRE_BYTES || push_location(reader, field.value);
            while (cursor_remaining(&packed))
                intact &= push_location(reader, cursor_varint(&packed));
        } else if (field.number == PPROF_SAMPLE_VALUE) {
            if (field.type != WIRE_BYTES)
                vector_push(&reader->values, (int64_t)field.value);
            while (cursor_remaining(&packed))
                vector_push(&reader->values, (int64_t)cursor_varint(&packed));
        } else if (field.number == PPROF_SAMPLE_LABEL) {
            read_label(reader, field.bytes, labels);
        }
        intact &= !packed.failed;
    }
    return intact && !message.failed && reader->values.count == reader->metric_of_column.count;
}

static bool is_truncation_mark(const struct profile *profile, uint32_t location)
{
    return profile->locations.items[location].frame_count == 1 &&
           strcmp(profile_function_name(profile, profile_outermost_frame(profile, location)->function),
                  TRUNCATED_NAME) == 0;
}

/* Go's CPU profiler keeps a stack's innermost frames and does not say when it drops the rest. It then finishes the
 * last inlined chain. Other profilers of Go programs reach the runtime's own start. */
static bool is_at_go_limit(const struct reader *reader)
{
    const struct profile *profile = reader->profile;
    const id_vector *locations = &reader->stacks.locations;
    if (!reader->is_go_cpu_profile || locations->count > GO_CPU_DEPTH)
        return false;
    size_t inner = 0;
    for (size_t i = 0; i + 1 < locations->count; i++)
        inner += profile->locations.items[locations->items[i]].frame_count;
    uint32_t last = *vector_last(locations);
    return inner < GO_CPU_DEPTH && inner + profile->locations.items[last].frame_count >= GO_CPU_DEPTH &&
           !bytes_start_with(
               bytes_of_string(profile_function_name(profile, profile_outermost_frame(profile, last)->function)),
               GO_RUNTIME_PREFIX);
}

static uint32_t finish_stack(struct reader *reader)
{
    struct profile *profile = reader->profile;
    id_vector *locations = &reader->stacks.locations;
    enum stack_end end = reader->has_callers ? STACK_WHOLE : STACK_NOT_RECORDED;
    if (locations->count == 0) {
        vector_push(locations, profile_named_location(profile, "[unknown]", MODULE_UNKNOWN, "[unknown]"));
        end = STACK_CUT_BY_SOURCE;
    } else if (locations->count > 1 && is_truncation_mark(profile, *vector_last(locations))) {
        locations->count--;
        end = STACK_CUT_BY_SOURCE;
    } else if (is_at_go_limit(reader)) {
        end = STACK_DEPTH_LIMIT;
    }
    return stack_builder_finish(&reader->stacks, profile, end);
}

static void read_sample(struct reader *reader, struct bytes bytes)
{
    struct thread_labels labels = {};
    if (!parse_sample(reader, bytes, &labels)) {
        reader->damaged_samples++;
        return;
    }
    struct profile *profile = reader->profile;
    const int64_t *values = reader->values.items;
    struct cost cost = {.thread = thread_of(reader, &labels), .stack = finish_stack(reader)};
    uint64_t samples = reader->samples_column == SIZE_MAX ? 0 : (uint64_t)MAX(values[reader->samples_column], 0);
    for (size_t column = 0; column < reader->values.count; column++) {
        if (values[column] == 0)
            continue;
        cost.metric = (uint16_t)reader->metric_of_column.items[column];
        cost.value = values[column];
        cost.samples = cost.metric == 0 || column == reader->samples_column ? samples : 0;
        if (column != reader->calls_column)
            profile_add_cost(profile, cost);
        else if (cost.value > 0)
            vector_push(&profile->call_counts, (struct call_count){cost.thread, cost.stack, (uint64_t)cost.value});
    }
}

static struct error *report_damage(const struct reader *reader, size_t input_size)
{
    if (reader->samples && reader->damaged_samples == reader->samples)
        return error_create("none of this pprof profile's samples can be read, so it is damaged; copy it again");
    if (reader->tables.intact_size < input_size)
        profile_add_note(reader->profile, true, "The file is damaged or cut short at byte %zu; the rest is left out.",
                         reader->tables.intact_size);
    if (reader->damaged_samples)
        profile_add_note(reader->profile, true, "%" PRIu64 " of %" PRIu64 " samples are damaged and were skipped.",
                         reader->damaged_samples, reader->samples);
    if (reader->tables.lacks_entries)
        profile_add_note(reader->profile, true, "The file refers to names that it lacks: it is damaged or cut short.");
    return nullptr;
}

/* A byte refers to a location with any number of inlined frames, so a small file could describe a vast tree. */
static struct error *check_expansion(const struct profile *profile, size_t input_size)
{
    uint64_t frames = 0;
    for (size_t id = STACK_ROOT_COUNT; id < profile->stacks.count; id++)
        frames += profile->locations.items[profile->stacks.items[id].location].frame_count;
    if (frames <= FREE_FRAMES + (uint64_t)input_size * MOST_FRAMES_PER_BYTE)
        return nullptr;
    return error_create("its stacks hold over %d inlined frames for each byte, so it is damaged; copy it again",
                        MOST_FRAMES_PER_BYTE);
}

static struct error *read_profile(struct reader *reader, struct bytes input)
{
    TRY(add_metrics(reader));
    read_facts(reader);
    struct cursor message = {.input = input};
    for (struct protobuf_field field; protobuf_next(&message, &field);) {
        if (field.number != PPROF_SAMPLE)
            continue;
        read_sample(reader, field.bytes);
        if (++reader->samples % PROGRESS_STEP == 0)
            progress_report("Reading", message.offset, input.size);
    }
    TRY(check_expansion(reader->profile, input.size));
    return report_damage(reader, input.size);
}

static struct error *pprof_read(struct profile *profile, const struct input *input)
{
    struct reader reader = {
        .profile = profile, .samples_column = SIZE_MAX, .calls_column = SIZE_MAX, .has_callers = true};
    pprof_tables_init(&reader.tables, profile, input->bytes);
    struct error *error = read_profile(&reader, input->bytes);
    pprof_tables_deinit(&reader.tables);
    stack_builder_deinit(&reader.stacks);
    string_table_deinit(&reader.threads);
    string_table_deinit(&reader.processes);
    vector_deinit(&reader.metric_of_column);
    vector_deinit(&reader.values);
    return error;
}

const struct format pprof_format = {
    .name = "pprof", .recognize = pprof_recognize, .read = pprof_read, .write = pprof_write, .is_binary = true};
