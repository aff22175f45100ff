/* The Firefox Profiler's processed format, since only that has weights. The version is fixed, and the viewer
 * upgrades it on loading. Each thread has its own tables, stored column by column. */
#include "formats/interchange.h"
#include "formats/timelines/timeline.h"
#include "render/json.h"
#include "render/text.h"

enum { PROCESSED_VERSION = 41, GECKO_VERSION = 24, RESOURCE_LIBRARY = 1, MARKER_INSTANT = 0 };

enum category { CATEGORY_OTHER, CATEGORY_PROGRAM, CATEGORY_SYSTEM, CATEGORY_KERNEL, CATEGORY_SCRIPT, CATEGORY_COUNT };

struct writer {
    const struct timeline *timeline;
    struct json json;
    struct unit unit;
    unsigned millisecond_decimals;
    uint64_t total_duration, step_count;

    /* Of the current thread. A frame and its function have the same index. */
    struct string_table strings;
    struct numbering stacks, frames, resources;
    timeline_step_vector steps;
};

static const struct timeline_frame *frame_of(const struct writer *writer, uint64_t frame)
{
    return &writer->timeline->frames.items[frame];
}

static enum category category_of(const struct writer *writer, uint64_t frame)
{
    static const enum category by_kind[MODULE_KIND_COUNT] = {[MODULE_PROGRAM] = CATEGORY_PROGRAM,
                                                             [MODULE_SYSTEM] = CATEGORY_SYSTEM,
                                                             [MODULE_KERNEL] = CATEGORY_KERNEL,
                                                             [MODULE_JIT] = CATEGORY_SCRIPT,
                                                             [MODULE_INTERPRETED] = CATEGORY_SCRIPT};
    uint32_t module = frame_of(writer, frame)->module;
    return module == NO_ID ? CATEGORY_OTHER : by_kind[writer->timeline->profile->modules.items[module].kind];
}

static uint32_t string_of(struct writer *writer, const char *text)
{
    return string_table_intern(&writer->strings, bytes_of_string(text));
}

/* A caller must come before its callees. */
static void number_stacks(struct writer *writer)
{
    const struct timeline *timeline = writer->timeline;
    AUTO_VECTOR id_vector unseen = {};
    vector_for_each (step, &writer->steps) {
        for (uint32_t node = step->node; node != NO_ID && id_map_find(&writer->stacks.ids, node) == NO_ID;
             node = timeline_caller(timeline, node))
            vector_push(&unseen, node);
        while (unseen.count)
            numbering_index(&writer->stacks, unseen.items[--unseen.count]);
    }
}

/* Writes `value`, an expression of the pointer `item`, for each item of a vector. Negative values become null. */
#define WRITE_COLUMN(json, key, item, v, value) \
    do { \
        json_begin_array(json, key); \
        vector_for_each (item, v) \
            write_number_or_null(json, value); \
        json_end_array(json); \
    } while (0)

static void write_number_or_null(struct json *json, int64_t value)
{
    if (value < 0)
        json_null(json, nullptr);
    else
        json_integer(json, nullptr, value);
}

static void begin_table(struct json *json, const char *key, size_t length)
{
    json_break_line(json);
    json_begin_object(json, key);
    json_integer(json, "length", (int64_t)length);
}

/* What a column holds where Sonde has nothing to say. */
enum filler { FILL_NULL, FILL_FALSE, FILL_ZERO, FILL_MINUS_ONE };

static void write_filler(struct json *json, const char *key, size_t length, enum filler filler)
{
    json_begin_array(json, key);
    for (size_t i = 0; i < length; i++) {
        if (filler == FILL_NULL)
            json_null(json, nullptr);
        else if (filler == FILL_FALSE)
            json_bool(json, nullptr, false);
        else
            json_integer(json, nullptr, filler == FILL_ZERO ? 0 : -1);
    }
    json_end_array(json);
}

static void write_empty_array(struct json *json, const char *key)
{
    write_filler(json, key, 0, FILL_NULL);
}

static void write_samples(struct writer *writer)
{
    struct json *json = &writer->json;
    bool is_time = strcmp(writer->unit.name, "ns") == 0;
    begin_table(json, "samples", writer->steps.count);
    json_string(json, "weightType", is_time ? "tracing-ms" : strcmp(writer->unit.name, "bytes") ? "samples" : "bytes");
    WRITE_COLUMN(json, "stack", step, &writer->steps, id_map_find(&writer->stacks.ids, step->node));
    json_begin_array(json, "time");
    vector_for_each (step, &writer->steps)
        json_fixed(json, nullptr, (int64_t)step->time, writer->millisecond_decimals);
    json_end_array(json);
    json_begin_array(json, "weight");
    vector_for_each (step, &writer->steps) {
        json_fixed(json, nullptr, step->weight, writer->unit.decimals + (is_time ? 6 : 0));
        writer->total_duration += step->duration;
    }
    json_end_array(json);
    json_end_object(json);
    writer->step_count += writer->steps.count;
}

