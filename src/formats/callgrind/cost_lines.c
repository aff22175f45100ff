#include "formats/callgrind/cost_lines.h"

#include "analysis/stack_walk.h"
#include "formats/interchange.h"

/* Walks the stacks of one thread's costs in one metric. */
struct walker {
    struct stack_walk walk;
    struct id_map times_open; /* By caller and callee, or by function and LINE_TOTALS. */
    uint32_t thread;
    uint16_t metric;
};

/* The file of a line about a whole run of instructions. Its address is the run's id, and its line the frame's depth. */
constexpr uint32_t WHOLE_RUN = NO_ID;

static struct line_key key_at(const struct profile *profile, uint32_t thread, uint32_t location_id, uint32_t depth,
                              uint32_t callee)
{
    const struct location *location = &profile->locations.items[location_id];
    const struct frame *frame = profile_frames_of(profile, location) + MIN(depth, location->frame_count - 1);
    if (location->kind == LOCATION_RUN && location->part_count)
        return (struct line_key){location_id, thread, frame->function, WHOLE_RUN, depth, callee};
    uint64_t address = location->kind == LOCATION_EXECUTING ? location->address
                       : location->kind == LOCATION_RETURN  ? location->address - (location->address > 0)
                                                            : 0;
    return (struct line_key){address, thread, frame->function, frame->file, frame->line, callee};
}

static struct line_key innermost_key(const struct profile *profile, uint32_t thread, uint32_t location, uint32_t callee)
{
    return key_at(profile, thread, location, UINT32_MAX, callee);
}

static struct line_key totals_key(uint32_t thread, uint32_t function)
{
    return (struct line_key){.thread = thread, .function = function, .callee = LINE_TOTALS};
}

static int compare_keys(const void *left, const void *right)
{
    const struct line_key *a = left, *b = right;
    if (a->thread != b->thread || a->function != b->function)
        return COMPARE(id_pair(a->thread, a->function), id_pair(b->thread, b->function));
    if ((a->callee == LINE_TOTALS) != (b->callee == LINE_TOTALS))
        return a->callee == LINE_TOTALS ? -1 : 1;
    if (a->file != b->file || a->line != b->line)
        return COMPARE(id_pair(a->file, a->line), id_pair(b->file, b->line));
    return a->address != b->address ? COMPARE(a->address, b->address) : COMPARE(b->callee, a->callee);
}

/* The result lasts until the next call. */
static struct cost_line *line_of(struct cost_lines *lines, struct line_key key)
{
    if (lines->rows.count && compare_keys(&vector_last(&lines->rows)->key, &key) == 0)
        return vector_last(&lines->rows);
    uint64_t hash = hash_pair(hash_pair(id_pair(key.thread, key.function), id_pair(key.file, key.line)),
                              key.address ^ id_pair(key.callee, 0));
    struct hash_probe probe = hash_probe_start(&lines->index, hash);
    for (uint32_t id; (id = hash_probe_next(&probe)) != NO_ID;)
        if (compare_keys(&lines->rows.items[id].key, &key) == 0)
            return &lines->rows.items[id];
    hash_probe_insert(&probe, (uint32_t)lines->rows.count);
    vector_push(&lines->rows, (struct cost_line){key, .first_value = lines->values.count});
    vector_extend(&lines->values, lines->metrics.count);
    return vector_last(&lines->rows);
}

static bool is_written(const struct cost_lines *lines, uint16_t metric, int64_t value)
{
    return value && lines->column_of_metric[metric] != NO_ID;
}

static void add_value(struct cost_lines *lines, struct line_key key, uint16_t metric, int64_t value)
{
    if (is_written(lines, metric, value))
        costs_add(cost_line_values(lines, line_of(lines, key)) + lines->column_of_metric[metric], &value, 1);
}

/* Cost goes only to the outermost of what is open several times, so that recursion does not repeat it. */
static void pass_line(struct cost_lines *lines, struct walker *walker, struct line_key key)
{
    uint64_t pair = id_pair(key.function, key.callee);
    id_map_intern(&walker->times_open, pair, 0);
    if (walker->walk.entering)
        id_map_probe(&walker->times_open, pair)->id++;
    else if (--id_map_probe(&walker->times_open, pair)->id == 0)
        add_value(lines, key, walker->metric, walker->walk.total);
}

/* Enters or leaves each frame at the top of a stack, and the call that leads to it. */
static void pass_stack(struct cost_lines *lines, struct walker *walker)
{
    const struct profile *profile = lines->profile;
    struct stack stack = profile->stacks.items[walker->walk.stack];
    const struct location *location = &profile->locations.items[stack.location];
    for (uint32_t step = 0; step < location->frame_count; step++) {
        uint32_t depth = walker->walk.entering ? step : location->frame_count - 1 - step;
        uint32_t function = profile_frames_of(profile, location)[depth].function;
        pass_line(lines, walker, totals_key(walker->thread, function));
        if (profile->edges.count || (depth == 0 && stack_is_root(stack.parent)))
            continue;
        pass_line(lines, walker,
                  depth
                      ? key_at(profile, walker->thread, stack.location, depth - 1, function)
                      : innermost_key(profile, walker->thread, profile->stacks.items[stack.parent].location, function));
    }
}

static int compare_owners(const void *left, const void *right)
{
    const struct cost *a = *(const struct cost *const *)left, *b = *(const struct cost *const *)right;
    return COMPARE(id_pair(a->thread, a->metric), id_pair(b->thread, b->metric));
}

