/* Measures what the hooks cost, by running them around an empty function on a lane that is never reported. The cost
 * drifts with the CPU's speed and its neighbours, so this is done again and again as the program runs. */
#include "call_cache.h"

enum { ROUNDS = 5, CALLS_A_ROUND = 64, FIRST_INTERVAL = 1 << 12, INTERVAL = 1 << 17 };

static void (*volatile const enter_hook)(const void *, const void *) = hook_enter;
static void (*volatile const exit_hook)(const void *, const void *) = hook_exit;
static struct trace_node *probe_node;

static __attribute__((noinline)) void empty_function_with_cyg(void)
{
    enter_hook((const void *)empty_function_with_cyg, __builtin_return_address(0));
    exit_hook((const void *)empty_function_with_cyg, __builtin_return_address(0));
    __asm__ volatile("");
}

void calibration_enter(const struct event *event)
{
    struct trace_frame call = {event->sp, event->sp, event->site, event->function, .context = {shared_id(probe_node)}};
    cache_add(this_thread.lane, &call, 0, false);
}

static void insert_in_order(uint32_t *values, int count, uint64_t value)
{
    for (; count > 0 && values[count - 1] > value; count--)
        values[count] = values[count - 1];
    values[count] = (uint32_t)MIN(value, UINT32_MAX);
}

/* The median round, since an interrupt may fall in any. False if the fast path closed meanwhile. */
static bool measure(struct trace_lane *lane, enum trace_hook_kind kind, struct trace_hook_cost *cost)
{
    void (*probe)(void) = empty_function_with_cyg;
#if defined(__x86_64__)
    probe = kind == HOOK_FENTRY ? empty_function_with_fentry : probe;
#else
    (void)kind;
#endif
    uint32_t inner[ROUNDS], whole[ROUNDS];
    uint64_t epoch = this_thread.gate = __atomic_load_n(&process_page.epoch, __ATOMIC_RELAXED);
    lane->top = stack_bottom(current_stack(lane));
    lane->top->sp = (uint64_t)inner;
    lane->calls_until_calibration = UINT64_MAX;
    if (lane->spans)
        lane->spans->count = 0;
    for (int round = 0; round < ROUNDS; round++) {
        probe();
        probe_node->times.self = 0;
        uint64_t start = trace_read_clock(runtime.settings);
        for (int call = 0; call < CALLS_A_ROUND; call++)
            probe();
        /* Half a call's worth is in this loop's own reading of the clock. */
        insert_in_order(whole, round, 2 * (trace_read_clock(runtime.settings) - start) / (2 * CALLS_A_ROUND + 1));
        insert_in_order(inner, round, (uint64_t)probe_node->times.self / CALLS_A_ROUND);
    }
    *cost = (struct trace_hook_cost){inner[ROUNDS / 2], MAX(whole[ROUNDS / 2], 1)};
    return epoch == __atomic_load_n(&process_page.epoch, __ATOMIC_RELAXED);
}

struct request {
    struct trace_lane *lane;
    enum trace_hook_kind kind;
};

static void calibrate(void *context)
{
    const struct request *request = context;
    if (!process_page.calibration_lane) {
        probe_node = shared_allocate(sizeof *probe_node);
        process_page.calibration_lane = probe_node ? lane_create() : NULL;
    }
    if (!process_page.calibration_lane)
        return;
    struct this_thread saved = this_thread;
    this_thread.lane = process_page.calibration_lane;
    struct trace_hook_cost new, *cost = &request->lane->hook_costs[request->kind];
    if (measure(this_thread.lane, request->kind, &new)) {
        *cost = cost->whole ? (struct trace_hook_cost){cost->inner / 2 + new.inner / 2, cost->whole / 2 + new.whole / 2}
                            : new;
        runtime.state->hook_costs[request->kind] = *cost;
    }
    this_thread = saved;
}

void calibration_refresh(struct trace_lane *lane, enum trace_hook_kind kind)
{
    struct trace_hook_cost *cost = &lane->hook_costs[kind];
    if (LIKELY(cost->whole && lane->calls_until_calibration))
        return;
    bool is_due = cost->whole;
    lane->calls_until_calibration = is_due ? INTERVAL : FIRST_INTERVAL;
    if (!is_due)
        *cost = runtime.state->hook_costs[kind];
    if ((is_due || !cost->whole) && !__atomic_test_and_set(&process_page.calibrating, __ATOMIC_ACQUIRE)) {
        run_guarded(calibrate, &(struct request){lane, kind});
        __atomic_clear(&process_page.calibrating, __ATOMIC_RELEASE);
    }
}
