#include "formats/pprof/pprof.h"

#include "base/gzip.h"
#include "formats/interchange.h"
#include "formats/pprof/schema.h"
#include "formats/protobuf.h"
#include "render/text.h"

#include <ctype.h>

enum { MOST_METRICS = 256, GZIP_LEVEL = 1, GZIP_MEMBER_SIZE = 64 << 20 };

/* The model keeps offsets, not where modules were loaded, so each gets a range of addresses of its own. */
constexpr uint64_t MODULE_SPACING = (uint64_t)1 << 36;

/* A pprof sample. A run of instructions makes one for each, and these share a row of values. */
struct sample_key {
    uint32_t thread, stack, part, row;
};

struct pprof_encoder {
    const struct profile *profile;
    enum pprof_dialect dialect;
    id_vector metrics; /* The first columns. */
    size_t column_count, samples_column, calls_column;
    VECTOR(struct sample_key) keys;
    VECTOR(int64_t) values; /* Rows of columns. */
    int64_t period;
    bool has_callers;
};

struct offset_range {
    uint64_t lowest, highest;
};

struct message {
    const struct pprof_encoder *encoder;
    const struct profile *profile;
    struct buffer *out;
    FILE *file; /* If there is one, `out` goes there whenever it is large. */
    struct buffer part, inner, text;
    struct string_table strings;
    id_vector locations;        /* In order of first use. NO_ID stands for the mark of a truncated stack. */
    uint32_t *location_numbers; /* The mark's, then each location's; 0 until it is used. */
    struct numbering functions; /* By function and file. */
    struct numbering modules;
    VECTOR(struct offset_range) ranges; /* For each of `modules`. */
};

static const struct location *leaf_of(const struct profile *profile, uint32_t stack)
{
    return &profile->locations.items[profile->stacks.items[stack].location];
}

static int64_t *values_of(struct pprof_encoder *encoder, struct id_map *rows, uint32_t thread, uint32_t stack)
{
    if (encoder->dialect == PPROF_FOR_SERVER)
        thread = NO_ID;
    uint32_t new_row = (uint32_t)rows->count, row = id_map_intern(rows, id_pair(thread, stack), new_row);
    if (row == new_row) {
        for (uint32_t part = 0; part < MAX(leaf_of(encoder->profile, stack)->part_count, 1); part++)
            vector_push(&encoder->keys, (struct sample_key){thread, stack, part, row});
        vector_extend(&encoder->values, encoder->column_count);
    }
    return encoder->values.items + row * encoder->column_count;
}

static void add_to(int64_t *sum, int64_t value)
{
    *sum = cost_add(*sum, value);
}

static void choose_columns(struct pprof_encoder *encoder)
{
    const struct profile *profile = encoder->profile;
    int64_t total = 0, samples = 0;
    vector_for_each (cost, &profile->costs) {
        if (cost->metric == encoder->metrics.items[0]) {
            add_to(&total, cost->value);
            add_to(&samples, (int64_t)cost->samples);
        }
    }
    encoder->period = samples > 0 ? MAX(total / samples, 1) : 1;
    bool adds_samples = samples > 0;
    vector_for_each (metric, &encoder->metrics)
        adds_samples &= strcmp(profile_text(profile, profile->metrics.items[*metric].name), PPROF_SAMPLES_TYPE) != 0;
    bool for_file = encoder->dialect == PPROF_FOR_FILE;
    encoder->column_count = encoder->metrics.count;
    encoder->samples_column = for_file && adds_samples ? encoder->column_count++ : SIZE_MAX;
    encoder->calls_column = for_file && profile->call_counts.count ? encoder->column_count++ : SIZE_MAX;
}

static void sum_samples(struct pprof_encoder *encoder, const uint32_t *column_of_metric)
{
    const struct profile *profile = encoder->profile;
    struct id_map rows = {};
    vector_for_each (cost, &profile->costs) {
        uint32_t column = column_of_metric[cost->metric];
        if (column == NO_ID || cost->value == 0)
            continue;
        int64_t *values = values_of(encoder, &rows, cost->thread, cost->stack);
        add_to(&values[column], cost->value);
        if (column == 0 && encoder->samples_column != SIZE_MAX)
            add_to(&values[encoder->samples_column], (int64_t)cost->samples);
    }
    vector_for_each (count, &profile->call_counts)
        if (count->calls && encoder->calls_column != SIZE_MAX)
            add_to(&values_of(encoder, &rows, count->thread, count->stack)[encoder->calls_column],
                   (int64_t)count->calls);
    id_map_deinit(&rows);
}