/* Totals, and calls unless the profile states them. */
static void add_stacks(struct cost_lines *lines)
{
    AUTO_VECTOR VECTOR(const struct cost *) costs = {};
    vector_for_each (cost, &lines->profile->costs)
        if (is_written(lines, cost->metric, cost->value))
            vector_push(&costs, cost);
    vector_sort(&costs, compare_owners);
    struct walker walker = {};
    stack_walk_init(&walker.walk, lines->profile);
    vector_for_each (cost, &costs) {
        stack_walk_add(&walker.walk, (*cost)->stack, (*cost)->value);
        if (cost != vector_last(&costs) && compare_owners(cost, cost + 1) == 0)
            continue;
        walker.thread = (*cost)->thread;
        walker.metric = (*cost)->metric;
        while (stack_walk_next(&walker.walk))
            pass_stack(lines, &walker);
    }
    stack_walk_deinit(&walker.walk);
    id_map_deinit(&walker.times_open);
}

/* A call from inlined code has its line there, but is made by the function that holds that code. */
static void add_call_count(struct cost_lines *lines, const struct call_count *count)
{
    const struct profile *profile = lines->profile;
    struct stack stack = profile->stacks.items[count->stack];
    uint32_t callee = profile_outermost_frame(profile, stack.location)->function;
    line_of(lines, totals_key(count->thread, callee))->calls += count->calls;
    if (stack_is_root(stack.parent))
        return;
    uint32_t site = profile->stacks.items[stack.parent].location;
    line_of(lines, totals_key(count->thread, profile_outermost_frame(profile, site)->function))->calls_made +=
        count->calls;
    if (profile->edges.count == 0)
        line_of(lines, innermost_key(profile, count->thread, site, callee))->calls += count->calls;
}

static void add_stated_call(struct cost_lines *lines, const struct call_edge *edge)
{
    struct line_key key = innermost_key(lines->profile, edge->thread, edge->caller,
                                        profile_outermost_frame(lines->profile, edge->callee)->function);
    add_value(lines, key, edge->metric, edge->total);
    if (edge->calls && edge->metric == lines->metrics.items[0])
        line_of(lines, key)->calls += edge->calls;
}

/* What is stated replaces what the stacks gave, unless they know more: of a function's inlined copies. */
static void use_stated_totals(struct cost_lines *lines, bool has_callers)
{
    const struct profile *profile = lines->profile;
    struct cost_lines stated = {profile, lines->metrics, .column_of_metric = lines->column_of_metric};
    vector_for_each (total, &profile->totals) {
        struct line_key key = totals_key(total->thread, profile_outermost_frame(profile, total->location)->function);
        add_value(&stated, key, total->metric, total->total);
        if ((total->calls || total->calls_made) && total->metric == lines->metrics.items[0]) {
            line_of(&stated, key)->calls += total->calls;
            line_of(&stated, key)->calls_made += total->calls_made;
        }
    }
    vector_for_each (row, &stated.rows) {
        struct cost_line *line = line_of(lines, row->key);
        line->calls = row->calls;
        line->calls_made = row->calls_made;
        int64_t *values = cost_line_values(lines, line), *stated_values = cost_line_values(&stated, row);
        for (size_t i = 0; i < lines->metrics.count; i++)
            values[i] = has_callers ? MAX(values[i], stated_values[i]) : stated_values[i];
    }
    vector_deinit(&stated.rows);
    vector_deinit(&stated.values);
    hash_index_deinit(&stated.index);
}

/* Runs are split into their instructions only now that all of their contexts are summed. */
static void share_runs(struct cost_lines *lines)
{
    const struct profile *profile = lines->profile;
    for (size_t row = 0, count = lines->rows.count; row < count; row++) {
        struct cost_line whole = lines->rows.items[row];
        const struct location *run =
            whole.key.file == WHOLE_RUN ? &profile->locations.items[whole.key.address] : nullptr;
        for (uint32_t i = 0; run && i < run->part_count; i++) {
            struct cost_line *part =
                line_of(lines, key_at(profile, whole.key.thread, profile->run_parts.items[run->first_part + i],
                                      whole.key.line, whole.key.callee));
            part->calls += i ? 0 : whole.calls;
            int64_t *sums = cost_line_values(lines, part), *values = cost_line_values(lines, &whole);
            for (size_t column = 0; column < lines->metrics.count; column++)
                sums[column] = cost_add(sums[column],
                                        values[column] / run->part_count + (i ? 0 : values[column] % run->part_count));
        }
    }
}

void cost_lines_init(struct cost_lines *lines, const struct export_request *request)
{
    const struct profile *profile = request->profile;
    *lines = (struct cost_lines){profile};
    lines->column_of_metric = export_list_metrics(request, CALLGRIND_MOST_EVENTS, &lines->metrics);
    bool has_callers = profile_has_callers(profile);
    if (has_callers)
        add_stacks(lines);
    vector_for_each (count, &profile->call_counts)
        if (count->calls)
            add_call_count(lines, count);
    vector_for_each (edge, &profile->edges)
        add_stated_call(lines, edge);
    use_stated_totals(lines, has_callers);
    vector_for_each (cost, &profile->costs)
        add_value(lines,
                  innermost_key(profile, cost->thread, profile->stacks.items[cost->stack].location, LINE_SELF_COST),
                  cost->metric, cost->value);
    share_runs(lines);
    hash_index_deinit(&lines->index);
    vector_keep_if(line, &lines->rows, line->key.file != WHOLE_RUN);
    vector_sort(&lines->rows, compare_keys);
}

void cost_lines_deinit(struct cost_lines *lines)
{
    vector_deinit(&lines->metrics);
    vector_deinit(&lines->rows);
    vector_deinit(&lines->values);
    free(lines->column_of_metric);
}
