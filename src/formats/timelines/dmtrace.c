/* Android's method trace, version 2: tables of threads and methods as text, then a record for each entry and exit.
 * Its clock is each thread's own, which leaves out pauses and the overhead of tracing. */
#include "formats/timelines/timeline.h"
#include "render/text.h"

#include <inttypes.h>

enum { VERSION = 2, HEADER_SIZE = 16, MOST_THREADS = 32767, ACTION_BITS = 2, ACTION_EXIT = 1 };

struct writer {
    const struct timeline *timeline;
    FILE *out;
    uint64_t divisor;
    uint16_t thread;
};

static void keep_time(void *context, const struct timeline_event *event)
{
    *(uint64_t *)context = event->thread_time;
}

/* Times have 32 bits, which some readers take as signed. A run too long for that is scaled by a power of ten. */
static uint64_t choose_divisor(const struct timeline *timeline)
{
    uint64_t divisor = timeline->microsecond_decimals ? 1000 : 1;
    if (timeline->source == TIMELINE_CALLS && (uint64_t)timeline->tree.total / divisor <= INT32_MAX)
        return divisor;
    vector_for_each (thread, &timeline->threads) {
        uint64_t last = 0;
        timeline_visit_events(timeline, thread, keep_time, &last);
        while (last / divisor > INT32_MAX)
            divisor *= 10;
    }
    return divisor;
}

static void write_field(FILE *out, const char *text, const char *if_empty)
{
    AUTO_VECTOR struct buffer safe = {};
    text_append_safe(&safe, *text ? text : if_empty);
    fprintf(out, "\t%s", buffer_string(&safe));
}

static uint32_t method_id(uint32_t frame)
{
    return (frame + 1) << ACTION_BITS;
}

static void write_tables(const struct writer *writer)
{
    const struct timeline *timeline = writer->timeline;
    const struct profile *profile = timeline->profile;
    FILE *out = writer->out;
    fprintf(out, "*version\n%d\nclock=thread-cpu\ntick=%" PRIu64, VERSION, writer->divisor);
    write_field(out, profile_text(profile, profile->run.time_unit), "ticks");
    fputs("\n*threads\n", out);
    for (size_t i = 0; i < timeline->threads.count; i++) {
        fprintf(out, "%zu", i + 1);
        write_field(out, timeline->threads.items[i].name, "thread");
        fputc('\n', out);
    }
    fputs("*methods\n", out);
    for (uint32_t i = 0; i < timeline->frames.count; i++) {
        const struct timeline_frame *frame = &timeline->frames.items[i];
        fprintf(out, "0x%" PRIx32, method_id(i));
        write_field(out, frame->module == NO_ID ? "" : profile_module_name(profile, frame->module), "program");
        write_field(out, frame->name, "[unknown]");
        fputs("\t()", out);
        if (*frame->file) {
            write_field(out, frame->file, "");
            fprintf(out, "\t%" PRIu32, frame->line);
        }
        fputc('\n', out);
    }
    fputs("*end\n", out);
}

static void write_little_endian(FILE *out, uint64_t value, size_t size)
{
    value = htole64(value);
    fwrite_unlocked(&value, size, 1, out);
}

static void write_record(void *context, const struct timeline_event *event)
{
    struct writer *writer = context;
    uint32_t method = method_id(writer->timeline->frame_of_node[event->node]);
    write_little_endian(writer->out, writer->thread, sizeof(uint16_t));
    write_little_endian(writer->out, event->opens ? method : method | ACTION_EXIT, sizeof(uint32_t));
    write_little_endian(writer->out, event->thread_time / writer->divisor, sizeof(uint32_t));
}

static struct error *dmtrace_write(const struct export_request *request, FILE *out)
{
    AUTO_TIMELINE struct timeline timeline;
    TRY(timeline_init(&timeline, request));
    TRY(timeline_require_times(&timeline, "a method trace"));
    if (timeline.threads.count > MOST_THREADS)
        return error_create("a method trace holds at most %d threads; choose some with --pid or --thread",
                            MOST_THREADS);
    struct writer writer = {&timeline, out, choose_divisor(&timeline)};
    write_tables(&writer);
    fputs("SLOW", out);
    write_little_endian(out, VERSION, sizeof(uint16_t));
    write_little_endian(out, HEADER_SIZE, sizeof(uint16_t));
    write_little_endian(out, request->profile->run.start_unix_ns / 1000, sizeof(uint64_t));
    vector_for_each (thread, &timeline.threads) {
        writer.thread++;
        timeline_visit_events(&timeline, thread, write_record, &writer);
    }
    return nullptr;
}

const struct format dmtrace_format = {
    .name = "dmtrace", .write = dmtrace_write, .writes_events = true, .detail = DETAIL_FUNCTIONS, .is_binary = true};