struct error *pprof_encoder_create(const struct export_request *request, enum pprof_dialect dialect,
                                   struct pprof_encoder **out)
{
    TRY(check_spelled_out_size(request->profile, "pprof", SPELL_EACH_INSTRUCTION));
    struct pprof_encoder *encoder = *out = memory_zeroed(1, sizeof *encoder);
    *encoder = (struct pprof_encoder){
        .profile = request->profile, .dialect = dialect, .has_callers = profile_has_callers(request->profile)};
    AUTO_FREE uint32_t *column_of_metric = export_list_metrics(request, MOST_METRICS, &encoder->metrics);
    choose_columns(encoder);
    sum_samples(encoder, column_of_metric);
    return nullptr;
}

void pprof_encoder_destroy(struct pprof_encoder *encoder)
{
    if (!encoder)
        return;
    vector_deinit(&encoder->metrics);
    vector_deinit(&encoder->keys);
    vector_deinit(&encoder->values);
    free(encoder);
}

size_t pprof_encoder_sample_count(const struct pprof_encoder *encoder)
{
    return encoder->keys.count;
}

/* pprof's ids start at 1. */
static uint32_t number_of(struct numbering *numbering, uint64_t key)
{
    return numbering_index(numbering, key) + 1;
}

/* Protocol Buffers allow only valid UTF-8. */
static uint32_t string_of(struct message *message, const char *text)
{
    return string_table_intern(&message->strings, bytes_of_string(text_made_safe(text, &message->text)));
}

static uint32_t copy_string(struct message *message, uint32_t string)
{
    return string_of(message, profile_text(message->profile, string));
}

static uint32_t type_name_of(struct message *message, uint32_t metric)
{
    AUTO_FREE char *name =
        memory_printf("%s", profile_text(message->profile, message->profile->metrics.items[metric].name));
    if (message->encoder->dialect == PPROF_FOR_FILE)
        return string_of(message, name);
    if (strcmp(name, "cpu-time") == 0)
        return string_of(message, "cpu");
    for (char *at = name; *at; at++)
        *at = isalnum((unsigned char)*at) ? (char)tolower(*at) : '_';
    return string_of(message, name);
}

static void write_type(struct message *message, unsigned field, uint32_t name, const char *unit)
{
    protobuf_append_number(&message->part, PPROF_TYPE_NAME, name);
    protobuf_append_number(&message->part, PPROF_TYPE_UNIT, string_of(message, unit));
    protobuf_append_part(message->out, field, &message->part);
}

static void write_metric_type(struct message *message, unsigned field, uint32_t metric)
{
    struct unit unit = unit_of_metric(message->profile, (uint16_t)metric);
    AUTO_FREE char *scaled = scaled_unit_format(strcmp(unit.name, "ns") ? unit.name : "nanoseconds", unit.decimals);
    write_type(message, field, type_name_of(message, metric), scaled);
}

static void write_comment(struct message *message, const char *prefix, uint32_t string)
{
    AUTO_FREE char *comment = memory_printf("%s%s", prefix, profile_text(message->profile, string));
    protobuf_append_number(message->out, PPROF_COMMENT, string_of(message, comment));
}

static void write_header(struct message *message)
{
    const struct pprof_encoder *encoder = message->encoder;
    const struct profile *profile = message->profile;
    vector_for_each (metric, &encoder->metrics)
        write_metric_type(message, PPROF_SAMPLE_TYPE, *metric);
    if (encoder->samples_column != SIZE_MAX)
        write_type(message, PPROF_SAMPLE_TYPE, string_of(message, PPROF_SAMPLES_TYPE), "count");
    if (encoder->calls_column != SIZE_MAX)
        write_type(message, PPROF_SAMPLE_TYPE, string_of(message, PPROF_CALLS_TYPE), "count");
    write_metric_type(message, PPROF_PERIOD_TYPE, encoder->metrics.items[0]);
    protobuf_append_number(message->out, PPROF_PERIOD, (uint64_t)encoder->period);
    protobuf_append_number(message->out, PPROF_DEFAULT_SAMPLE_TYPE, type_name_of(message, encoder->metrics.items[0]));
    protobuf_append_number(message->out, PPROF_TIME_NANOS, profile->run.start_unix_ns);
    if (strcmp(profile_text(profile, profile->run.time_unit), "ns") == 0)
        protobuf_append_number(message->out, PPROF_DURATION_NANOS, profile->run.duration);
    if (encoder->dialect == PPROF_FOR_SERVER)
        return;
    write_comment(message, PPROF_CREATOR_COMMENT, 0);
    if (profile->run.command)
        write_comment(message, PPROF_COMMAND_COMMENT, profile->run.command);
    vector_for_each (metric, &encoder->metrics)
        if (profile->metrics.items[*metric].exact)
            write_comment(message, PPROF_EXACT_COMMENT, profile->metrics.items[*metric].name);
    if (!encoder->has_callers)
        write_comment(message, PPROF_NO_CALLERS_COMMENT, 0);
}

