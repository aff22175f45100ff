#include "runtime.h"

enum { MAX_DEPTH = (1 << 24) - 1 };

static struct trace_context untraced(uint32_t node)
{
    return (struct trace_context){node, FRAME_UNTRACED};
}

struct trace_context frames_find_context(struct trace_lane *lane, uint32_t place)
{
    const struct trace_settings *settings = runtime.settings;
    struct trace_context caller = lane->top->context;
    if (caller.node == NODE_LEFT_OUT || (settings->max_depth && caller.depth >= settings->max_depth))
        return untraced(NODE_LEFT_OUT);
    if (place && settings->has_filter) {
        const struct trace_place *facts = place_with_fact(place, FACT_FILTER);
        if (facts->matches_skip)
            return untraced(NODE_LEFT_OUT);
        if (caller.node == NODE_OUTSIDE && !facts->matches_only)
            return untraced(NODE_OUTSIDE);
    }
    uint32_t parent = caller.node == NODE_OUTSIDE ? NODE_ROOT : caller.node;
    uint32_t node = place ? context_tree_enter(&lane->tree, &runtime.memory, parent, place) : 0;
    if (!node) {
        __atomic_add_fetch(&runtime.state->lost_calls, 1, __ATOMIC_RELAXED);
        return untraced(NODE_LEFT_OUT);
    }
    struct trace_node *new = shared_at(node);
    if (settings->timed && !new->context.calls)
        new->times.total_min = new->times.self_min = TRACE_LONGEST;
    return (struct trace_context){node, context_is_merged(&runtime.memory, node) ? FRAME_MERGED : 0,
                                  MIN(caller.depth + 1, MAX_DEPTH)};
}

static void grow_stack(void *context)
{
    struct trace_lane *lane = context;
    struct trace_stack *stack = current_stack(lane);
    struct trace_frame *old = stack_bottom(stack);
    size_t old_size = (size_t)1 << trace_size_class(stack->capacity * sizeof *old);
    struct trace_frame *new = shared_allocate_unzeroed(2 * old_size);
    if (!new)
        return;
    size_t top = (size_t)(lane->top - old);
    for (size_t i = 0; i <= top; i++)
        new[i] = old[i];
    stack->frames = shared_id(new);
    lane->top = new + top;
    stack->capacity = (uint32_t)(2 * old_size / sizeof *new);
    lane->limit = new + stack->capacity;
    shared_free(old, old_size);
}

bool frames_make_room(struct trace_lane *lane)
{
    if (UNLIKELY(lane->top + 1 >= lane->limit))
        run_guarded(grow_stack, lane);
    return lane->top + 1 < lane->limit;
}

void frames_push(const struct event *event, const struct trace_frame *model, bool counted)
{
    struct trace_lane *lane = event->lane;
    struct trace_frame *frame = lane->top + 1;
    *frame = *model;
    frame->start = event->now.on_lane + (counted ? lane->hook_costs[event_hook_kind(event)].inner : 0);
    frame->wall_start = lane->spans ? trace_read_clock(runtime.settings) : 0; /* After the tracer's own work. */
    frame->children = 0;
    if (!(frame->context.flags & FRAME_UNTRACED)) {
        if (counted) {
            ((struct context_node *)shared_at(frame->context.node))->calls++;
            lane->merged_calls += frame->context.flags & FRAME_MERGED ? 1 : 0;
        } else {
            frame->context.flags |= FRAME_UNCOUNTED;
        }
        lane->deepest_frames = MAX(lane->deepest_frames, (uint32_t)frame->context.depth);
        uint64_t base = current_stack(lane)->base;
        lane->deepest_bytes = MAX(lane->deepest_bytes, base - MIN(frame->sp, base));
    }
    KEEP_ORDER();
    lane->top = frame;
}

void frames_add_span(const struct event *event, const struct trace_frame *frame, uint64_t end)
{
    struct trace_lane *lane = event->lane;
    bool is_within_pause = event->paused && (frame->context.flags & FRAME_UNCOUNTED);
    if (!lane->spans || (frame->context.flags & FRAME_UNTRACED) || is_within_pause ||
        (int64_t)(end - frame->wall_start) < (int64_t)runtime.settings->min_span)
        return;
    if (lane->spans->count >= TRACE_SPANS_CAPACITY)
        channel_send_spans(lane, false);
    lane->spans->spans[lane->spans->count] = (struct trace_span){frame->wall_start, end, frame->context.node};
    KEEP_ORDER();
    lane->spans->count++;
}

void frames_pop(const struct event *event, struct moment when)
{
    struct trace_frame *frame = event->lane->top--;
    KEEP_ORDER();
    if (frame->context.flags & FRAME_UNTRACED)
        return;
    struct trace_context caller = frame[-1].context;
    bool caller_is_whole = caller.node >= CONTEXT_ROOT_COUNT && !(caller.flags & FRAME_MERGED);
    trace_frame_close(frame, shared_at(frame->context.node), caller_is_whole ? shared_at(caller.node) : nullptr,
                      runtime.timed, when.on_lane);
    if (frame->context.flags & FRAME_MERGED)
        context_tree_leave(&runtime.memory, frame->context.node);
    frames_add_span(event, frame, when.wall);
}

void frames_unwind(const struct event *event, const struct trace_frame *survivor)
{
    struct trace_lane *lane = event->lane;
    if (lane->top <= survivor)
        return;
    lane->unwinds++;
    while (lane->top > survivor || (lane->top->context.flags & FRAME_ZONE_ENDED))
        frames_pop(event, event->left);
}
