/* Chrome's trace events, which Perfetto opens. Calls are pairs of B and E events: with X events, readers add start
 * and duration in floating point, and a callee can then seem to outlast its caller. */
#include "formats/timelines/timeline.h"
#include "render/json.h"

struct writer {
    const struct timeline *timeline;
    const struct timeline_thread *thread;
    struct json json;
};

static void begin_event(struct writer *writer, const char *phase, const char *name, uint64_t time)
{
    struct json *json = &writer->json;
    json_break_line(json);
    json_begin_object(json, nullptr);
    json_string(json, "ph", phase);
    json_string(json, "name", name);
    json_integer(json, "pid", writer->thread->pid);
    json_integer(json, "tid", writer->thread->tid);
    json_fixed(json, "ts", (int64_t)MIN(time, INT64_MAX), writer->timeline->microsecond_decimals);
}

static void write_name(struct writer *writer, const char *kind, const char *name)
{
    begin_event(writer, "M", kind, 0);
    json_begin_object(&writer->json, "args");
    json_string(&writer->json, "name", name);
    json_end_object(&writer->json);
    json_end_object(&writer->json);
}

static void write_event(void *context, const struct timeline_event *event)
{
    struct writer *writer = context;
    const struct timeline *timeline = writer->timeline;
    const struct timeline_frame *frame = &timeline->frames.items[timeline->frame_of_node[event->node]];
    begin_event(writer, event->opens ? "B" : "E", frame->name, event->time);
    json_string(&writer->json, "cat",
                frame->module == NO_ID ? "" : profile_module_name(timeline->profile, frame->module));
    json_end_object(&writer->json);
}

static void write_marks(struct writer *writer)
{
    const struct timeline *timeline = writer->timeline;
    vector_for_each (id, &writer->thread->marks) {
        const struct mark *mark = &timeline->profile->marks.items[*id];
        begin_event(writer, "i", profile_text(timeline->profile, mark->text), mark->time);
        json_string(&writer->json, "s", writer->thread->id == mark->thread ? "t" : "g");
        json_end_object(&writer->json);
    }
}

static struct error *chrome_write(const struct export_request *request, FILE *out)
{
    AUTO_TIMELINE struct timeline timeline;
    TRY(timeline_init(&timeline, request));
    TRY(timeline_require_times(&timeline, "a Chrome trace"));
    struct writer writer = {&timeline, .json = {out}};
    struct json *json = &writer.json;
    json_begin_object(json, nullptr);
    json_begin_array(json, "traceEvents");
    vector_for_each (thread, &timeline.threads) {
        writer.thread = thread;
        write_name(&writer, "process_name", thread->process_name);
        write_name(&writer, "thread_name", thread->name);
        timeline_visit_events(&timeline, thread, write_event, &writer);
        write_marks(&writer);
    }
    json_end_array(json);
    json_string(json, "displayTimeUnit", "ns");
    json_begin_object(json, "otherData");
    json_string(json, "unit_of_ts",
                timeline.microsecond_decimals ? "microseconds"
                                              : profile_text(request->profile, request->profile->run.time_unit));
    json_end_object(json);
    json_end_object(json);
    fputc('\n', out);
    return nullptr;
}

const struct format chrome_format = {
    .name = "chrome", .write = chrome_write, .writes_events = true, .detail = DETAIL_FUNCTIONS};
