/* Once the program is over: closes the calls that never returned, and adds up each thread's figures. */
#include "collect/tracing/session.h"
#include "render/text.h"

#include <inttypes.h>

/* A copy of a lane, with what is needed to finish it. */
struct open_lane {
    struct session *session;
    struct traced_thread *thread;
    struct trace_process process;
    struct trace_lane lane;
    uint64_t end;
};

static bool later(uint64_t time, uint64_t other)
{
    return (int64_t)(time - other) > 0;
}

static void close_frame(struct open_lane *open, struct trace_frame pair[2], uint64_t now, bool adds_span)
{
    struct shared_memory *memory = &open->session->memory;
    struct trace_frame *frame = &pair[1];
    struct trace_node *node = shared_memory_at(memory, frame->context.node, sizeof *node);
    if (!node)
        return;
    struct context_node *caller =
        pair[0].context.flags & FRAME_MERGED ? nullptr : shared_memory_at(memory, pair[0].context.node, sizeof *caller);
    uint64_t known_until = frame->start + (memory->settings.timed ? (uint64_t)frame->children : 0);
    trace_frame_close(frame, node, caller, memory->settings.timed, later(known_until, now) ? known_until : now);

    if (later(frame->wall_start, open->end))
        open->end = frame->wall_start;
    bool is_within_pause = (open->process.pause_state & 1) && (frame->context.flags & FRAME_UNCOUNTED);
    if (adds_span && !is_within_pause && open->end - frame->wall_start >= memory->settings.min_span)
        messages_add_spans(open->session, open->thread,
                           &(struct trace_span){frame->wall_start, open->end, frame->context.node}, 1);
}

/* `children` is time to add to the top frame's. Returns the time in the outermost calls. */
static int64_t close_stack(struct open_lane *open, const struct trace_stack *stack, uint64_t now, int64_t children,
                           bool is_running)
{
    struct shared_memory *memory = &open->session->memory;
    const struct trace_frame *frames =
        shared_memory_at(memory, stack->frames, ((uint64_t)stack->top + 1) * sizeof *frames);
    if (!frames || stack->top >= stack->capacity || stack->top > open->session->frames_left) {
        open->session->is_damaged = true;
        return 0;
    }
    open->session->frames_left -= stack->top;
    struct trace_frame pair[2] = {frames[stack->top]};
    pair[0].children = cost_add(pair[0].children, children);
    for (uint32_t i = stack->top; i > 0; i--) {
        pair[1] = pair[0];
        pair[0] = frames[i - 1];
        close_frame(open, pair, now, is_running && memory->settings.timeline);
    }
    return pair[0].children;
}

static void close_stacks_put_aside(struct open_lane *open, uint32_t interrupted)
{
    const struct trace_lane *lane = &open->lane;
    CLEANUP(id_map_deinit) struct id_map visited = {};
    AUTO_VECTOR id_vector pending = {};
    vector_push(&pending, lane->thread_stack);
    vector_push(&pending, lane->other_stacks);
    while (pending.count) {
        uint32_t id = pending.items[--pending.count];
        struct trace_stack stack;
        if (!shared_memory_read(&open->session->memory, id, &stack) || id_map_find(&visited, id) != NO_ID)
            continue;
        id_map_set(&visited, id, 0);
        vector_push(&pending, stack.lower);
        vector_push(&pending, stack.higher);
        if (id != lane->stack && id != interrupted)
            close_stack(open, &stack, stack.stopped_at, 0, false);
    }
}

static void close_open_calls(struct open_lane *open)
{
    struct shared_memory *memory = &open->session->memory;
    const struct trace_lane *lane = &open->lane;
    struct trace_stack stack;
    if (!shared_memory_read(memory, lane->stack, &stack))
        return; /* Its thread has closed it. */
    if (lane->spans)
        messages_add_chunk(open->session, (uint32_t)(((uint64_t)lane->spans - open->process.base) / CONTEXT_ID_UNIT));
    open->end = lives_end_time(open->session, open->thread);
    uint64_t now = lane->merged_calls - lane->deducted;
    if (memory->settings.timed) {
        uint64_t stopped = lane->interrupted_at ? lane->interrupted_at : open->end;
        now = stopped - lane->deducted - (trace_time_paused(open->process.pause_state, stopped) - lane->paused);
    }
    if (open->thread->last_span_end && later(open->thread->last_span_end, open->end))
        open->end = open->thread->last_span_end;

    /* A kill in mid-switch leaves the pointer in the old stack, and the index right. */
    uint64_t top = ((uint64_t)lane->top - open->process.base - (uint64_t)stack.frames * CONTEXT_ID_UNIT) /
                   sizeof(struct trace_frame);
    stack.top = top < stack.capacity ? (uint32_t)top : stack.top;
    int64_t in_handler = close_stack(open, &stack, now, 0, true);
    uint32_t interrupted = stack.kind == STACK_OF_SIGNALS ? stack.interrupted : 0;
    if (shared_memory_read(memory, interrupted, &stack))
        close_stack(open, &stack, now, in_handler, true);
    close_stacks_put_aside(open, interrupted);
}

