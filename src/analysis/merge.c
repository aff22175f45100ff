#include "analysis/merge.h"

#include "analysis/cost_math.h"
#include "analysis/merge_code.h"
#include "analysis/stated_figures.h"

#define VARIOUS "(various)"

struct merged_metric {
    uint16_t id;
    uint8_t more_decimals;
    bool kept;
};

/* One input on its way into the result. */
struct adding {
    struct merge *merge;
    struct profile *result;
    const struct profile *input;
    const char *label;
    struct merge_ids ids;
    struct merged_metric *metrics;
    uint32_t first_process, first_thread; /* An input's keep their order, and stay apart from all others. */
    uint32_t *segments;
    bool shares_clock;  /* Its times are in the result's unit. */
    bool shares_timing; /* Its first metric, which spans and extremes are in, is the result's first. */
};

void merge_init(struct merge *merge)
{
    *merge = (struct merge){};
    profile_init(&merge->result, nullptr);
}

void merge_deinit(struct merge *merge)
{
    profile_deinit(&merge->result);
    vector_deinit(&merge->lessons.decimals);
    string_table_deinit(&merge->module_keys);
    string_table_deinit(&merge->segment_keys);
    hash_index_deinit(&merge->locations);
    id_map_deinit(&merge->properties);
}

void merge_restart(struct merge *merge)
{
    struct merge_lessons lessons = merge->lessons;
    merge->lessons = (struct merge_lessons){};
    merge_deinit(merge);
    merge_init(merge);
    merge->lessons = lessons;
}

static struct error *add_metric(struct adding *adding, const struct metric *metric, struct merged_metric *out)
{
    struct profile *result = adding->result;
    struct merge_lessons *lessons = &adding->merge->lessons;
    size_t known = result->metrics.count;
    if (known == PROFILE_MAX_METRICS)
        return error_create("%s: the inputs have too many different metrics; choose one with --metric", adding->label);
    uint16_t id = profile_metric(result, profile_text(adding->input, metric->name),
                                 profile_text(adding->input, metric->unit), metric->exact);
    if (id == lessons->decimals.count)
        vector_push(&lessons->decimals, metric->decimals);
    uint8_t *decimals = &lessons->decimals.items[id];
    adding->merge->must_repeat |= metric->decimals > *decimals;
    result->metrics.items[id].decimals = *decimals = MAX(*decimals, metric->decimals);
    result->metrics.items[id].exact &= metric->exact;
    *out = (struct merged_metric){id, (uint8_t)(*decimals - metric->decimals), true};
    return nullptr;
}

static void learn(struct merge *merge, bool *lesson, bool holds)
{
    merge->must_repeat |= holds && !*lesson && merge->input_count > 0;
    *lesson |= holds;
}

/* A fact that the inputs must agree on. */
static void agree(struct adding *adding, uint32_t *known, uint32_t stated, const char *otherwise)
{
    uint32_t text = merge_string(&adding->ids, stated);
    *known = adding->merge->input_count == 0 || *known == text ? text : profile_intern(adding->result, otherwise);
}

static void add_run_facts(struct adding *adding)
{
    struct merge *merge = adding->merge;
    struct run_facts *sum = &adding->result->run;
    const struct run_facts *run = &adding->input->run;
    agree(adding, &sum->source, run->source, "merge");
    agree(adding, &sum->command, run->command, nullptr);
    if (run->start_unix_ns && (!sum->start_unix_ns || run->start_unix_ns < sum->start_unix_ns))
        sum->start_unix_ns = run->start_unix_ns;
    sum->lost_samples += run->lost_samples;
    sum->throttled_samples += run->throttled_samples;

    bool has_events = adding->input->samples.count || adding->input->spans.count || adding->input->marks.count;
    uint32_t time_unit = merge_string(&adding->ids, run->time_unit);
    if (!merge->has_events && (has_events || merge->input_count == 0) && time_unit != sum->time_unit) {
        sum->time_unit = time_unit;
        sum->duration = 0;
    }
    merge->has_events |= has_events;
    adding->shares_clock = time_unit == sum->time_unit;
    if (adding->shares_clock)
        sum->duration = MAX(sum->duration, run->duration);
    else if (has_events)
        profile_add_note(adding->result, false,
                         "The inputs count time in different units, so some lost their timeline.");

    adding->shares_timing = adding->metrics[0].kept && adding->metrics[0].id == 0;
    merge->any_lacks_calls |= !run->has_calls;
    sum->self_extremes_void |= run->self_extremes_void;
    if (run->has_calls) {
        bool so_far = sum->has_call_extremes || !sum->has_calls;
        sum->has_call_extremes = so_far && run->has_call_extremes && adding->shares_timing;
        sum->has_calls = true;
    }
}

