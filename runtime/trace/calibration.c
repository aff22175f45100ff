/* Measures what the hooks cost, by running them around an empty function on a lane that is never reported. The cost
 * drifts with the CPU's speed and its neighbours, so this is done again and again as the program runs. */
#include "call_cache.h"

#include <sys/resource.h>

enum { ROUNDS = 5, CALLS_A_ROUND = 64, FIRST_INTERVAL = 1 << 12, INTERVAL = 1 << 17 };
enum { NO_STRETCH = 1 << 10, MOST_STRETCH = 32 * NO_STRETCH };

static void (*volatile const enter_hook)(uint64_t, uint64_t) = hook_enter;
static void (*volatile const exit_hook)(uint64_t, uint64_t) = hook_exit;
static struct trace_node *probe_node;

static __attribute__((noinline)) void empty_function_with_cyg()
{
    enter_hook((uint64_t)empty_function_with_cyg, (uint64_t)__builtin_return_address(0));
    exit_hook((uint64_t)empty_function_with_cyg, (uint64_t)__builtin_return_address(0));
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
static bool measure(struct trace_lane *lane, [[maybe_unused]] enum trace_hook_kind kind, struct trace_hook_cost *cost)
{
    void (*probe)() = empty_function_with_cyg;
#if defined(__x86_64__)
    probe = kind == HOOK_FENTRY ? empty_function_with_fentry : probe;
#endif
    uint32_t inner[ROUNDS], whole[ROUNDS];
    uint64_t epoch = __atomic_load_n(&process_page.epoch, __ATOMIC_RELAXED);
    this_thread.gate = epoch | runtime.gate_bits;
    lane->top = stack_bottom(current_stack(lane));
    lane->top->sp = (uint64_t)inner;
    lane->calls_until_calibration = INT64_MAX;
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

static void remeasure(struct trace_lane *lane, enum trace_hook_kind kind)
{
    if (!process_page.calibration_lane) {
        probe_node = shared_allocate(sizeof *probe_node);
        process_page.calibration_lane = probe_node ? lane_create() : nullptr;
    }
    if (!process_page.calibration_lane)
        return;
    struct this_thread saved = this_thread;
    this_thread.lane = process_page.calibration_lane;
    struct trace_hook_cost new, *cost = &lane->measured_costs[kind];
    if (measure(this_thread.lane, kind, &new)) {
        *cost = cost->whole ? (struct trace_hook_cost){cost->inner / 2 + new.inner / 2, cost->whole / 2 + new.whole / 2}
                            : new;
        runtime.state->hook_costs[kind] = *cost;
    }
    this_thread = saved;
}

/* On a busy machine a thread also waits for a CPU while it is in the hooks, and that is their cost too. This gives
 * the ratio of time passed to time on a CPU since the last call, if the thread never slept. */
static uint64_t measure_stretch(struct trace_lane *lane)
{
    struct rusage counts = {};
    getrusage(RUSAGE_THREAD, &counts);
    struct trace_usage old = lane->usage;
    lane->usage = (struct trace_usage){kernel_clock_ns(CLOCK_MONOTONIC), kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID),
                                       (uint64_t)counts.ru_nvcsw};
    if (!old.wall_ns || lane->usage.sleeps != old.sleeps || lane->usage.cpu_ns <= old.cpu_ns)
        return NO_STRETCH;
    uint64_t stretch = (lane->usage.wall_ns - old.wall_ns) * NO_STRETCH / (lane->usage.cpu_ns - old.cpu_ns);
    return MAX(NO_STRETCH, MIN(stretch, MOST_STRETCH));
}

struct request {
    struct trace_lane *lane;
    enum trace_hook_kind kind;
    bool is_due;
};

/* The waiting in one interval is taken out of the next, which has as many calls. */
static void calibrate(void *context)
{
    const struct request *request = context;
    struct trace_lane *lane = request->lane;
    if (!__atomic_test_and_set(&process_page.calibrating, __ATOMIC_ACQUIRE)) {
        remeasure(lane, request->kind);
        __atomic_clear(&process_page.calibrating, __ATOMIC_RELEASE);
    }
    uint64_t stretch = request->is_due ? measure_stretch(lane) : NO_STRETCH;
    for (size_t kind = 0; kind < HOOK_KIND_COUNT; kind++) {
        struct trace_hook_cost measured = lane->measured_costs[kind];
        lane->hook_costs[kind] = (struct trace_hook_cost){(uint32_t)(measured.inner * stretch / NO_STRETCH),
                                                          (uint32_t)(measured.whole * stretch / NO_STRETCH)};
    }
}

void calibration_refresh(struct trace_lane *lane, enum trace_hook_kind kind)
{
    bool is_known = lane->hook_costs[kind].whole;
    if (LIKELY(is_known && lane->calls_until_calibration >= 0))
        return;
    lane->calls_until_calibration = is_known ? INTERVAL : FIRST_INTERVAL;
    if (!is_known)
        lane->hook_costs[kind] = lane->measured_costs[kind] = runtime.state->hook_costs[kind];
    if (is_known || !lane->hook_costs[kind].whole)
        run_guarded(calibrate, &(struct request){lane, kind, is_known});
}
