/* The part of timeline.h that puts timed calls in order, and makes them add up to the profile's costs. A call's times
 * are the clock's, but its cost lacks the overhead of tracing and whatever the selection dropped. So each calling
 * context's cost is shared among the stretches that it ran for, in proportion to their length. */
#include "formats/timelines/timeline.h"

#include "formats/interchange.h"

struct context_progress {
    uint64_t cost, duration, elapsed, charged;
};

/* A thread may have many millions of calls, so all that is kept of an event is its span, and whether that opens. */
struct call_player {
    const struct timeline *timeline;
    const struct timeline_thread *thread;
    id_vector order; /* Twice the span's place in the thread, plus 1 where it opens. The last comes first. */
    struct numbering nodes;
    VECTOR(struct context_progress) contexts; /* For each of `nodes`. */
    id_vector open;                           /* In `contexts`. */
};

/* Calls know nothing of inlined frames, and short ones may be left out. For each stack this gives the node of the
 * innermost call that is on the timeline. */
static uint32_t *find_call_nodes(const struct timeline *timeline)
{
    const struct profile *profile = timeline->profile;
    const struct call_tree *tree = &timeline->tree;
    struct id_map shown = {};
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

static struct timeline_event event_of(const struct call_player *player, uint32_t code)
{
    const struct timeline *timeline = player->timeline;
    const struct span *span = &timeline->profile->spans.items[timeline->rows[player->thread->first_row + code / 2]];
    uint64_t time = span->end_time - (code & 1 ? MIN(span->duration, span->end_time) : 0);
    return (struct timeline_event){MIN(time, INT64_MAX), timeline->tree.node_of_stack[span->stack], code & 1};
}

/* A callee's node is after its caller's, which tells it from the caller's neighbour when it takes no time. */
static bool is_inside(struct timeline_event start, struct timeline_event end, struct timeline_event outer_start)
{
    return start.time >= outer_start.time && (end.time > outer_start.time || start.node > outer_start.node);
}

/* Spans arrive as calls end, so backwards each caller precedes its callees. */
static void order_events(struct call_player *player)
{
    AUTO_VECTOR id_vector starts = {};
    vector_reserve(&player->order, 2 * player->thread->row_count);
    for (uint32_t row = (uint32_t)player->thread->row_count; row-- > 0;) {
        struct timeline_event start = event_of(player, 2 * row + 1), end = event_of(player, 2 * row);
        while (starts.count && !is_inside(start, end, event_of(player, *vector_last(&starts))))
            vector_push(&player->order, starts.items[--starts.count]);
        vector_push(&player->order, 2 * row);
        vector_push(&starts, 2 * row + 1);
    }
    while (starts.count)
        vector_push(&player->order, starts.items[--starts.count]);
}

static uint32_t context_of(struct call_player *player, uint32_t node)
{
    const struct timeline *timeline = player->timeline;
    uint32_t context = numbering_index(&player->nodes, node);
    if (context == player->contexts.count) {
        int64_t cost = timeline->call_costs[id_map_find(&timeline->call_contexts, id_pair(player->thread->id, node))];
        vector_push(&player->contexts, (struct context_progress){(uint64_t)MAX(cost, 0)});
    }
    return context;
}

/* The part of the context's cost that falls in its next stretch. */
static uint64_t advance(struct context_progress *context, uint64_t duration)
{
    if (duration == 0)
        return 0;
    uint64_t before = context->charged;
    context->elapsed += duration;
    context->charged = (uint64_t)((__uint128_t)context->cost * context->elapsed / context->duration);
    return context->charged - before;
}

/* With no `visit`, only measures how long each context runs. */
static void play(struct call_player *player, timeline_visitor *visit, void *context)
{
    struct timeline_event last = {};
    for (size_t i = player->order.count; i-- > 0;) {
        struct timeline_event event = event_of(player, player->order.items[i]);
        event.time = MAX(event.time, last.time);
        event.thread_time = last.thread_time;
        if (player->open.count) {
            struct context_progress *running = &player->contexts.items[*vector_last(&player->open)];
            if (visit)
                event.thread_time = time_after(event.thread_time, advance(running, event.time - last.time));
            else
                running->duration += event.time - last.time;
        }
        if (event.opens)
            vector_push(&player->open, context_of(player, event.node));
        else
            player->open.count--;
        if (visit)
            visit(context, &event);
        last = event;
    }
}

void timeline_visit_calls(const struct timeline *timeline, const struct timeline_thread *thread,
                          timeline_visitor *visit, void *context)
{
    struct call_player player = {timeline, thread};
    order_events(&player);
    play(&player, nullptr, nullptr);
    play(&player, visit, context);
    vector_deinit(&player.order);
    numbering_deinit(&player.nodes);
    vector_deinit(&player.contexts);
    vector_deinit(&player.open);
}
