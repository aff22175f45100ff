/* The slow path: finds the lane that an event may use, does its work, and takes the time for that out of the results.
 */
#include "call_cache.h"
#include "tail_calls.h"

#define SONDE_DISABLE
#include "sonde.h"

#include <signal.h>

enum { MOST_LANES = 6, SMALLEST_SIGNAL_FRAME = 900, ABOVE_BASE = 4096, MOST_ZONES_HANDED_ON = 16 };

/* Calls. */

static bool has_overflowed(const struct event *event)
{
    struct trace_lane *lane = event->lane;
    if (event->sp > lane->overflow_sp)
        lane->overflow_sp = 0;
    return lane->overflow_sp;
}

static bool make_room(const struct event *event)
{
    if (!has_overflowed(event) && frames_make_room(event->lane))
        return true;
    if (!event->lane->overflow_sp) {
        event->lane->overflow_sp = event->sp;
        event->lane->overflows++;
    }
    __atomic_add_fetch(&runtime.state->lost_calls, 1, __ATOMIC_RELAXED);
    return false;
}

/* A loop of tail calls takes no stack, so here too each function is in a chain of them only once. */
static uint64_t locate_tail_caller(const struct event *event)
{
    struct trace_lane *lane = event->lane;
    for (const struct trace_frame *frame = lane->top;
         frame_made_tail_call(frame, event->sp) && !(frame->context.flags & FRAME_UNTRACED); frame--)
        while (frame->site == event->site && lane->top >= frame)
            frames_pop(event, event->now);
    return event->sp + sizeof(void *);
}

/* A nested function saves its static chain around gcc's own hook, and so is not where the fast path looks for it. */
static bool skip_pushed_chain(struct event *event)
{
    const uint8_t *code = (const uint8_t *)event->site;
    if (event->function || code[0] != 0x41 || code[1] != 0x5a) /* pop %r10 */
        return false;
    event->sp += sizeof(void *);
    event->call_site = *(const uint64_t *)event->sp;
    return true;
}

static void enter_function(struct event *event)
{
    struct trace_lane *lane = event->lane;
    bool is_nested = skip_pushed_chain(event);
    if (has_overflowed(event) && !make_room(event))
        return;
    const struct trace_frame *top = lane->top;
    uint64_t sp = event->sp;
    const struct cached_call *known =
        cache_find(lane, top, event->site, sp) ?: cache_find(lane, top, event->site | CACHE_SLOW_ONLY, sp);
    uint64_t cfa = frame_made_tail_call(top, sp) ? locate_tail_caller(event)
                   : known                       ? sp + known->cfa_offset
                                                 : locate_caller(event);
    known = lane->top == top ? known : nullptr;
    bool will_repeat = !known && lane->top == top && !is_nested;
    if (!make_room(event))
        return;
    uint32_t place = known ? known->place : place_of_function(lane, event->function ?: event->site - 1);
    struct trace_frame call = {event->sp, cfa, event->site, event->function, event->call_site};
    call.context = known && known->site == event->site ? known->context : frames_find_context(lane, place);
    /* A call left out for lack of memory comes here again, to be counted as lost. */
    bool is_lost = call.context.node == NODE_LEFT_OUT && !runtime.settings->has_filter && !runtime.settings->max_depth;
    if (will_repeat)
        cache_add(lane, &call, place, (call.context.flags & FRAME_MERGED) || is_lost);
    frames_push(event, &call, !event->paused);
}

/* Closes the zones and the tail callers that were waiting for a call which has ended. */
static void pop_waiting(const struct event *event, uint64_t sp, struct moment when)
{
    const struct trace_lane *lane = event->lane;
    while ((lane->top->context.flags & FRAME_ZONE_ENDED) || frame_made_tail_call(lane->top, sp))
        frames_pop(event, when);
}

static void pop_with_ended_zones(const struct event *event)
{
    struct trace_lane *lane = event->lane;
    frames_pop(event, event->now);
    pop_waiting(event, event->sp, event->now);
    lane->deducted += event->paused ? 0 : lane->hook_costs[event_hook_kind(event)].whole;
}

