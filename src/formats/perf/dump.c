/* The part of file.h that prints a perf.data file as it is stored. */
#include "formats/perf/file.h"
#include "formats/perf/record_stream.h"
#include "render/text.h"

#include <inttypes.h>

static const char *record_name(uint32_t type)
{
    static const char *const kernel[] = {nullptr,        "MMAP",
                                         "LOST",         "COMM",
                                         "EXIT",         "THROTTLE",
                                         "UNTHROTTLE",   "FORK",
                                         "READ",         "SAMPLE",
                                         "MMAP2",        "AUX",
                                         "ITRACE_START", "LOST_SAMPLES",
                                         "SWITCH",       "SWITCH_CPU_WIDE",
                                         "NAMESPACES",   "KSYMBOL",
                                         "BPF_EVENT",    "CGROUP",
                                         "TEXT_POKE",    "AUX_OUTPUT_HW_ID"};
    static const char *const tool[] = {
        "ATTR",          "EVENT_TYPE",  "TRACING_DATA",   "BUILD_ID",   "FINISHED_ROUND", "ID_INDEX",
        "AUXTRACE_INFO", "AUXTRACE",    "AUXTRACE_ERROR", "THREAD_MAP", "CPU_MAP",        "STAT_CONFIG",
        "STAT",          "STAT_ROUND",  "EVENT_UPDATE",   "TIME_CONV",  "FEATURE",        "COMPRESSED",
        "FINISHED_INIT", "COMPRESSED2", "BPF_METADATA"};
    static const char *const simpleperf[] = {
        nullptr,     "KERNEL_SYMBOL", "DSO",       "SYMBOL",           "SPLIT",
        "SPLIT_END", "EVENT_ID",      "CALLCHAIN", "UNWINDING_RESULT", "TRACING_DATA"};
    if (type - RECORD_ATTR < ARRAY_COUNT(tool))
        return tool[type - RECORD_ATTR];
    if (type - RECORD_SIMPLEPERF_FIRST < ARRAY_COUNT(simpleperf))
        return simpleperf[type - RECORD_SIMPLEPERF_FIRST];
    return type < ARRAY_COUNT(kernel) ? kernel[type] : nullptr;
}

static void describe_sample(struct buffer *line, const struct perf_events *events, const struct perf_record *record)
{
    struct perf_sample sample;
    if (!perf_record_parse_sample(events, record, &sample)) {
        buffer_append_string(line, " damaged");
        return;
    }
    buffer_printf(line, " event=%" PRIu32 " pid=%d tid=%d ip=%#" PRIx64 " period=%" PRIu64, sample.event, sample.pid,
                  sample.tid, sample.ip, sample.period);
    for (const char *separator = " chain="; cursor_remaining(&sample.chain); separator = ",")
        buffer_printf(line, "%s%#" PRIx64, separator, cursor_u64(&sample.chain));
    if (sample.branches.input.size)
        buffer_printf(line, " branches=%zu", sample.branches.input.size / 24);
    if (sample.user_abi)
        buffer_printf(line, " registers=%zu stack_bytes=%zu", sample.user_registers.input.size / 8,
                      sample.user_stack.size);
}

static void describe_build_id(struct buffer *line, struct bytes id, const char *path)
{
    if (id.size)
        buffer_append_string(line, " build_id=");
    buffer_append_hex(line, id);
    buffer_printf(line, " path=%s", path);
}

