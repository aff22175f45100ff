/* What the hooks do nearly every time: a call that has been seen before, and the return from the top frame.
 * Everything else goes to events.c. Each mode has its own copy, so that none tests for another's work. */
#include "call_cache.h"

#pragma GCC visibility push(hidden)
void fast_enter(uint64_t function, uint64_t call_site, uint64_t sp, uint64_t site, uint64_t fp);
void fast_exit(uint64_t function, uint64_t call_site, uint64_t sp, uint64_t site, uint64_t fp);
#pragma GCC visibility pop

ALWAYS_INLINE uint64_t read_clock(enum hook_mode mode)
{
    return mode == MODE_SYSTEM_CLOCK ? trace_read_clock(runtime.settings) : trace_read_counter();
}

ALWAYS_INLINE bool keeps_timeline(enum hook_mode mode)
{
    return mode == MODE_SYSTEM_CLOCK ? runtime.settings->timeline : mode == MODE_COUNTER_TIMELINE;
}

ALWAYS_INLINE bool try_enter(struct trace_lane *lane, enum hook_mode mode, uint64_t function, uint64_t call_site,
                             uint64_t sp, uint64_t site)
{
    struct trace_frame *top = lane->top, *frame = top + 1;
    const struct cached_call *known = cache_find(lane, top, site, sp);
    if (UNLIKELY(!known || frame >= lane->limit))
        return false;
    struct trace_context context = known->context;
    frame->sp = sp;
    frame->cfa = sp + known->cfa_offset;
    frame->site = site;
    frame->function = function;
    frame->call_site = call_site;
    frame->context = context;
    if (LIKELY(!context.flags)) {
        if (mode != MODE_COUNTS) {
            uint64_t behind = lane->deducted + lane->stolen - lane->hook_costs[function ? HOOK_CYG : HOOK_FENTRY].inner;
            frame->children = 0;
            uint64_t wall = read_clock(mode);
            frame->start = wall - behind;
            if (keeps_timeline(mode))
                frame->wall_start = wall;
        }
        ((struct context_node *)shared_at(context.node))->calls++;
    }
    KEEP_ORDER();
    lane->top = frame;
    return true;
}

ALWAYS_INLINE bool try_exit(struct trace_lane *lane, enum hook_mode mode, uint64_t function, uint64_t call_site,
                            uint64_t sp, uint64_t site)
{
    struct trace_frame *frame = lane->top;
    /* A compiler may jump to the hook once the frame is gone. The hook then returns where the function would. */
    if (UNLIKELY(frame->function != function || (site == call_site ? frame->cfa : frame->sp) != sp))
        return false;
    if (UNLIKELY(frame->context.flags)) {
        if (frame->context.flags != FRAME_UNTRACED)
            return false;
        lane->top = frame - 1;
        return true;
    }
    if (mode == MODE_COUNTS) {
        lane->top = frame - 1;
        return true;
    }
    struct trace_spans *spans = lane->spans;
    if (UNLIKELY((keeps_timeline(mode) && spans->count >= TRACE_SPANS_CAPACITY) || !lane->calls_until_calibration))
        return false;
    lane->calls_until_calibration--;

    uint64_t deducted = lane->deducted, start = frame->start + deducted + lane->stolen;
    struct trace_times *times = &((struct trace_node *)shared_at(frame->context.node))->times;
    uint64_t wall = read_clock(mode);
    int64_t total = (int64_t)(wall - start), self = total - frame->children;
    lane->top = frame - 1;
    KEEP_ORDER();
    lane->deducted = deducted + lane->hook_costs[function ? HOOK_CYG : HOOK_FENTRY].whole;
    frame[-1].children += total;
    times->self += self;
    trace_times_add_call(times, total, self);
    if (keeps_timeline(mode) && wall - frame->wall_start >= runtime.settings->min_span) {
        spans->spans[spans->count] = (struct trace_span){frame->wall_start, wall, frame->context.node};
        KEEP_ORDER();
        spans->count++;
    }
    return true;
}

ALWAYS_INLINE void run_hook(enum hook_mode mode, bool entering, uint64_t function, uint64_t call_site, uint64_t sp,
                            uint64_t site, uint64_t fp)
{
    uint64_t gate = this_thread.gate;
    if (LIKELY(gate == __atomic_load_n(&process_page.epoch, __ATOMIC_RELAXED))) {
        this_thread.gate = sp | 1;
        KEEP_ORDER();
        bool done = entering ? try_enter(this_thread.lane, mode, function, call_site, sp, site)
                             : try_exit(this_thread.lane, mode, function, call_site, sp, site);
        KEEP_ORDER();
        this_thread.gate = gate;
        if (LIKELY(done))
            return;
    }
    (entering ? event_enter : event_exit)(function, call_site, sp, site, fp);
}

/* Apart, so that the other modes need no frame. */
static __attribute__((noinline)) void run_hook_with_system_clock(uint64_t function, uint64_t call_site, uint64_t sp,
                                                                 uint64_t site, uint64_t fp, bool entering)
{
    run_hook(MODE_SYSTEM_CLOCK, entering, function, call_site, sp, site, fp);
}

ALWAYS_INLINE void run_hook_in_mode(bool entering, uint64_t function, uint64_t call_site, uint64_t sp, uint64_t site,
                                    uint64_t fp)
{
    enum hook_mode mode = runtime.mode;
    if (mode == MODE_COUNTS)
        run_hook(MODE_COUNTS, entering, function, call_site, sp, site, fp);
    else if (mode == MODE_COUNTER)
        run_hook(MODE_COUNTER, entering, function, call_site, sp, site, fp);
    else if (mode == MODE_COUNTER_TIMELINE)
        run_hook(MODE_COUNTER_TIMELINE, entering, function, call_site, sp, site, fp);
    else
        run_hook_with_system_clock(function, call_site, sp, site, fp, entering);
}

void fast_enter(uint64_t function, uint64_t call_site, uint64_t sp, uint64_t site, uint64_t fp)
{
    run_hook_in_mode(true, function, call_site, sp, site, fp);
}

void fast_exit(uint64_t function, uint64_t call_site, uint64_t sp, uint64_t site, uint64_t fp)
{
    run_hook_in_mode(false, function, call_site, sp, site, fp);
}