/* True if the top frame stays open. */
static bool await_tail_call(const struct event *event)
{
    struct trace_lane *lane = event->lane;
    uint64_t slot;
    enum tail_call tail_call = tail_call_find(event->site, event->sp, &slot);
    if (tail_call == TAIL_CALL_UNBOUND)
        lane->unbound = (struct unbound_tail_call){slot, event->sp, event->now.wall, event->now.on_lane};
    if (tail_call != TAIL_CALL_NONE)
        lane_await_tail_call(lane, event->paused);
    return tail_call != TAIL_CALL_NONE;
}

static void settle_unbound_tail_call(const struct event *event)
{
    struct unbound_tail_call call = event->lane->unbound;
    event->lane->unbound.slot = 0;
    if (!tail_call_was_traced(call.slot))
        pop_waiting(event, call.sp, (struct moment){call.wall, call.on_lane});
}

/* Zones. */

static void open_zone(const struct event *event, uint32_t place, bool counted)
{
    if (!make_room(event))
        return;
    struct trace_frame zone = *event->lane->top;
    zone.function = ~(uint64_t)place;
    zone.context = frames_find_context(event->lane, place);
    zone.context.flags |= FRAME_ZONE;
    frames_push(event, &zone, counted);
}

/* One that ends inside a call, such as a destructor, closes when that returns. */
static void end_zone(const struct event *event)
{
    struct trace_lane *lane = event->lane;
    struct trace_frame *zone = lane->top, *bottom = stack_bottom(current_stack(lane));
    while (zone > bottom && (zone->context.flags & (FRAME_ZONE | FRAME_ZONE_ENDED)) != FRAME_ZONE)
        zone--;
    if (zone == bottom)
        return;
    if (zone == lane->top) {
        pop_with_ended_zones(event);
    } else {
        zone->context.flags |= FRAME_ZONE_ENDED;
        zone[1].context.flags |= FRAME_ENDS_ZONE;
    }
}

/* A zone that is still open when its function returns, as after a constructor, goes on in the caller. */
static void exit_function(struct event *event)
{
    struct trace_lane *lane = event->lane;
    struct trace_frame *frame = has_overflowed(event) ? nullptr : locate_returning(event);
    if (!frame)
        return;
    if (!event->function && frame == lane->top && !(frame->context.flags & FRAME_ENDS_ZONE) && await_tail_call(event))
        return;
    struct {
        uint32_t place;
        bool counted;
    } zones[MOST_ZONES_HANDED_ON];
    size_t zone_count = 0;
    struct trace_frame *last = frame;
    while (last < lane->top && (last[1].context.flags & FRAME_ZONE)) {
        struct trace_context *zone = &(++last)->context;
        if ((zone->flags & FRAME_ZONE_ENDED) || zone_count == MOST_ZONES_HANDED_ON)
            continue;
        zones[zone_count].place = (uint32_t)~last->function;
        if ((zones[zone_count++].counted = !(zone->flags & (FRAME_UNCOUNTED | FRAME_UNTRACED))))
            ((struct context_node *)shared_at(zone->node))->calls--;
        /* Unless it has made calls here, it leaves no trace under this function. */
        zone->flags |= last->children || (zone->flags & FRAME_MERGED) ? FRAME_UNCOUNTED : FRAME_UNTRACED;
    }
    frames_unwind(event, last);
    while (lane->top > frame)
        frames_pop(event, event->now);
    pop_with_ended_zones(event);
    for (size_t i = 0; i < zone_count; i++)
        open_zone(event, zones[i].place, zones[i].counted);
}

/* Requests from sonde.h, which come as the address of a function. */

static void add_mark(const struct event *event, const char *text)
{
    size_t length = text_length(text, SONDE_MAX_TEXT);
    struct trace_mark *mark = shared_allocate(sizeof *mark + length + 1);
    if (!mark)
        return;
    mark->thread = event->lane->thread;
    mark->time = trace_read_clock(runtime.settings);
    for (size_t i = 0; i < length; i++)
        mark->text[i] = text[i];
    channel_publish(&mark->record, RECORD_MARK);
}

