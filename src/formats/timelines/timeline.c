#include "formats/timelines/timeline.h"

#include "formats/interchange.h"

enum { FIRST_SPARE_ID = 1 << 23 }; /* Above every id that Linux gives out. */

struct row_key {
    uint32_t thread, stack; /* The thread is NO_ID in a row of another metric. */
};

static enum timeline_source choose_source(const struct profile *profile, uint16_t metric)
{
    if (profile->spans.count && metric == 0)
        return TIMELINE_CALLS;
    bool has_samples = false;
    vector_for_each (cost, &profile->costs) {
        if (cost->metric == metric && !cost->from_samples && cost->value)
            return TIMELINE_UNTIMED;
        has_samples |= cost->metric == metric;
    }
    return has_samples ? TIMELINE_SAMPLES : TIMELINE_UNTIMED;
}

static size_t count_rows(const struct timeline *timeline)
{
    const struct profile *profile = timeline->profile;
    return timeline->source == TIMELINE_CALLS     ? profile->spans.count
           : timeline->source == TIMELINE_SAMPLES ? profile->samples.count
                                                  : profile->costs.count;
}

static struct row_key key_of_row(const struct timeline *timeline, size_t row)
{
    const struct profile *profile = timeline->profile;
    if (timeline->source == TIMELINE_CALLS)
        return (struct row_key){profile->spans.items[row].thread, profile->spans.items[row].stack};
    if (timeline->source == TIMELINE_SAMPLES) {
        const struct sample *sample = &profile->samples.items[row];
        return (struct row_key){sample->metric == timeline->tree.metric ? sample->thread : NO_ID, sample->stack};
    }
    const struct cost *cost = &profile->costs.items[row];
    return (struct row_key){cost->metric == timeline->tree.metric ? cost->thread : NO_ID, cost->stack};
}

static struct timeline_frame describe_frame(const struct profile *profile, uint32_t function_id)
{
    if (function_id == NO_ID)
        return (struct timeline_frame){TRUNCATED_NAME, "", 0, NO_ID};
    const struct function *function = &profile->functions.items[function_id];
    return (struct timeline_frame){profile_function_name(profile, function_id), profile_text(profile, function->file),
                                   function->line, function->module};
}

/* Gives frames to the node and its callers, so that what the selection dropped is not written. */
static void add_frames(struct timeline *timeline, struct id_map *frame_of_function, uint32_t node)
{
    const struct call_tree *tree = &timeline->tree;
    bool marks_truncation = tree->has_callers && timeline->source != TIMELINE_CALLS;
    for (; node != NO_ID && timeline->frame_of_node[node] == NO_ID; node = tree->nodes.items[node].parent) {
        if (node == TREE_WHOLE || (node == TREE_TRUNCATED && !marks_truncation))
            return;
        uint32_t function = tree->nodes.items[node].key;
        timeline->frame_of_node[node] = id_map_intern(frame_of_function, function, (uint32_t)timeline->frames.count);
        if (timeline->frame_of_node[node] == timeline->frames.count)
            vector_push(&timeline->frames, describe_frame(timeline->profile, function));
    }
}

/* `owners` says who has each number. One that is taken or unknown is replaced. */
static int64_t distinct_id(struct id_map *owners, int32_t wanted, uint32_t owner)
{
    if (wanted >= 0 && wanted < FIRST_SPARE_ID && id_map_intern(owners, (uint64_t)wanted, owner) == owner)
        return wanted;
    return (int64_t)FIRST_SPARE_ID + owner;
}

static void list_threads(struct timeline *timeline, const size_t *row_counts)
{
    const struct profile *profile = timeline->profile;
    struct id_map pids = {}, tids = {};
    size_t first_row = 0;
    for (uint32_t id = 0; id < profile->threads.count; first_row += row_counts[id++]) {
        if (row_counts[id] == 0)
            continue;
        const struct thread *thread = &profile->threads.items[id];
        const struct process *process = &profile->processes.items[thread->process];
        const char *process_name = process->name ? profile_text(profile, process->name) : export_title(profile);
        vector_push(&timeline->threads,
                    (struct timeline_thread){.id = id,
                                             .pid = distinct_id(&pids, process->pid, thread->process),
                                             .tid = distinct_id(&tids, thread->tid, id),
                                             .name = thread->name ? profile_text(profile, thread->name) : process_name,
                                             .process_name = process_name,
                                             .first_row = first_row,
                                             .row_count = row_counts[id]});
    }
    id_map_deinit(&pids);
    id_map_deinit(&tids);
}