static void append_label(struct message *message, struct buffer *labels, const char *key, unsigned field, int64_t value)
{
    if (value == 0)
        return;
    protobuf_append_number(&message->inner, PPROF_LABEL_KEY, string_of(message, key));
    protobuf_append_number(&message->inner, field, (uint64_t)value);
    protobuf_append_part(labels, PPROF_SAMPLE_LABEL, &message->inner);
}

static void encode_labels(struct message *message, uint32_t thread_id, struct buffer *labels)
{
    const struct thread *thread = &message->profile->threads.items[thread_id];
    const struct process *process = &message->profile->processes.items[thread->process];
    labels->count = 0;
    append_label(message, labels, PPROF_PID_LABEL, PPROF_LABEL_NUMBER, process->pid);
    append_label(message, labels, PPROF_TID_LABEL, PPROF_LABEL_NUMBER, thread->tid);
    append_label(message, labels, PPROF_PROCESS_LABEL, PPROF_LABEL_TEXT, copy_string(message, process->name));
    append_label(message, labels, PPROF_THREAD_LABEL, PPROF_LABEL_TEXT, copy_string(message, thread->name));
}

static void append_location_number(struct message *message, struct buffer *out, uint32_t location)
{
    uint32_t *number = &message->location_numbers[(uint32_t)(location + 1)];
    if (*number == 0) {
        vector_push(&message->locations, location);
        *number = (uint32_t)message->locations.count;
    }
    buffer_append_varint(out, *number);
}

static void encode_callers(struct message *message, uint32_t stack, struct buffer *callers)
{
    const struct stack *stacks = message->profile->stacks.items;
    callers->count = 0;
    for (; !stack_is_root(stack); stack = stacks[stack].parent)
        append_location_number(message, callers, stacks[stack].location);
    if (stack != STACK_WHOLE && message->encoder->has_callers)
        append_location_number(message, callers, NO_ID);
}

/* The instructions of a run share its cost. The first has any remainder, and all that is only counted. */
static void append_values(struct message *message, struct sample_key key, uint32_t part_count)
{
    const struct pprof_encoder *encoder = message->encoder;
    for (size_t column = 0; column < encoder->column_count; column++) {
        int64_t value = encoder->values.items[key.row * encoder->column_count + column];
        int64_t share = part_count > 1 && column < encoder->metrics.count ? value / part_count : 0;
        buffer_append_varint(&message->inner, (uint64_t)(key.part ? share : value - share * (part_count - 1)));
    }
    protobuf_append_part(&message->part, PPROF_SAMPLE_VALUE, &message->inner);
}

/* Members of a gzip file read as one stream. A few readers stop after the first, so a usual file has only one. */
static void write_gzip_member(struct buffer *plain, FILE *file)
{
    AUTO_VECTOR struct buffer packed = {};
    buffer_append_gzip(&packed, buffer_bytes(plain), GZIP_LEVEL);
    fwrite(packed.items, 1, packed.count, file);
    plain->count = 0;
}

