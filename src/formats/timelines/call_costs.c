/* The part of timeline.h that makes timed calls add up to the profile's costs. A call's times are the clock's, but
 * its cost lacks the overhead of tracing and whatever the selection dropped. So each calling context's cost is shared
 * among the stretches that it ran for, in proportion to their length. */
#include "formats/timelines/timeline.h"

#include "formats/interchange.h"

struct context_progress {
    uint64_t cost, duration, elapsed;
};

/* Calls know nothing of inlined frames, and short ones may be left out. For each stack this gives the node of the
 * innermost call that is on the timeline. */
static uint32_t *find_call_nodes(const struct timeline *timeline)
{
    const struct profile *profile = timeline->profile;
    const struct call_tree *tree = &timeline->tree;
    struct id_map shown = {0};
    for (uint32_t id = TREE_ROOT_COUNT; id < tree->nodes.count; id++)
        if (timeline->frame_of_node[id] != NO_ID)
            id_map_set(&shown, id_pair(tree->nodes.items[id].parent, tree->nodes.items[id].key), id);
    uint32_t *nodes = memory_no_ids(profile->stacks.count);
    AUTO_FREE bool *left_out = memory_zeroed(profile->stacks.count, sizeof *left_out);
    memcpy(nodes, tree->node_of_stack, STACK_ROOT_COUNT * sizeof *nodes);
    for (size_t id = STACK_ROOT_COUNT; id < profile->stacks.count; id++) {
        struct stack stack = profile->stacks.items[id];
        uint32_t function = profile_outermost_frame(profile, stack.location)->function;
        uint32_t node = left_out[stack.parent] ? NO_ID : id_map_find(&shown, id_pair(nodes[stack.parent], function));
        left_out[id] = node == NO_ID;
        nodes[id] = left_out[id] ? nodes[stack.parent] : node;
    }
    id_map_deinit(&shown);
    return nodes;
}

void timeline_sum_call_costs(struct timeline *timeline)
{
    const struct profile *profile = timeline->profile;
    struct id_map *contexts = &timeline->call_contexts;
    vector_for_each (span, &profile->spans)
        id_map_intern(contexts, id_pair(span->thread, timeline->tree.node_of_stack[span->stack]),
                      (uint32_t)contexts->count);
    timeline->call_costs = memory_zeroed(contexts->count, sizeof *timeline->call_costs);
    AUTO_FREE uint32_t *call_nodes = find_call_nodes(timeline);
    vector_for_each (cost, &profile->costs) {
        uint32_t context = NO_ID;
        for (uint32_t node = call_nodes[cost->stack]; cost->metric == 0 && node != NO_ID && context == NO_ID;
             node = timeline->tree.nodes.items[node].parent)
            context = id_map_find(contexts, id_pair(cost->thread, node));
        if (context != NO_ID)
            timeline->call_costs[context] = cost_add(timeline->call_costs[context], cost->value);
    }
}

static uint64_t cost_so_far(const struct context_progress *context)
{
    return context->duration ? (uint64_t)((__uint128_t)context->cost * context->elapsed / context->duration) : 0;
}

void timeline_share_call_costs(const struct timeline *timeline, uint32_t thread, timeline_event_vector *events)
{
    struct numbering nodes = {0};
    AUTO_VECTOR VECTOR(struct context_progress) contexts = {0};
    AUTO_VECTOR id_vector open = {0};
    AUTO_FREE uint32_t *running_before = memory_no_ids(events->count);
    for (size_t i = 0; i < events->count; i++) {
        const struct timeline_event *event = &events->items[i];
        if (open.count) {
            running_before[i] = *vector_last(&open);
            contexts.items[running_before[i]].duration += event->time - event[-1].time;
        }
        if (!event->opens) {
            open.count--;
            continue;
        }
        vector_push(&open, numbering_index(&nodes, event->node));
        if (contexts.count < nodes.keys.count) {
            int64_t cost = timeline->call_costs[id_map_find(&timeline->call_contexts, id_pair(thread, event->node))];
            vector_push(&contexts, (struct context_progress){(uint64_t)MAX(cost, 0)});
        }
    }
    numbering_deinit(&nodes);
    for (size_t i = 1; i < events->count; i++) {
        struct timeline_event *event = &events->items[i];
        event->thread_time = event[-1].thread_time;
        if (running_before[i] == NO_ID)
            continue;
        struct context_progress *context = &contexts.items[running_before[i]];
        uint64_t before = cost_so_far(context);
        context->elapsed += event->time - event[-1].time;
        event->thread_time = time_after(event->thread_time, cost_so_far(context) - before);
    }
}