static void add_remarks(struct adding *adding)
{
    struct profile *result = adding->result;
    CLEANUP(id_map_deinit) struct id_map last_rows = {};
    for (uint32_t id = (uint32_t)adding->input->properties.count; id-- > 0;) /* The last of one name wins. */
        id_map_intern(&last_rows, adding->input->properties.items[id].name, id);
    vector_for_each (property, &adding->input->properties) {
        if (property != &adding->input->properties.items[id_map_find(&last_rows, property->name)])
            continue;
        uint32_t name = merge_string(&adding->ids, property->name), value = merge_string(&adding->ids, property->value);
        uint32_t row = id_map_intern(&adding->merge->properties, name, (uint32_t)result->properties.count);
        if (row == result->properties.count)
            vector_push(&result->properties, (struct property){name, value});
        else if (result->properties.items[row].value != value)
            result->properties.items[row].value = profile_intern(result, VARIOUS);
    }
    vector_for_each (note, &adding->input->notes)
        profile_add_note(result, note->is_loss, "%s%s%s", note->is_loss ? adding->label : "", note->is_loss ? ": " : "",
                         profile_text(adding->input, note->text));
}

static void add_threads(struct adding *adding)
{
    struct profile *result = adding->result;
    adding->first_process = (uint32_t)result->processes.count;
    adding->first_thread = (uint32_t)result->threads.count;
    vector_for_each (process, &adding->input->processes) {
        uint32_t origin =
            process->origin ? merge_string(&adding->ids, process->origin) : profile_intern(result, adding->label);
        vector_push(&result->processes,
                    (struct process){process->pid, merge_string(&adding->ids, process->name), origin});
    }
    vector_for_each (from, &adding->input->threads) {
        struct thread thread = *from;
        thread.process += adding->first_process;
        thread.name = merge_string(&adding->ids, thread.name);
        if (!adding->shares_clock)
            thread.start_time = thread.end_time = 0;
        vector_push(&result->threads, thread);
    }
}

static uint32_t add_segment(struct adding *adding, struct segment segment)
{
    segment.module = adding->ids.modules[segment.module];
    segment.process += segment.process == NO_ID ? 0 : adding->first_process;
    segment.name = merge_string(&adding->ids, segment.name);
    const uint64_t key[] = {id_pair(segment.module, segment.process), segment.name, segment.runtime_addr, segment.size,
                            segment.offset};
    uint32_t id =
        string_table_intern(&adding->merge->segment_keys, (struct bytes){(const uint8_t *)key, sizeof key}) - 1;
    if (id == adding->result->segments.count)
        vector_push(&adding->result->segments, segment);
    return id;
}

static void add_figure(struct adding *adding, struct figure figure)
{
    if (figure.owner_kind == OWNER_PROCESS)
        figure.owner += adding->first_process;
    else if (figure.owner_kind == OWNER_THREAD)
        figure.owner += adding->first_thread;
    else if (figure.owner_kind == OWNER_MODULE)
        figure.owner = adding->ids.modules[figure.owner];
    else if (figure.owner_kind == OWNER_SEGMENT)
        figure.owner = adding->segments[figure.owner];
    figure.name = merge_string(&adding->ids, figure.name);
    figure.unit = merge_string(&adding->ids, figure.unit);
    vector_push(&adding->result->figures, figure);
}

/* Moves a row's thread, metric and amount into the result's terms; false if its metric is left out. */
static bool convert(const struct adding *adding, uint32_t *thread, uint16_t *metric, int64_t *amount)
{
    struct merged_metric merged = adding->metrics[*metric];
    *thread += adding->first_thread;
    *metric = merged.id;
    *amount = cost_add_decimals(*amount, merged.more_decimals);
    return merged.kept;
}

static uint64_t convert_duration(const struct adding *adding, uint64_t duration)
{
    return (uint64_t)cost_add_decimals((int64_t)duration, adding->metrics[0].more_decimals);
}

static struct call_extremes convert_extremes(const struct adding *adding, struct call_extremes from)
{
    return (struct call_extremes){convert_duration(adding, from.total_min), convert_duration(adding, from.total_max),
                                  convert_duration(adding, from.self_min), convert_duration(adding, from.self_max)};
}