static void serve_request(struct event *event)
{
    struct trace_lane *lane = event->lane;
    const char *text = (const char *)event->call_site;
    if (event->function == SONDE_MARK_) {
        add_mark(event, text);
        return;
    }
    if (event->function == SONDE_PAUSE_ || event->function == SONDE_RESUME_) {
        process_set_paused(event->function == SONDE_PAUSE_);
        event->paused = true; /* The time in this hook is not to be taken out a second time. */
        return;
    }
    const struct trace_frame *top = lane->top;
    if (!cache_find(lane, top, event->site | CACHE_SLOW_ONLY, event->sp)) {
        locate_requester(event);
        if (lane->top == top)
            cache_add(lane, &(struct trace_frame){event->sp, event->sp, event->site}, 0, true);
    }
    if (event->function == SONDE_ZONE_BEGIN_)
        open_zone(event, place_of_zone(text), !event->paused);
    else
        end_zone(event);
}

static void land_after_jump(struct event *event)
{
    locate_landing(event, false);
}

static void land_in_catch(struct event *event)
{
    locate_landing(event, true);
}

/* Lanes. */

void event_begin(struct event *event, struct trace_lane *lane)
{
    event->lane = lane;
    uint64_t pause_state = __atomic_load_n(&process_page.record->pause_state, __ATOMIC_ACQUIRE);
    uint64_t wall = runtime.timed ? trace_read_clock(runtime.settings) : lane->merged_calls;
    event->paused = pause_state & 1;
    if (runtime.timed) {
        uint64_t paused = trace_time_paused(pause_state, wall);
        lane->deducted += paused - lane->paused;
        lane->paused = paused;
    }
    event->left = event->now = (struct moment){wall, wall - lane->deducted};
    if (this_thread.switched_at && !lane->outer) {
        if (!event->paused)
            event->left =
                (struct moment){this_thread.switched_at, event->now.on_lane - (wall - this_thread.switched_at)};
        this_thread.switched_at = 0;
    }
}

static bool is_empty(const struct trace_lane *lane)
{
    return lane->stack == lane->thread_stack && lane->top == stack_bottom(current_stack(lane));
}

/* The handler's calls hang from the context that it interrupted. */
static void start_inner_lane(const struct event *event)
{
    struct trace_lane *lane = event->lane;
    struct trace_context interrupted = lane->outer->top->context;
    uint32_t root = context_tree_copy(&lane->tree, &runtime.memory, interrupted.node, NODE_MERGED);
    lane->top->context = (struct trace_context){root, 0, interrupted.depth};
    stack_set_base(lane, current_stack(lane), 0);
    lane->outer->interrupted_at = event->now.wall;
}

static void finish_inner_lane(struct trace_lane *lane)
{
    struct trace_lane *outer = lane->outer;
    if (runtime.timed && outer->interrupted_at && !(process_page.record->pause_state & 1)) {
        uint64_t taken = trace_read_clock(runtime.settings) - outer->interrupted_at;
        outer->deducted += taken;
        outer->stolen += taken;
    }
    outer->interrupted_at = 0;
}

/* A handler runs below the hook that it interrupted, or on its own stack. If this does neither, the handler has
 * left by longjmp and the hook will never go on. */
static bool hook_was_abandoned(const struct trace_lane *lane, uint64_t hook_sp, uint64_t sp)
{
    uint64_t base = MAX(current_stack(lane)->base, hook_sp);
    stack_t handlers;
    return sp + SMALLEST_SIGNAL_FRAME > hook_sp && sp < base + ABOVE_BASE &&
           system_call(SYS_sigaltstack, 0, (long)&handlers, 0, 0) == 0 && !(handlers.ss_flags & SS_ONSTACK);
}

static void reclaim(void *context)
{
    struct trace_lane *lane = context;
    if (lane->inner) {
        reclaim(lane->inner);
        struct event event = {};
        event_begin(&event, lane->inner);
        stacks_close_all(&event);
        finish_inner_lane(lane->inner);
        lane->inner->gate = GATE_CLOSED;
    }
    stack_mend(lane);
}

static void add_inner_lane(void *context)
{
    struct trace_lane *outer = context;
    if (outer->inner || !(outer->inner = lane_create()))
        return;
    outer->inner->outer = outer;
    channel_publish(&outer->inner->record, RECORD_LANE);
}