static void group_rows(struct timeline *timeline)
{
    size_t count = count_rows(timeline);
    AUTO_FREE size_t *per_thread = memory_zeroed(timeline->profile->threads.count, sizeof *per_thread);
    struct id_map frame_of_function = {};
    for (size_t row = 0; row < count; row++) {
        struct row_key key = key_of_row(timeline, row);
        if (key.thread != NO_ID) {
            per_thread[key.thread]++;
            add_frames(timeline, &frame_of_function, timeline->tree.node_of_stack[key.stack]);
        }
    }
    id_map_deinit(&frame_of_function);
    list_threads(timeline, per_thread);
    vector_for_each (thread, &timeline->threads)
        per_thread[thread->id] = thread->first_row;
    timeline->rows = memory_no_ids(count);
    for (size_t row = 0; row < count; row++) {
        uint32_t thread = key_of_row(timeline, row).thread;
        if (thread != NO_ID)
            timeline->rows[per_thread[thread]++] = (uint32_t)row;
    }
}

static void place_marks(struct timeline *timeline)
{
    const struct profile *profile = timeline->profile;
    AUTO_FREE uint32_t *shown_as = memory_zeroed(profile->threads.count, sizeof *shown_as);
    for (uint32_t i = 0; i < timeline->threads.count; i++)
        shown_as[timeline->threads.items[i].id] = i;
    for (uint32_t mark = 0; mark < profile->marks.count; mark++) {
        uint32_t thread = profile->marks.items[mark].thread;
        vector_push(&timeline->threads.items[thread == NO_ID ? 0 : shown_as[thread]].marks, mark);
    }
}

struct error *timeline_init(struct timeline *timeline, const struct export_request *request)
{
    const struct profile *profile = request->profile;
    const struct metric *metric = &profile->metrics.items[request->metric];
    uint32_t time_unit = profile->run.time_unit;
    *timeline = (struct timeline){
        .profile = profile,
        .source = choose_source(profile, request->metric),
        .weights_are_times = !metric->decimals && (metric->unit == time_unit || metric->name == time_unit),
        .microsecond_decimals = strcmp(profile_text(profile, time_unit), "ns") == 0 ? 3 : 0,
    };
    call_tree_init(&timeline->tree, request->profile, request->metric, GROUP_FUNCTION);
    vector_for_each (node, &timeline->tree.nodes)
        if (node->self < 0 && timeline->source != TIMELINE_CALLS)
            return error_create("some costs are negative, which this format cannot show; export --to pprof");
    timeline->frame_of_node = memory_no_ids(timeline->tree.nodes.count);
    group_rows(timeline);
    if (timeline->threads.count == 0)
        return error_create("there is nothing to write: the profile is empty, or the selection leaves nothing of it");
    place_marks(timeline);
    if (timeline->source == TIMELINE_CALLS)
        timeline_sum_call_costs(timeline);
    return nullptr;
}

void timeline_deinit(struct timeline *timeline)
{
    call_tree_deinit(&timeline->tree);
    vector_deinit(&timeline->frames);
    vector_for_each (thread, &timeline->threads)
        vector_deinit(&thread->marks);
    vector_deinit(&timeline->threads);
    free(timeline->frame_of_node);
    free(timeline->rows);
    id_map_deinit(&timeline->call_contexts);
    free(timeline->call_costs);
}

struct error *timeline_require_times(const struct timeline *timeline, const char *format_name)
{
    if (timeline->source != TIMELINE_UNTIMED)
        return nullptr;
    return error_create("%s needs to know when things ran, and this profile has only totals; record with `sonde trace "
                        "--timeline`, `sonde emulate --timeline` or `sonde record`",
                        format_name);
}
