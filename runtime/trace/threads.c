/* The beginning and end of threads, and the calls that a forked child inherits. */
#include "call_cache.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

/* For less than this, the launcher is not asked to read how long the thread waited for a CPU. */
constexpr int64_t SHORT_LIFE_NS = 5 * NS_PER_MS;

static pthread_key_t exit_key;

struct trace_lane *lane_create()
{
    struct trace_lane *lane = shared_allocate(sizeof *lane);
    struct trace_stack *stack = lane ? stack_create(lane, STACK_OF_THREAD, 0, stack_root(false)) : nullptr;
    if (!stack || !cache_reset(lane))
        return nullptr;
    lane->thread = shared_id(this_thread.record);
    if (runtime.settings->timeline) {
        if (!(lane->spans = shared_allocate_unzeroed(sizeof *lane->spans)))
            return nullptr;
        lane->spans->thread = lane->thread;
        lane->spans->count = 0;
    }
    lane->stack = lane->thread_stack = shared_id(stack);
    lane->gate = GATE_CLOSED;
    lane->unloads_seen = runtime.unloads;
    stack_mend(lane);
    return lane;
}

/* Fork. The parent goes on changing its frames in the shared memory, so it first copies them to its own. */

struct copied_stack {
    struct trace_stack stack;
    struct trace_frame frames[]; /* Up to stack.top */
};

struct fork_snapshot {
    size_t size;
    alignas(struct copied_stack) char stacks[]; /* The current one is last. */
};

static size_t copy_stack(const struct trace_lane *lane, const struct trace_stack *stack, char *out)
{
    size_t top = (size_t)(stack_top(lane, stack) - stack_bottom(stack));
    struct copied_stack *copy = (struct copied_stack *)out;
    if (copy) {
        copy->stack = *stack;
        copy->stack.top = (uint32_t)top;
        for (size_t i = 0; i <= top; i++)
            copy->frames[i] = stack_bottom(stack)[i];
    }
    return sizeof *copy + (top + 1) * sizeof copy->frames[0];
}

/* With no snapshot, only measures. */
static size_t copy_stacks(const struct trace_lane *lane, struct fork_snapshot *snapshot)
{
    size_t size = 0;
    const struct trace_stack *stack = shared_at(lane->thread_stack);
    for (uint64_t next_base = 0; stack; next_base = stack ? stack->base + 1 : 0) {
        if (stack != current_stack(lane))
            size += copy_stack(lane, stack, snapshot ? snapshot->stacks + size : nullptr);
        stack = stack_above(lane, next_base);
    }
    return sizeof *snapshot + size +
           copy_stack(lane, current_stack(lane), snapshot ? snapshot->stacks + size : nullptr);
}

static void drop_snapshot()
{
    struct fork_snapshot *snapshot = this_thread.snapshot;
    this_thread.snapshot = nullptr;
    if (snapshot)
        system_call(SYS_munmap, (long)snapshot, (long)snapshot->size, 0, 0);
}

static void take_snapshot(void *lane)
{
    size_t size = copy_stacks(lane, nullptr);
    struct fork_snapshot *snapshot = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (snapshot == MAP_FAILED)
        return;
    snapshot->size = copy_stacks(lane, snapshot);
    this_thread.snapshot = snapshot;
    __atomic_add_fetch(&runtime.state->unborn_children, 1, __ATOMIC_RELAXED);
}

static void before_fork()
{
    event_catch_up();
    if (this_thread.lane && this_thread.process == process_page.record)
        run_guarded(take_snapshot, this_thread.lane);
}

static void after_fork_in_child()
{
    /* Some kernels and emulators do not wipe the page. */
    if (process_page.record && process_page.record->pid != system_call(SYS_getpid, 0, 0, 0, 0)) {
        process_page.epoch = 0;
        process_page.record = nullptr;
        process_page.calibration_lane = nullptr;
        process_page.locked = process_page.calibrating = false;
    }
    /* The inherited calls are running from now, even if no hook ever is. */
    if (this_thread.snapshot && process_join()) {
        thread_first_lane();
        __atomic_sub_fetch(&runtime.state->unborn_children, 1, __ATOMIC_RELEASE);
    }
}

