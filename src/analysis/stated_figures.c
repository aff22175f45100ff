#include "analysis/stated_figures.h"

/* Finds rows by thread, metric and two more ids, and knows which were met on the current stack. */
struct row_finder {
    struct profile *profile;
    struct id_map scopes, subjects, rows;
    VECTOR(size_t) last_visit; /* For each row. */
};

static void row_finder_deinit(struct row_finder *finder)
{
    id_map_deinit(&finder->scopes);
    id_map_deinit(&finder->subjects);
    id_map_deinit(&finder->rows);
    vector_deinit(&finder->last_visit);
}

static uint32_t next_id(struct id_map *map, uint64_t key)
{
    return id_map_intern(map, key, (uint32_t)map->count);
}

static uint32_t find_row(struct row_finder *finder, uint32_t thread, uint16_t metric, uint64_t subject)
{
    uint32_t scope = next_id(&finder->scopes, id_pair(thread, metric));
    uint32_t row = next_id(&finder->rows, id_pair(scope, next_id(&finder->subjects, subject)));
    if (row == finder->last_visit.count)
        vector_push(&finder->last_visit, SIZE_MAX);
    return row;
}

/* Recursion counts once. */
static bool is_first_visit(struct row_finder *finder, uint32_t row, size_t visit)
{
    bool first = finder->last_visit.items[row] != visit;
    finder->last_visit.items[row] = visit;
    return first;
}

static uint32_t function_on_top(const struct profile *profile, uint32_t stack)
{
    return profile_outermost_frame(profile, profile->stacks.items[stack].location)->function;
}

static uint32_t total_of(struct row_finder *finder, uint32_t thread, uint16_t metric, uint32_t function)
{
    struct profile *profile = finder->profile;
    uint32_t row = find_row(finder, thread, metric, function);
    if (row == profile->totals.count) {
        uint32_t location = profile_source_location(profile, function, 0, 0);
        vector_push(&profile->totals, (struct function_total){thread, location, metric});
    }
    return row;
}

static void total_calls(struct row_finder *finder, const struct call_count *count, uint16_t metric)
{
    struct profile *profile = finder->profile;
    uint32_t row = total_of(finder, count->thread, metric, function_on_top(profile, count->stack));
    call_extremes_merge(&profile->totals.items[row].extremes, profile->totals.items[row].calls, &count->extremes);
    profile->totals.items[row].calls += count->calls;
    uint32_t caller = profile->stacks.items[count->stack].parent;
    if (stack_is_root(caller))
        return;
    row = total_of(finder, count->thread, metric, function_on_top(profile, caller));
    profile->totals.items[row].calls_made += count->calls;
}

void profile_state_totals(struct profile *profile)
{
    if (profile->totals.count)
        return;
    CLEANUP(row_finder_deinit) struct row_finder finder = {profile};
    for (size_t visit = 0; visit < profile->costs.count; visit++) {
        struct cost cost = profile->costs.items[visit];
        for (uint32_t stack = cost.stack; !stack_is_root(stack); stack = profile->stacks.items[stack].parent) {
            struct location location = profile->locations.items[profile->stacks.items[stack].location];
            for (uint32_t depth = 0; depth < location.frame_count; depth++) {
                uint32_t function = profile_frames_of(profile, &location)[depth].function;
                uint32_t row = total_of(&finder, cost.thread, cost.metric, function);
                if (is_first_visit(&finder, row, visit))
                    profile->totals.items[row].total = cost_add(profile->totals.items[row].total, cost.value);
            }
        }
    }
    vector_for_each (count, &profile->call_counts)
        for (size_t metric = 0; count->calls && metric < profile->metrics.count; metric++)
            total_calls(&finder, count, (uint16_t)metric);
}

/* The edge into the top of a stack that has a caller. */
static uint32_t edge_of(struct row_finder *finder, uint32_t thread, uint16_t metric, uint32_t stack)
{
    struct profile *profile = finder->profile;
    uint32_t site = profile->stacks.items[profile->stacks.items[stack].parent].location;
    uint32_t callee = function_on_top(profile, stack), row = find_row(finder, thread, metric, id_pair(site, callee));
    if (row == profile->edges.count) {
        uint32_t location = profile_source_location(profile, callee, 0, 0);
        vector_push(&profile->edges, (struct call_edge){thread, site, location, metric});
    }
    return row;
}

static bool has_caller(const struct profile *profile, uint32_t stack)
{
    return !stack_is_root(profile->stacks.items[stack].parent);
}

void profile_state_edges(struct profile *profile)
{
    if (profile->edges.count)
        return;
    CLEANUP(row_finder_deinit) struct row_finder finder = {profile};
    for (size_t visit = 0; visit < profile->costs.count; visit++) {
        struct cost cost = profile->costs.items[visit];
        for (uint32_t stack = cost.stack; has_caller(profile, stack); stack = profile->stacks.items[stack].parent) {
            uint32_t row = edge_of(&finder, cost.thread, cost.metric, stack);
            if (is_first_visit(&finder, row, visit))
                profile->edges.items[row].total = cost_add(profile->edges.items[row].total, cost.value);
        }
    }
    vector_for_each (count, &profile->call_counts) {
        for (size_t metric = 0; has_caller(profile, count->stack) && metric < profile->metrics.count; metric++) {
            uint32_t row = edge_of(&finder, count->thread, (uint16_t)metric, count->stack);
            profile->edges.items[row].calls += count->calls;
        }
    }
}