static void describe_body(struct buffer *line, const struct perf_events *events, const struct perf_record *record)
{
    struct cursor body = record->body;
    struct perf_mapping mapping;
    struct perf_task task;
    struct perf_build_id entry;
    uint32_t type = record->type;
    if (type == PERF_RECORD_SAMPLE) {
        describe_sample(line, events, record);
    } else if ((type == PERF_RECORD_MMAP || type == PERF_RECORD_MMAP2) && perf_record_parse_mapping(record, &mapping)) {
        const struct mapping_event *event = &mapping.event;
        buffer_printf(line, " pid=%d tid=%d address=%#" PRIx64 " length=%#" PRIx64 " offset=%#" PRIx64 " %s",
                      mapping.pid, mapping.tid, event->runtime_addr, event->size, event->file_offset,
                      event->executable ? "code" : "data");
        describe_build_id(line, event->build_id, event->path);
    } else if ((type == PERF_RECORD_FORK || type == PERF_RECORD_EXIT) && perf_record_parse_task(record, &task)) {
        buffer_printf(line, " pid=%d tid=%d parent_pid=%d parent_tid=%d", task.pid, task.tid, task.parent_pid,
                      task.parent_tid);
    } else if (type == PERF_RECORD_COMM) {
        int32_t pid = (int32_t)cursor_u32(&body), tid = (int32_t)cursor_u32(&body);
        buffer_printf(line, " pid=%d tid=%d%s name=%s", pid, tid,
                      record->misc & PERF_RECORD_MISC_COMM_EXEC ? " exec" : "", cursor_string(&body));
    } else if (type == PERF_RECORD_LOST || type == PERF_RECORD_LOST_SAMPLES) {
        cursor_take(&body, type == PERF_RECORD_LOST ? 8 : 0);
        buffer_printf(line, " lost=%" PRIu64, cursor_u64(&body));
    } else if (type == RECORD_BUILD_ID && perf_parse_build_id(record, &entry)) {
        describe_build_id(line, entry.id, entry.path);
    }
}

static void print_line(struct buffer *line, FILE *out)
{
    terminal_print(&(struct terminal){out}, STYLE_PLAIN, "%s", buffer_string(line));
    fputc('\n', out);
    line->count = 0;
}

static void dump_records(struct perf_file *file, struct bytes records, bool is_mapped, struct buffer *line, FILE *out)
{
    CLEANUP(record_stream_deinit)
    struct record_stream stream = {{records, .big_endian = file->events.big_endian}, is_mapped};
    for (struct stream_record next; !ferror(out) && record_stream_next(&stream, &next); print_line(line, out)) {
        struct perf_record record = perf_record_open(&file->events, next.bytes);
        perf_file_take_record(file, &record);
        if (record_name(next.type))
            buffer_append_string(line, record_name(next.type));
        else
            buffer_printf(line, "UNKNOWN type=%" PRIu32, next.type);
        buffer_printf(line, " size=%zu", next.bytes.size);
        if (next.type < RECORD_ATTR)
            buffer_printf(line, " time=%" PRIu64, perf_record_time_ns(&file->events, next.bytes));
        describe_body(line, &file->events, &record);
    }
    if (stream.fault || file->missing_data)
        fprintf(out, "# %s after %zu bytes of records\n", stream.fault >= STREAM_DAMAGED ? "damaged" : "cut short",
                stream.record_offset);
}

static void dump_description(struct perf_file *file, struct buffer *line, FILE *out)
{
    for (uint32_t i = 0; i < file->events.list.count; i++) {
        const struct perf_event_attr *attr = &file->events.list.items[i].attr;
        buffer_printf(line, "# event %" PRIu32 " type=%" PRIu32 " config=%#llx %s=%llu sample_type=%#llx name=%s", i,
                      attr->type, attr->config, attr->freq ? "frequency" : "period", attr->sample_period,
                      attr->sample_type, perf_file_event_name(file, i));
        print_line(line, out);
    }
    for (unsigned feature = 0; feature < FEATURE_COUNT; feature++) {
        if (file->features[feature].input.size == 0)
            continue;
        buffer_printf(line, "# feature %u size=%zu", feature, file->features[feature].input.size);
        if ((feature >= FEATURE_HOST && feature <= FEATURE_ARCH) || feature == FEATURE_CPU)
            buffer_printf(line, " text=%s", perf_file_string(file, feature));
        print_line(line, out);
    }
    struct perf_record record;
    for (struct cursor table = file->features[FEATURE_BUILD_IDS]; perf_next_build_id(file, &table, &record);) {
        buffer_append_string(line, "#");
        describe_body(line, &file->events, &record);
        print_line(line, out);
    }
}

struct error *perf_file_dump(const struct input *input, FILE *out)
{
    CLEANUP(perf_file_deinit) struct perf_file file = {};
    TRY(perf_file_init(&file, input));
    AUTO_VECTOR struct buffer line = {};
    if (!file.is_pipe)
        dump_description(&file, &line, out);
    dump_records(&file, file.data, file.is_mapped, &line, out);
    vector_for_each (part, &file.parts)
        dump_records(&file, part->bytes, true, &line, out);
    if (file.is_pipe)
        dump_description(&file, &line, out);
    return nullptr;
}