static void inherit_stack(struct event *event, const struct copied_stack *copy)
{
    struct trace_lane *lane = event->lane;
    struct trace_context root = copy->frames[0].context;
    struct trace_stack *stack = shared_at(lane->thread_stack);
    if (copy->stack.kind == STACK_OF_THREAD)
        stack_set_base(lane, stack, copy->stack.base);
    else if (!(stack = stack_create(lane, copy->stack.kind, copy->stack.base, NODE_ROOT)))
        return;
    stack_switch(event, stack);
    if (root.node < CONTEXT_ROOT_COUNT)
        lane->top->context = root;
    for (uint32_t i = 1; i <= copy->stack.top && frames_make_room(lane); i++) {
        struct trace_frame frame = copy->frames[i];
        if (!(frame.context.flags & FRAME_UNTRACED)) {
            uint32_t place = ((const struct context_node *)shared_at(frame.context.node))->function;
            uint32_t roles = frame.context.flags & (FRAME_ZONE | FRAME_ZONE_ENDED | FRAME_ENDS_ZONE);
            frame.context = frames_find_context(lane, place);
            frame.context.flags |= roles;
        }
        frames_push(event, &frame, false);
    }
}

static void inherit_calls(struct trace_lane *lane)
{
    const struct fork_snapshot *snapshot = this_thread.snapshot;
    if (!snapshot) {
        lane->top->context.node = stack_root(true);
        return;
    }
    struct event event = {};
    event_begin(&event, lane);
    for (const char *next = snapshot->stacks; next < (const char *)snapshot + snapshot->size;) {
        const struct copied_stack *copy = (const struct copied_stack *)next;
        inherit_stack(&event, copy);
        next = (const char *)&copy->frames[copy->stack.top + 1];
    }
    lane->stack_switches = 0;
    drop_snapshot();
}

/* Threads. */

static struct trace_thread *announce_thread()
{
    struct trace_thread *thread = shared_allocate(sizeof *thread);
    if (!thread)
        return nullptr;
    thread->process = shared_id(process_page.record);
    thread->tid = gettid();
    prctl(PR_GET_NAME, thread->name);
    thread->start_ns = kernel_clock_ns(CLOCK_MONOTONIC);
    thread->start_cpu_ns = kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    process_page.record->has_threads = true;
    channel_publish(&thread->record, RECORD_THREAD);
    return thread;
}

static void begin_thread(void *)
{
    bool is_new = this_thread.process != process_page.record, has_forked = is_new && this_thread.lane;
    if (!is_new && this_thread.lane)
        return; /* A signal handler came first. */
    if (is_new || !this_thread.record)
        this_thread.record = announce_thread();
    this_thread.process = process_page.record;
    this_thread.gate = GATE_CLOSED;
    this_thread.switched_at = 0;
    this_thread.lane = this_thread.record ? lane_create() : nullptr;
    if (!this_thread.lane)
        return;
    channel_publish(&this_thread.lane->record, RECORD_LANE);
    if (has_forked)
        inherit_calls(this_thread.lane);
    pthread_setspecific(exit_key, &exit_key);
}

struct trace_lane *thread_first_lane()
{
    if (UNLIKELY(!this_thread.lane || this_thread.process != process_page.record))
        run_guarded(begin_thread, nullptr);
    return this_thread.lane;
}

/* Only the lane's tree and figures stay. */
static void close_lane(struct trace_lane *lane)
{
    if (lane->inner)
        close_lane(lane->inner);
    struct event event = {};
    stack_mend(lane);
    event_begin(&event, lane);
    stacks_close_all(&event);
    if (lane->spans)
        channel_send_spans(lane, true);
    struct trace_stack *stack = current_stack(lane);
    lane->stack = lane->thread_stack = 0;
    KEEP_ORDER();
    shared_free(stack_bottom(stack), stack->capacity * sizeof(struct trace_frame));
    shared_free(stack, sizeof *stack);
    cache_release(lane);
    context_tree_freeze(&lane->tree, &runtime.memory);
}

/* Other destructors may run after this one. Their calls start a new lane of the same thread. */
static void end_thread(void *)
{
    struct trace_thread *thread = this_thread.record;
    if (!this_thread.lane || this_thread.process != process_page.record)
        return;
    close_lane(this_thread.lane);
    this_thread.lane = nullptr;
    this_thread.gate = GATE_CLOSED;
    prctl(PR_GET_NAME, thread->name);
    thread->end_cpu_ns = kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    thread->end_ns = kernel_clock_ns(CLOCK_MONOTONIC);
    if (thread->end_ns - thread->start_ns > SHORT_LIFE_NS)
        channel_ask(ASK_WATCH_THREAD, thread, 0);
}

static void on_thread_exit(void *unused)
{
    event_catch_up();
    run_guarded(end_thread, unused);
}

void threads_init()
{
    pthread_key_create(&exit_key, on_thread_exit);
    pthread_atfork(before_fork, drop_snapshot, after_fork_in_child);
}