static void write_samples(struct message *message, size_t first, size_t end)
{
    const struct profile *profile = message->profile;
    AUTO_VECTOR struct buffer labels = {};
    AUTO_VECTOR struct buffer callers = {};
    uint32_t labelled_thread = NO_ID, encoded_parent = NO_ID;
    for (size_t i = first; i < end; i++) {
        struct sample_key key = message->encoder->keys.items[i];
        struct stack stack = profile->stacks.items[key.stack];
        const struct location *leaf = leaf_of(profile, key.stack);
        if (key.thread != labelled_thread)
            encode_labels(message, labelled_thread = key.thread, &labels);
        if (stack.parent != encoded_parent)
            encode_callers(message, encoded_parent = stack.parent, &callers);
        append_location_number(message, &message->inner,
                               leaf->part_count ? profile->run_parts.items[leaf->first_part + key.part]
                                                : stack.location);
        buffer_append(&message->inner, callers.items, callers.count);
        protobuf_append_part(&message->part, PPROF_SAMPLE_LOCATION, &message->inner);
        append_values(message, key, MAX(leaf->part_count, 1));
        buffer_append(&message->part, labels.items, labels.count);
        protobuf_append_part(message->out, PPROF_SAMPLE, &message->part);
        if (message->file && message->out->count >= GZIP_MEMBER_SIZE)
            write_gzip_member(message->out, message->file);
    }
}

static bool has_address(const struct location *location)
{
    return location->kind == LOCATION_EXECUTING || location->kind == LOCATION_RETURN;
}

/* pprof wants an address inside the call, not the one after it. */
static uint64_t instruction_offset(const struct location *location)
{
    return location->offset - (location->kind == LOCATION_RETURN && location->offset);
}

static void number_module(struct message *message, const struct location *location)
{
    uint32_t id = number_of(&message->modules, location->module);
    if (id > message->ranges.count)
        vector_push(&message->ranges, (struct offset_range){UINT64_MAX, 0});
    struct offset_range *range = &message->ranges.items[id - 1];
    if (has_address(location)) {
        range->lowest = MIN(range->lowest, instruction_offset(location));
        range->highest = MAX(range->highest, instruction_offset(location));
    }
}

/* The first mapping counts as the main program. */
static void number_modules(struct message *message)
{
    const struct profile *profile = message->profile;
    for (int programs_only = 1; programs_only >= 0; programs_only--) {
        vector_for_each (key, &message->locations) {
            const struct location *location = *key == NO_ID ? nullptr : &profile->locations.items[*key];
            if (location && (!programs_only || profile->modules.items[location->module].kind == MODULE_PROGRAM))
                number_module(message, location);
        }
    }
}

/* What is added to an offset in the module to give an address. */
static uint64_t bias_of(const struct message *message, uint32_t mapping)
{
    const struct module *module = &message->profile->modules.items[message->modules.keys.items[mapping - 1]];
    bool keeps_addresses =
        module->offsets_are_addresses || message->ranges.items[mapping - 1].highest >= MODULE_SPACING;
    return keeps_addresses ? 0 : mapping * MODULE_SPACING;
}

static void write_mappings(struct message *message)
{
    for (uint32_t id = 1; id <= message->modules.keys.count; id++) {
        const struct module *module = &message->profile->modules.items[message->modules.keys.items[id - 1]];
        struct offset_range range = message->ranges.items[id - 1];
        uint64_t bias = bias_of(message, id), first_offset = bias ? 0 : MIN(range.lowest, range.highest);
        AUTO_VECTOR struct buffer build_id = {};
        buffer_append_hex(&build_id, profile_bytes(message->profile, module->build_id));
        struct buffer *part = &message->part;
        protobuf_append_number(part, PPROF_ID, id);
        protobuf_append_number(part, PPROF_MAPPING_START, bias + first_offset);
        protobuf_append_number(part, PPROF_MAPPING_LIMIT, bias + range.highest + (range.highest < UINT64_MAX));
        protobuf_append_number(part, PPROF_MAPPING_FILE_OFFSET, first_offset);
        protobuf_append_number(part, PPROF_MAPPING_PATH, copy_string(message, module->path));
        protobuf_append_number(part, PPROF_MAPPING_BUILD_ID, string_of(message, buffer_string(&build_id)));
        for (unsigned field = PPROF_MAPPING_HAS_FUNCTIONS; field <= PPROF_MAPPING_HAS_INLINING; field++)
            protobuf_append_number(part, field, true);
        protobuf_append_part(message->out, PPROF_MAPPING, part);
    }
}