static void add_thread_figure(const struct open_lane *open, const char *name, const char *unit, uint64_t value,
                              bool is_maximum)
{
    profile_add_figure(open->session->profile, OWNER_THREAD, open->thread->profile_thread, name, unit,
                       (int64_t)(value & INT64_MAX), is_maximum);
}

static void add_lane_figures(const struct open_lane *open)
{
    const struct trace_lane *lane = &open->lane;
    add_thread_figure(open, "deepest_stack_frames", "count", lane->deepest_frames, true);
    add_thread_figure(open, "deepest_stack_bytes", "bytes", lane->deepest_bytes, true);
    add_thread_figure(open, "unwinds", "count", lane->unwinds, false);
    add_thread_figure(open, "overflows", "count", lane->overflows, false);
    add_thread_figure(open, "stack_switches", "count", lane->stack_switches, false);
}

static bool open_lane_init(struct open_lane *open, struct session *session, uint32_t id)
{
    *open = (struct open_lane){.session = session};
    shared_memory_read(&session->memory, id, &open->lane);
    open->thread = lives_thread(session, open->lane.thread);
    return open->thread &&
           shared_memory_read(&session->memory, session->processes.items[open->thread->process].id, &open->process);
}

static void add_thread_totals(struct session *session, struct traced_thread *thread)
{
    struct open_lane open = {.session = session, .thread = thread};
    thread->overhead_ns = MAX(thread->overhead_ns, 0);
    if (session->memory.settings.timed) {
        add_thread_figure(&open, "profiled_time", "ns", (uint64_t)thread->cost, false);
        add_thread_figure(&open, "overhead", "ns", (uint64_t)thread->overhead_ns, false);
    }
    lives_finish_thread(session, thread);
}

static void report_overhead(struct session *session)
{
    uint64_t calls = 0;
    int64_t overhead_ns = 0;
    vector_for_each (thread, &session->threads) {
        calls += thread->calls;
        overhead_ns = cost_add(overhead_ns, thread->overhead_ns);
    }
    profile_add_figure(session->profile, OWNER_PROFILE, 0, "calls", "count", (int64_t)(calls & INT64_MAX), false);
    if (!session->memory.settings.timed || !calls)
        return;
    profile_add_figure(session->profile, OWNER_PROFILE, 0, "overhead", "ns", overhead_ns, false);
    bool is_long = overhead_ns >= NS_PER_SECOND;
    profile_add_note(session->profile, false,
                     "%.2f %s of tracing overhead was taken out of these times, for %s call%s.",
                     (double)overhead_ns / (is_long ? NS_PER_SECOND : NS_PER_MS), is_long ? "s" : "ms",
                     format_count(calls).text, calls == 1 ? "" : "s");
}

static void report_losses(struct session *session)
{
    const struct trace_state *state = session->memory.state;
    if (state->lost_calls)
        profile_add_note(session->profile, true,
                         "The memory for tracing ran out, and at least %" PRIu64 " calls were not counted; lower "
                         "--max-contexts, use --max-depth, or raise `ulimit -v` and `ulimit -f`.",
                         state->lost_calls);
    if (state->lost_spans)
        profile_add_note(session->profile, true,
                         "The memory for tracing ran out, and %" PRIu64 " calls are missing from the timeline; lower "
                         "--max-contexts, or raise `ulimit -v` and `ulimit -f`.",
                         state->lost_spans);
    if (session->is_damaged)
        profile_add_note(session->profile, true,
                         "The program overwrote some of the tracer's memory, so calls may be missing or wrong; look "
                         "for a stray write in it.");
}

void results_collect(struct session *session)
{
    struct open_lane open;
    bool has_merged = false;
    session->touched_bytes = shared_memory_touched(&session->memory);
    session->frames_left = session->touched_bytes / sizeof(struct trace_frame);
    /* From the newest, so that a signal handler's calls end before those that it interrupted. */
    for (size_t i = session->lanes.count; i--;)
        if (open_lane_init(&open, session, session->lanes.items[i]))
            close_open_calls(&open);
    messages_write_spans(session);
    vector_for_each (id, &session->lanes) {
        if (!open_lane_init(&open, session, *id))
            continue;
        const struct trace_lane *lane = &open.lane;
        has_merged |= contexts_add_tree(session, open.thread, &lane->tree);
        int64_t overhead = (int64_t)(lane->deducted - lane->paused - lane->shifted - lane->stolen);
        open.thread->overhead_ns = cost_add(open.thread->overhead_ns, (int64_t)session_duration_ns(session, overhead));
    }
    vector_for_each (thread, &session->threads)
        add_thread_totals(session, thread);
    vector_for_each (id, &session->lanes) {
        if (!open_lane_init(&open, session, *id))
            continue;
        add_lane_figures(&open);
        if (has_merged)
            contexts_add_totals(session, open.thread, &open.lane.tree);
    }
    if (has_merged)
        profile_add_note(session->profile, false, "The run had more calling contexts than --max-contexts allows.");
    report_overhead(session);
    report_losses(session);
    code_finish(session);
}