static void add_costs(struct adding *adding)
{
    struct profile *result = adding->result;
    const struct merge_ids *ids = &adding->ids;
    vector_for_each (from, &adding->input->costs) {
        struct cost cost = *from;
        cost.stack = ids->stacks[cost.stack];
        cost.from_samples = false;
        if (convert(adding, &cost.thread, &cost.metric, &cost.value) && !(from->from_samples && adding->shares_clock))
            profile_add_cost(result, cost);
    }
    vector_for_each (count, &adding->input->call_counts)
        vector_push(&result->call_counts,
                    (struct call_count){count->thread + adding->first_thread, ids->stacks[count->stack], count->calls,
                                        convert_extremes(adding, count->extremes)});
    vector_for_each (from, &adding->input->edges) {
        struct call_edge edge = *from;
        edge.caller = ids->locations[edge.caller];
        edge.callee = ids->locations[edge.callee];
        if (convert(adding, &edge.thread, &edge.metric, &edge.total))
            vector_push(&result->edges, edge);
    }
    vector_for_each (from, &adding->input->totals) {
        struct function_total total = *from;
        total.location = ids->locations[total.location];
        total.extremes = convert_extremes(adding, total.extremes);
        if (convert(adding, &total.thread, &total.metric, &total.total))
            vector_push(&result->totals, total);
    }
}

/* Each input's timeline starts at 0. */
static void add_events(struct adding *adding)
{
    struct profile *result = adding->result;
    const struct event_listener *listener = &result->listener;
    vector_for_each (mark, &adding->input->marks)
        vector_push(&result->marks,
                    (struct mark){mark->time, mark->thread == NO_ID ? NO_ID : mark->thread + adding->first_thread,
                                  merge_string(&adding->ids, mark->text)});
    vector_for_each (from, &adding->input->samples) {
        struct sample sample = *from;
        sample.stack = adding->ids.stacks[sample.stack];
        if (convert(adding, &sample.thread, &sample.metric, &sample.weight))
            listener->sample(listener->context, &sample);
    }
    if (!adding->shares_timing) {
        if (adding->input->spans.count)
            profile_add_note(result, false, "Only calls timed in the first metric are on the timeline.");
        return;
    }
    vector_for_each (span, &adding->input->spans)
        listener->span(listener->context,
                       &(struct span){span->end_time, convert_duration(adding, span->duration),
                                      span->thread + adding->first_thread, adding->ids.stacks[span->stack]});
}

struct error *merge_add(struct merge *merge, const struct merge_input *input)
{
    struct profile *profile = input->profile;
    AUTO_FREE struct merged_metric *metrics = memory_zeroed(profile->metrics.count, sizeof *metrics);
    AUTO_FREE uint32_t *segments = memory_no_ids(profile->segments.count);
    struct adding adding = {merge, &merge->result, profile, input->label, .metrics = metrics, .segments = segments};
    bool has_first_metric = false;
    for (size_t id = 0; id < profile->metrics.count; id++) {
        if (input->only_metric < 0 || (size_t)input->only_metric == id)
            TRY(add_metric(&adding, &profile->metrics.items[id], &metrics[id]));
        has_first_metric |= metrics[id].kept && metrics[id].id == 0;
    }
    merge->any_lacks_first_metric |= !has_first_metric;
    learn(merge, &merge->lessons.needs_totals, profile->totals.count > 0);
    learn(merge, &merge->lessons.needs_edges, profile->edges.count > 0);
    if (merge->must_repeat)
        return nullptr;
    if (merge->lessons.needs_totals)
        profile_state_totals(profile);
    if (merge->lessons.needs_edges)
        profile_state_edges(profile);

    merge_ids_init(&adding.ids, merge, profile);
    add_run_facts(&adding);
    add_remarks(&adding);
    add_threads(&adding);
    for (size_t id = 0; id < profile->segments.count; id++)
        segments[id] = add_segment(&adding, profile->segments.items[id]);
    vector_for_each (figure, &profile->figures)
        add_figure(&adding, *figure);
    add_costs(&adding);
    if (adding.shares_clock)
        add_events(&adding);
    merge_ids_deinit(&adding.ids);
    merge->input_count++;
    return nullptr;
}

void merge_finish(struct merge *merge)
{
    profile_add_property(&merge->result, "merged_files", "%zu", merge->input_count);
    if (merge->any_lacks_calls && merge->result.run.has_calls)
        profile_add_note(&merge->result, false, "Only some of the merged profiles counted calls.");
}