static void append_line(struct message *message, const struct frame *frame)
{
    if (frame->function != NO_ID)
        number_of(&message->functions, id_pair(frame->function, 0));
    bool in_own_file =
        frame->function == NO_ID || frame->file == message->profile->functions.items[frame->function].file;
    protobuf_append_number(&message->inner, PPROF_LINE_FUNCTION,
                           number_of(&message->functions, id_pair(frame->function, in_own_file ? 0 : frame->file + 1)));
    protobuf_append_number(&message->inner, PPROF_LINE_NUMBER, frame->line);
    protobuf_append_part(&message->part, PPROF_LOCATION_LINE, &message->inner);
}

static void append_location(struct message *message, const struct location *location)
{
    uint32_t mapping = number_of(&message->modules, location->module);
    protobuf_append_number(&message->part, PPROF_LOCATION_MAPPING, mapping);
    if (has_address(location))
        protobuf_append_number(&message->part, PPROF_LOCATION_ADDRESS,
                               bias_of(message, mapping) + instruction_offset(location));
    for (uint32_t i = location->frame_count; i-- > 0;)
        append_line(message, &profile_frames_of(message->profile, location)[i]);
}

static void write_locations(struct message *message)
{
    for (size_t i = 0; i < message->locations.count; i++) {
        uint32_t location = message->locations.items[i];
        protobuf_append_number(&message->part, PPROF_ID, i + 1);
        if (location == NO_ID)
            append_line(message, &(struct frame){.function = NO_ID});
        else
            append_location(message, &message->profile->locations.items[location]);
        protobuf_append_part(message->out, PPROF_LOCATION, &message->part);
    }
}

/* A key's low half is 0 for a function in its own file, so sorting puts that entry before its others. */
static void write_functions(struct message *message)
{
    const struct profile *profile = message->profile;
    vector_sort(&message->functions.keys, compare_u64);
    vector_for_each (key, &message->functions.keys) {
        uint32_t id = (uint32_t)(*key >> 32), other_file = (uint32_t)*key;
        struct buffer *part = &message->part;
        protobuf_append_number(part, PPROF_ID, number_of(&message->functions, *key));
        protobuf_append_number(part, PPROF_FUNCTION_NAME,
                               string_of(message, id == NO_ID ? TRUNCATED_NAME : profile_function_name(profile, id)));
        if (other_file) {
            protobuf_append_number(part, PPROF_FUNCTION_FILE, copy_string(message, other_file - 1));
        } else if (id != NO_ID) {
            const struct function *function = &profile->functions.items[id];
            protobuf_append_number(part, PPROF_FUNCTION_SYSTEM_NAME, copy_string(message, function->name));
            protobuf_append_number(part, PPROF_FUNCTION_FILE, copy_string(message, function->file));
            protobuf_append_number(part, PPROF_FUNCTION_START_LINE, function->line);
        }
        protobuf_append_part(message->out, PPROF_FUNCTION, part);
    }
}

static void encode(const struct pprof_encoder *encoder, size_t first, size_t count, struct buffer *out, FILE *file)
{
    AUTO_FREE uint32_t *location_numbers = memory_zeroed(encoder->profile->locations.count + 1, sizeof(uint32_t));
    struct message message = {encoder, encoder->profile, out, file, .location_numbers = location_numbers};
    write_header(&message);
    first = MIN(first, encoder->keys.count);
    write_samples(&message, first, first + MIN(count, encoder->keys.count - first));
    number_modules(&message);
    write_mappings(&message);
    write_locations(&message);
    write_functions(&message);
    for (uint32_t id = 0; id < string_table_count(&message.strings); id++)
        protobuf_append_bytes(out, PPROF_STRING, string_table_bytes(&message.strings, id));

    vector_deinit(&message.part);
    vector_deinit(&message.inner);
    vector_deinit(&message.text);
    vector_deinit(&message.ranges);
    string_table_deinit(&message.strings);
    vector_deinit(&message.locations);
    numbering_deinit(&message.functions);
    numbering_deinit(&message.modules);
}

void pprof_encode(const struct pprof_encoder *encoder, size_t first, size_t count, struct buffer *out)
{
    encode(encoder, first, count, out, nullptr);
}

struct error *pprof_write(const struct export_request *request, FILE *out)
{
    struct pprof_encoder *encoder;
    TRY(pprof_encoder_create(request, PPROF_FOR_FILE, &encoder));
    AUTO_VECTOR struct buffer plain = {};
    encode(encoder, 0, SIZE_MAX, &plain, out);
    pprof_encoder_destroy(encoder);
    write_gzip_member(&plain, out);
    return nullptr;
}
