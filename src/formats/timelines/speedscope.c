/* speedscope's own JSON: a profile for each thread, "evented" for timed calls and otherwise "sampled". */
#include "formats/interchange.h"
#include "formats/timelines/timeline.h"
#include "render/json.h"
#include "render/text.h"

#include <inttypes.h>

struct writer {
    const struct timeline *timeline;
    struct json json;
    struct unit unit;
    uint64_t end;
};

static const char *speedscope_unit(const char *unit)
{
    static const char *const known[] = {"bytes", "microseconds", "milliseconds", "seconds"};
    for (size_t i = 0; i < ARRAY_COUNT(known); i++)
        if (strcmp(unit, known[i]) == 0)
            return unit;
    return strcmp(unit, "ns") == 0 ? "nanoseconds" : "none";
}

static void write_frames(struct writer *writer)
{
    struct json *json = &writer->json;
    json_begin_object(json, "shared");
    json_begin_array(json, "frames");
    vector_for_each (frame, &writer->timeline->frames) {
        json_break_line(json);
        json_begin_object(json, nullptr);
        json_string(json, "name", frame->name);
        if (*frame->file)
            json_string(json, "file", frame->file);
        if (frame->line)
            json_integer(json, "line", frame->line);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_event(void *context, const struct timeline_event *event)
{
    struct writer *writer = context;
    writer->end = event->thread_time;
    json_begin_object(&writer->json, nullptr);
    json_string(&writer->json, "type", event->opens ? "O" : "C");
    json_integer(&writer->json, "frame", writer->timeline->frame_of_node[event->node]);
    json_integer(&writer->json, "at", (int64_t)event->thread_time);
    json_end_object(&writer->json);
}

static void write_evented(struct writer *writer, const struct timeline_thread *thread)
{
    json_string(&writer->json, "type", "evented");
    json_begin_array(&writer->json, "events");
    timeline_visit_events(writer->timeline, thread, write_event, writer);
    json_end_array(&writer->json);
    json_integer(&writer->json, "startValue", 0);
    json_integer(&writer->json, "endValue", (int64_t)writer->end);
}

static void write_sampled(struct writer *writer, const struct timeline_thread *thread)
{
    const struct timeline *timeline = writer->timeline;
    struct json *json = &writer->json;
    AUTO_VECTOR timeline_step_vector steps = {};
    timeline_list_steps(timeline, thread, &steps);
    json_string(json, "type", "sampled");
    json_begin_array(json, "samples");
    AUTO_VECTOR id_vector frames = {};
    vector_for_each (step, &steps) {
        for (uint32_t node = step->node; node != NO_ID; node = timeline_caller(timeline, node))
            vector_push(&frames, timeline->frame_of_node[node]);
        json_begin_array(json, nullptr);
        while (frames.count)
            json_integer(json, nullptr, frames.items[--frames.count]);
        json_end_array(json);
    }
    json_end_array(json);
    json_begin_array(json, "weights");
    int64_t total = 0;
    vector_for_each (step, &steps) {
        json_fixed(json, nullptr, step->weight, writer->unit.decimals);
        total = cost_add(total, step->weight);
    }
    json_end_array(json);
    json_integer(json, "startValue", 0);
    json_fixed(json, "endValue", total, writer->unit.decimals);
}

static void write_thread(struct writer *writer, const struct timeline_thread *thread)
{
    int32_t tid = writer->timeline->profile->threads.items[thread->id].tid;
    AUTO_FREE char *name = tid ? memory_printf("%s (%" PRId32 ")", thread->name, tid) : nullptr;
    json_break_line(&writer->json);
    json_begin_object(&writer->json, nullptr);
    json_string(&writer->json, "name", name ? name : thread->name);
    json_string(&writer->json, "unit", speedscope_unit(writer->unit.name));
    if (writer->timeline->source == TIMELINE_CALLS)
        write_evented(writer, thread);
    else
        write_sampled(writer, thread);
    json_end_object(&writer->json);
}

static struct error *speedscope_write(const struct export_request *request, FILE *out)
{
    AUTO_TIMELINE struct timeline timeline;
    TRY(timeline_init(&timeline, request));
    if (timeline.source != TIMELINE_CALLS)
        TRY(check_spelled_out_size(request->profile, "speedscope's format", SPELL_EACH_SAMPLE));
    struct writer writer = {&timeline, {out}, unit_of_metric(request->profile, request->metric)};
    struct json *json = &writer.json;
    json_begin_object(json, nullptr);
    json_string(json, "$schema", "https://www.speedscope.app/file-format-schema.json");
    json_string(json, "exporter", "sonde@" SONDE_VERSION);
    json_string(json, "name", export_title(request->profile));
    write_frames(&writer);
    json_begin_array(json, "profiles");
    vector_for_each (thread, &timeline.threads)
        write_thread(&writer, thread);
    json_end_array(json);
    json_end_object(json);
    fputc('\n', out);
    return nullptr;
}

const struct format speedscope_format = {
    .name = "speedscope", .write = speedscope_write, .writes_events = true, .detail = DETAIL_FUNCTIONS};
