#include "analysis/stated_figures.h"

#include "analysis/stack_walk.h"

/* Rows belong to one thread and metric, so each such scope is added up in turn. */
struct stating {
    struct profile *profile;
    uint32_t thread;
    uint16_t metric;
    struct id_map rows;       /* Of this scope, by their subject. */
    id_vector times_on_stack; /* For each row. Recursion counts once. */
    struct stack_walk walk;
};

/* What a scope has at one stack. */
struct entry {
    uint64_t scope;
    uint32_t stack;
    int64_t cost;
    const struct call_count *count; /* or null */
};

static int compare_scopes(const void *a, const void *b)
{
    return COMPARE(((const struct entry *)a)->scope, ((const struct entry *)b)->scope);
}

static void state(struct profile *profile, void (*add_count)(struct stating *, const struct call_count *),
                  void (*visit)(struct stating *))
{
    AUTO_VECTOR VECTOR(struct entry) entries = {};
    vector_for_each (cost, &profile->costs)
        vector_push(&entries, (struct entry){id_pair(cost->thread, cost->metric), cost->stack, cost->value});
    vector_for_each (count, &profile->call_counts)
        for (uint32_t metric = 0; count->calls && metric < profile->metrics.count; metric++)
            vector_push(&entries, (struct entry){id_pair(count->thread, metric), count->stack, 0, count});
    vector_sort(&entries, compare_scopes);

    struct stating stating = {profile};
    stack_walk_init(&stating.walk, profile);
    vector_for_each (entry, &entries) {
        stating.thread = (uint32_t)(entry->scope >> 32);
        stating.metric = (uint16_t)entry->scope;
        if (entry->count)
            add_count(&stating, entry->count);
        else
            stack_walk_add(&stating.walk, entry->stack, entry->cost);
        if (entry != vector_last(&entries) && entry[1].scope == entry->scope)
            continue;
        while (stack_walk_next(&stating.walk))
            visit(&stating);
        id_map_deinit(&stating.rows);
    }
    stack_walk_deinit(&stating.walk);
    vector_deinit(&stating.times_on_stack);
}

static uint32_t find_row(struct stating *stating, uint64_t subject)
{
    uint32_t row = id_map_intern(&stating->rows, subject, (uint32_t)stating->times_on_stack.count);
    if (row == stating->times_on_stack.count)
        vector_push(&stating->times_on_stack, 0);
    return row;
}

static void pass_row(struct stating *stating, uint32_t row, int64_t *total)
{
    if (stating->walk.entering)
        stating->times_on_stack.items[row]++;
    else if (--stating->times_on_stack.items[row] == 0)
        *total = cost_add(*total, stating->walk.total);
}

static uint32_t function_on_top(const struct profile *profile, uint32_t stack)
{
    return profile_outermost_frame(profile, profile->stacks.items[stack].location)->function;
}

static struct function_total *total_of(struct stating *stating, uint32_t function)
{
    struct profile *profile = stating->profile;
    uint32_t row = find_row(stating, function);
    if (row == profile->totals.count) {
        uint32_t location = profile_source_location(profile, function, 0, 0);
        vector_push(&profile->totals, (struct function_total){stating->thread, location, stating->metric});
    }
    return &profile->totals.items[row];
}

static void count_in_totals(struct stating *stating, const struct call_count *count)
{
    const struct profile *profile = stating->profile;
    struct function_total *callee = total_of(stating, function_on_top(profile, count->stack));
    call_extremes_merge(&callee->extremes, callee->calls, &count->extremes);
    callee->calls += count->calls;
    uint32_t caller = profile->stacks.items[count->stack].parent;
    if (!stack_is_root(caller))
        total_of(stating, function_on_top(profile, caller))->calls_made += count->calls;
}

static void visit_totals(struct stating *stating)
{
    const struct profile *profile = stating->profile;
    struct location location = profile->locations.items[stating->walk.location];
    for (uint32_t depth = 0; depth < location.frame_count; depth++) {
        struct function_total *row = total_of(stating, profile_frames_of(profile, &location)[depth].function);
        pass_row(stating, (uint32_t)(row - profile->totals.items), &row->total);
    }
}

void profile_state_totals(struct profile *profile)
{
    if (profile->totals.count == 0)
        state(profile, count_in_totals, visit_totals);
}

/* The edge into the top of a stack; null if it has no caller. */
static struct call_edge *edge_of(struct stating *stating, uint32_t stack)
{
    struct profile *profile = stating->profile;
    uint32_t caller = profile->stacks.items[stack].parent;
    if (stack_is_root(caller))
        return nullptr;
    uint32_t site = profile->stacks.items[caller].location, callee = function_on_top(profile, stack);
    uint32_t row = find_row(stating, id_pair(site, callee));
    if (row == profile->edges.count) {
        uint32_t location = profile_source_location(profile, callee, 0, 0);
        vector_push(&profile->edges, (struct call_edge){stating->thread, site, location, stating->metric});
    }
    return &profile->edges.items[row];
}

static void count_in_edges(struct stating *stating, const struct call_count *count)
{
    struct call_edge *edge = edge_of(stating, count->stack);
    if (edge)
        edge->calls += count->calls;
}

static void visit_edges(struct stating *stating)
{
    struct call_edge *edge = edge_of(stating, stating->walk.stack);
    if (edge)
        pass_row(stating, (uint32_t)(edge - stating->profile->edges.items), &edge->total);
}

void profile_state_edges(struct profile *profile)
{
    if (profile->edges.count == 0)
        state(profile, count_in_edges, visit_edges);
}