static int64_t prefix_of(const struct writer *writer, uint64_t node)
{
    uint32_t caller = timeline_caller(writer->timeline, (uint32_t)node);
    return caller == NO_ID ? -1 : (int64_t)id_map_find(&writer->stacks.ids, caller);
}

static void write_stacks(struct writer *writer)
{
    struct json *json = &writer->json;
    const uint32_t *frame_of_node = writer->timeline->frame_of_node;
    begin_table(json, "stackTable", writer->stacks.keys.count);
    WRITE_COLUMN(json, "prefix", node, &writer->stacks.keys, prefix_of(writer, *node));
    WRITE_COLUMN(json, "frame", node, &writer->stacks.keys, numbering_index(&writer->frames, frame_of_node[*node]));
    WRITE_COLUMN(json, "category", node, &writer->stacks.keys, category_of(writer, frame_of_node[*node]));
    write_filler(json, "subcategory", writer->stacks.keys.count, FILL_ZERO);
    json_end_object(json);
}

static void write_frames(struct writer *writer)
{
    static const char *const unknown[] = {"nativeSymbol",  "innerWindowID", "implementation",
                                          "optimizations", "line",          "column"};
    struct json *json = &writer->json;
    begin_table(json, "frameTable", writer->frames.keys.count);
    WRITE_COLUMN(json, "func", frame, &writer->frames.keys, frame - writer->frames.keys.items);
    WRITE_COLUMN(json, "category", frame, &writer->frames.keys, category_of(writer, *frame));
    write_filler(json, "address", writer->frames.keys.count, FILL_MINUS_ONE);
    write_filler(json, "inlineDepth", writer->frames.keys.count, FILL_ZERO);
    write_filler(json, "subcategory", writer->frames.keys.count, FILL_ZERO);
    for (size_t i = 0; i < ARRAY_COUNT(unknown); i++)
        write_filler(json, unknown[i], writer->frames.keys.count, FILL_NULL);
    json_end_object(json);
}

static void write_functions(struct writer *writer)
{
    struct json *json = &writer->json;
    size_t count = writer->frames.keys.count;
    begin_table(json, "funcTable", count);
    WRITE_COLUMN(json, "name", frame, &writer->frames.keys, string_of(writer, frame_of(writer, *frame)->name));
    WRITE_COLUMN(json, "fileName", frame, &writer->frames.keys,
                 *frame_of(writer, *frame)->file ? (int64_t)string_of(writer, frame_of(writer, *frame)->file) : -1);
    WRITE_COLUMN(json, "lineNumber", frame, &writer->frames.keys,
                 frame_of(writer, *frame)->line ? (int64_t)frame_of(writer, *frame)->line : -1);
    json_begin_array(json, "resource");
    vector_for_each (frame, &writer->frames.keys) {
        uint32_t module = frame_of(writer, *frame)->module;
        json_integer(json, nullptr, module == NO_ID ? -1 : (int64_t)numbering_index(&writer->resources, module));
    }
    json_end_array(json);
    write_filler(json, "columnNumber", count, FILL_NULL);
    write_filler(json, "isJS", count, FILL_FALSE);
    write_filler(json, "relevantForJS", count, FILL_FALSE);
    json_end_object(json);
}

static void write_resources(struct writer *writer)
{
    struct json *json = &writer->json;
    begin_table(json, "resourceTable", writer->resources.keys.count);
    WRITE_COLUMN(json, "lib", module, &writer->resources.keys, (int64_t)*module);
    WRITE_COLUMN(json, "name", module, &writer->resources.keys,
                 string_of(writer, profile_module_name(writer->timeline->profile, (uint32_t)*module)));
    WRITE_COLUMN(json, "type", module, &writer->resources.keys, RESOURCE_LIBRARY);
    write_filler(json, "host", writer->resources.keys.count, FILL_NULL);
    json_end_object(json);

    begin_table(json, "nativeSymbols", 0);
    write_empty_array(json, "address");
    write_empty_array(json, "libIndex");
    write_empty_array(json, "name");
    json_end_object(json);
}

static void write_markers(struct writer *writer, const id_vector *marks)
{
    const struct profile *profile = writer->timeline->profile;
    struct json *json = &writer->json;
    begin_table(json, "markers", marks->count);
    WRITE_COLUMN(json, "name", mark, marks, string_of(writer, profile_text(profile, profile->marks.items[*mark].text)));
    json_begin_array(json, "startTime");
    vector_for_each (mark, marks)
        json_fixed(json, nullptr, (int64_t)MIN(profile->marks.items[*mark].time, INT64_MAX),
                   writer->millisecond_decimals);
    json_end_array(json);
    WRITE_COLUMN(json, "phase", mark, marks, MARKER_INSTANT);
    WRITE_COLUMN(json, "category", mark, marks, CATEGORY_OTHER);
    write_filler(json, "endTime", marks->count, FILL_NULL);
    write_filler(json, "data", marks->count, FILL_NULL);
    json_end_object(json);
}

