/* What the hooks do nearly every time: a call that has been seen before, and the return from the top frame.
 * Everything else goes to events.c. On x86-64 this serves only the system's clock and tail calls, and for the rest
 * fast_path_x86_64.S takes the same steps. */
#include "offsets.h"
#include "tail_calls.h"

/* A hook's arguments and its place on the stack, as in struct trace_frame. */
struct hook {
    uint64_t function, call_site, sp, site;
    enum trace_hook_kind kind;
};

ALWAYS_INLINE bool try_enter(struct trace_lane *lane, struct hook hook)
{
    struct trace_frame *frame = lane->top + 1;
    if (UNLIKELY(frame >= lane->limit))
        return false;
    frame->function = hook.function;
    frame->call_site = hook.call_site;
    frame->sp = hook.sp;
    frame->site = hook.site;
    const struct cached_call *known = cache_find(lane, frame - 1, hook.site, hook.sp);
    if (UNLIKELY(!known))
        return false;
    frame->cfa = hook.sp + known->cfa_offset;
    frame->context = known->context;
    if (LIKELY(!known->context.flags)) {
        ((struct context_node *)shared_at(known->context.node))->calls++;
        if (runtime.timed) {
            frame->children = 0;
            frame->wall_start = trace_read_clock(runtime.settings);
            frame->start = frame->wall_start + lane->hook_costs[hook.kind].inner - lane->deducted;
        }
    }
    KEEP_ORDER();
    lane->top = frame;
    return true;
}

ALWAYS_INLINE void book_top_frame(struct trace_lane *lane, uint64_t wall)
{
    struct trace_frame *frame = lane->top;
    struct trace_spans *spans = lane->spans;
    if (spans && wall - frame->wall_start >= runtime.settings->min_span) {
        __builtin_prefetch(spans->spans + spans->count + SPANS_FETCHED_AHEAD, 1);
        spans->spans[spans->count] = (struct trace_span){frame->wall_start, wall, frame->context.node};
        KEEP_ORDER();
        spans->count++;
    }
    lane->top = frame - 1;
    KEEP_ORDER();
    int64_t total = (int64_t)(wall - lane->deducted - frame->start), self = total - frame->children;
    frame[-1].children += total;
    struct trace_times *times = &((struct trace_node *)shared_at(frame->context.node))->times;
    times->self += self;
    trace_times_add_call(times, total, self);
}

ALWAYS_INLINE bool try_exit(struct trace_lane *lane, struct hook hook)
{
    struct trace_frame *frame = lane->top;
    /* A compiler may jump to the hook once the frame is gone. The hook then returns where the function would. */
    bool is_jump = hook.kind == HOOK_CYG && hook.site == hook.call_site;
    uint32_t flags = frame->context.flags;
    if (frame->function != hook.function || (is_jump ? frame->cfa : frame->sp) != hook.sp || (flags & ~FRAME_UNTRACED))
        return false;
    uint32_t count = 1;
    if (hook.kind == HOOK_FENTRY) {
        uint64_t slot;
        enum tail_call tail_call = tail_call_find(hook.site, hook.sp, &slot);
        if (tail_call == TAIL_CALL_TRACED)
            lane_await_tail_call(lane, false);
        if (tail_call != TAIL_CALL_NONE)
            return tail_call == TAIL_CALL_TRACED;
        for (; frame_made_tail_call(frame - count, hook.sp); count++)
            if ((frame - count)->context.flags != flags)
                return false;
    }
    if (flags || !runtime.timed) {
        lane->top = frame - count;
        return true;
    }
    if (--lane->calls_until_calibration < 0 || (lane->spans && lane->spans->count + count > TRACE_SPANS_CAPACITY))
        return false;
    uint64_t wall = trace_read_clock(runtime.settings);
    for (uint32_t i = 0; i < count; i++)
        book_top_frame(lane, wall);
    lane->deducted += lane->hook_costs[hook.kind].whole;
    return true;
}

ALWAYS_INLINE bool try_hook(bool entering, uint64_t function, uint64_t call_site, uint64_t sp, uint64_t site)
{
    uint64_t gate = this_thread.gate;
    if (UNLIKELY(gate != (__atomic_load_n(&process_page.epoch, __ATOMIC_RELAXED) | runtime.gate_bits)))
        return false;
    this_thread.gate = sp;
    KEEP_ORDER();
    struct hook hook = {function, call_site, sp, site, function ? HOOK_CYG : HOOK_FENTRY};
    bool is_done = entering ? try_enter(this_thread.lane, hook) : try_exit(this_thread.lane, hook);
    KEEP_ORDER();
    this_thread.gate = gate;
    return is_done;
}

void hook_enter_portably(uint64_t function, uint64_t call_site, uint64_t sp, uint64_t site, uint64_t fp)
{
    if (!try_hook(true, function, call_site, sp, site))
        event_enter(function, call_site, sp, site, fp);
}

void hook_exit_portably(uint64_t function, uint64_t call_site, uint64_t sp, uint64_t site, uint64_t fp)
{
    if (!try_hook(false, function, call_site, sp, site))
        event_exit(function, call_site, sp, site, fp);
}