/* The outermost lane on which no hook is running, now marked as busy; or null. */
static struct trace_lane *claim_lane(uint64_t sp, uint64_t **claimed_gate)
{
    struct trace_lane *lane = thread_first_lane();
    uint64_t *gate = &this_thread.gate;
    for (int level = 1; lane && gate_is_busy(*gate); level++) {
        if (hook_was_abandoned(lane, *gate, sp)) {
            run_guarded(reclaim, lane);
            break;
        }
        if (!lane->inner && level < MOST_LANES)
            run_guarded(add_inner_lane, lane);
        if ((lane = lane->inner))
            gate = &lane->gate;
    }
    if (lane)
        *(*claimed_gate = gate) = sp & ~(uint64_t)GATE_BITS;
    KEEP_ORDER();
    return lane;
}

static void handle(struct event *event, void (*work)(struct event *event), bool is_call)
{
    if (this_thread.guarded || !process_join())
        return;
    uint64_t *gate = nullptr;
    struct trace_lane *lane = claim_lane(event->sp, &gate);
    if (!lane) {
        __atomic_add_fetch(&runtime.state->lost_calls, is_call, __ATOMIC_RELAXED);
        return;
    }
    uint64_t epoch = __atomic_load_n(&process_page.epoch, __ATOMIC_ACQUIRE);
    event_begin(event, lane);
    uint64_t began = event->now.wall;
    uint32_t unloads = __atomic_load_n(&runtime.unloads, __ATOMIC_ACQUIRE);
    if (lane->unloads_seen != unloads && cache_reset(lane))
        lane->unloads_seen = unloads;
    if (lane->outer && is_empty(lane))
        start_inner_lane(event);
    if (runtime.timed)
        calibration_refresh(lane, event_hook_kind(event));

    if (lane->unbound.slot)
        settle_unbound_tail_call(event);
    if (work)
        work(event);

    if (runtime.timed && !event->paused)
        lane->deducted += trace_read_clock(runtime.settings) - began;
    if (lane->outer && is_empty(lane))
        finish_inner_lane(lane);
    KEEP_ORDER();
    *gate = event->paused || lane->outer || lane->unbound.slot ? GATE_CLOSED : epoch | runtime.gate_bits;
}

static bool is_calibrating()
{
    return this_thread.guarded && this_thread.lane && this_thread.lane == process_page.calibration_lane;
}

static void aim_gcc_hooks([[maybe_unused]] void (**targets)())
{
#if defined(__x86_64__)
    if (process_join()) {
        runtime.has_gcc_hooks = true;
        targets[0] = hook_fentry;
        targets[1] = hook_return;
    }
#endif
}

void event_enter(uint64_t function, uint64_t call_site, uint64_t sp, uint64_t site, uint64_t fp)
{
    struct event event = {function, call_site, sp, site, fp};
    if (function == REQUEST_GCC_HOOKS)
        aim_gcc_hooks((void (**)())call_site);
    else if (function >= SONDE_MARK_ && function <= SONDE_ZONE_END_)
        handle(&event, serve_request, false);
    else if (is_calibrating())
        calibration_enter(&event);
    else
        handle(&event, enter_function, true);
}

void event_exit(uint64_t function, uint64_t call_site, uint64_t sp, uint64_t site, uint64_t fp)
{
    handle(&(struct event){function, call_site, sp, site, fp}, exit_function, false);
}

void event_land(uint64_t sp, uint64_t site, bool is_catch)
{
    /* A jump out of a handler that interrupted a hook is left for the next hook, which knows where it came down. */
    if (this_thread.lane && !gate_is_busy(this_thread.gate))
        handle(&(struct event){.function = 1, .sp = sp, .site = site}, is_catch ? land_in_catch : land_after_jump,
               false);
}

void event_catch_up()
{
    if (this_thread.lane && this_thread.lane->unbound.slot && !gate_is_busy(this_thread.gate))
        handle(&(struct event){.sp = (uint64_t)__builtin_frame_address(0)}, nullptr, false);
}