static void write_thread(struct writer *writer, const struct timeline_thread *thread)
{
    struct json *json = &writer->json;
    json_break_line(json);
    json_begin_object(json, nullptr);
    json_string(json, "name", thread->name);
    json_string(json, "processName", thread->process_name);
    json_string(json, "processType", "default");
    json_integer(json, "pid", thread->pid);
    json_integer(json, "tid", thread->tid);
    json_integer(json, "processStartupTime", 0);
    json_null(json, "processShutdownTime");
    json_integer(json, "registerTime", 0);
    json_null(json, "unregisterTime");
    write_empty_array(json, "pausedRanges");

    timeline_list_steps(writer->timeline, thread, &writer->steps);
    number_stacks(writer);
    write_samples(writer);
    write_stacks(writer);
    write_frames(writer);
    write_functions(writer);
    write_resources(writer);
    write_markers(writer, &thread->marks);
    json_begin_array(json, "stringArray");
    for (uint32_t id = 0; id < string_table_count(&writer->strings); id++)
        json_string(json, nullptr, string_table_text(&writer->strings, id));
    json_end_array(json);
    json_end_object(json);

    string_table_deinit(&writer->strings);
    numbering_deinit(&writer->stacks);
    numbering_deinit(&writer->frames);
    numbering_deinit(&writer->resources);
}

static void write_libraries(struct json *json, const struct profile *profile)
{
    json_begin_array(json, "libs");
    vector_for_each (module, &profile->modules) {
        AUTO_VECTOR struct buffer build_id = {};
        buffer_append_hex(&build_id, profile_bytes(profile, module->build_id));
        json_break_line(json);
        json_begin_object(json, nullptr);
        json_string(json, "name", profile_text(profile, module->name));
        json_string(json, "debugName", profile_text(profile, module->name));
        json_string(json, "path", profile_text(profile, module->path));
        json_string(json, "debugPath", profile_text(profile, module->path));
        json_string(json, "codeId", buffer_string(&build_id));
        json_string(json, "breakpadId", "");
        json_null(json, "arch");
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_meta(struct writer *writer)
{
    static const char *const categories[CATEGORY_COUNT][2] = {
        {"Other", "grey"}, {"Program", "yellow"}, {"System", "blue"}, {"Kernel", "orange"}, {"JIT or script", "green"}};
    const struct profile *profile = writer->timeline->profile;
    struct json *json = &writer->json;
    json_break_line(json);
    json_begin_object(json, "meta");
    json_integer(json, "preprocessedProfileVersion", PROCESSED_VERSION);
    json_integer(json, "version", GECKO_VERSION);
    json_string(json, "product", export_title(profile));
    json_fixed(json, "startTime", (int64_t)(profile->run.start_unix_ns & INT64_MAX), 6);
    uint64_t interval = writer->total_duration / MAX(writer->step_count, 1);
    json_fixed(json, "interval", (int64_t)MAX(interval & INT64_MAX, 1), writer->millisecond_decimals);
    json_integer(json, "processType", 0);
    json_integer(json, "stackwalk", 1);
    json_bool(json, "symbolicated", true);
    write_empty_array(json, "markerSchema");
    json_begin_array(json, "categories");
    for (size_t i = 0; i < CATEGORY_COUNT; i++) {
        json_begin_object(json, nullptr);
        json_string(json, "name", categories[i][0]);
        json_string(json, "color", categories[i][1]);
        json_begin_array(json, "subcategories");
        json_string(json, nullptr, "Other");
        json_end_array(json);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static struct error *firefox_write(const struct export_request *request, FILE *out)
{
    AUTO_TIMELINE struct timeline timeline;
    TRY(timeline_init(&timeline, request));
    struct writer writer = {
        &timeline, {out}, unit_of_metric(request->profile, request->metric), timeline.microsecond_decimals + 3};
    struct json *json = &writer.json;
    json_begin_object(json, nullptr);
    json_begin_array(json, "threads");
    vector_for_each (thread, &timeline.threads)
        write_thread(&writer, thread);
    json_end_array(json);
    write_libraries(json, request->profile);
    write_meta(&writer);
    json_end_object(json);
    fputc('\n', out);
    vector_deinit(&writer.steps);
    return nullptr;
}

const struct format firefox_format = {
    .name = "firefox", .write = firefox_write, .writes_events = true, .detail = DETAIL_FUNCTIONS};
