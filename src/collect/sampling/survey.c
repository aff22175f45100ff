#include "collect/sampling/survey.h"

#include "base/clock.h"
#include "collect/sampling/tracer.h"
#include "collect/sampling/triggers.h"

enum {
    PAUSE_FACTOR = 16, /* The pause after a survey is at least so many times its cost. */
    LOOKS_IN_A_STEP = 32,
    BACKOFF_NS_PER_THREAD = 200000,
};
constexpr int64_t INTERVAL_NS = 5 * NS_PER_MS; /* Unless waiting time is being measured. */
constexpr int64_t EVENT_PATIENCE_NS = 20 * NS_PER_MS;
constexpr int64_t UNNOTICED_DELAY_NS = 3 * NS_PER_MS;
constexpr int64_t LONGEST_SILENCE_NS = 100 * NS_PER_MS;

void survey_add(struct targets *targets, pid_t tid)
{
    struct target *known = targets_find(targets, tid);
    struct thread_status status;
    if (known && known->is_traced)
        return;
    if (known)
        targets_remove(targets, known);
    if (!procfs_status(tid, &status))
        return;
    /* After an exec the process is another, whatever its old threads still say. */
    targets_add(targets, status.pid, tid)->process->stack_start = 0;
}

/* Only a thread that uses the CPU is worth a trigger. A perf event stops it more gently, unless it never fires. */
static bool needs_first_stop(const struct target *target)
{
    return target->is_traced && target->wants_change &&
           (target->trigger == TRIGGER_NONE || target->progress.cpu_ns > target->wanted_cpu_ns + EVENT_PATIENCE_NS);
}

/* A long call that each interrupt sends back to its start must get its chance to finish. */
static bool needs_stop_for_sample(const struct target *target)
{
    return target->trigger == TRIGGER_SURVEY &&
           target->progress.cpu_ns >= target->counted_cpu_ns + (target->period_ns << target->restarts);
}

static void see_running(struct targets *targets, struct target *target)
{
    if (targets->wall && target->seen != SEEN_RUNNING)
        target_post(targets, target, MESSAGE_RUNNING, 0);
    target->seen = SEEN_RUNNING;
    if (targets->is_ending ? target->trigger != TRIGGER_TIMER && target_should_be_let_go(targets, target)
                           : needs_first_stop(target) || needs_stop_for_sample(target))
        tracer_interrupt(target);
    /* A thread that has blocked its event's signal is better left to the kernel's samples. */
    if (target->trigger == TRIGGER_EVENT &&
        target->progress.cpu_ns > target->counted_cpu_ns + LONGEST_SILENCE_NS + 4 * target->period_ns)
        trigger_settle(targets, target);
}

static bool has_run_since(struct targets *targets, struct target *target)
{
    struct progress progress;
    return !target_read_progress(targets, target, &progress) || progress.turns != target->progress.turns ||
           progress.cpu_ns != target->progress.cpu_ns;
}

static void post_waiting_place(struct targets *targets, struct target *target, const struct system_call *call)
{
    enum isa isa = call->is_32_bit && CAN_CHANGE_THREADS ? ISA_X86_32 : ISA_HOST;
    struct unwind_registers registers = unwind_registers_at(isa, call->pc, call->sp);
    target_begin_snapshot(targets, target, MESSAGE_BLOCKED, 0, &registers);
    if (has_run_since(targets, target)) {
        mailbox_cancel(targets->mailbox);
        return;
    }
    mailbox_end(targets->mailbox);
    target->seen = SEEN_BLOCKED;
}

/* For a traced thread: notes when a wait with a time-out began, and stops the thread if that is wanted and safe.
 * Returns whether a stop has already given a better view of this wait. */
static bool prepare_for_waking(struct targets *targets, struct target *target, const struct system_call *call,
                               bool wants_stop)
{
    struct thread_status status;
    uint64_t timeout_ns = call_timeout_ns(call, target->process->pid);
    bool is_timed = timeout_ns != 0;
    if (!(is_timed || target->needs_registers || wants_stop) || !procfs_status(target->tid, &status) ||
        has_run_since(targets, target))
        return false;
    if (is_timed && !target->wait.is_followed && target->wait.switches != status.voluntary_switches) {
        target->wait.start_ns = clock_now_ns(CLOCK_MONOTONIC);
        target->wait.switches = status.voluntary_switches;
        target->wait.unseen_ns = target->wait.start_ns - target->looked_ns;
    }
    bool has_registers = target->needs_registers && target->registers_switches == status.voluntary_switches;
    bool wants_registers = target->needs_registers && !has_registers;
    /* A time-out grows by however late the wait was first seen, and can be kept only while Sonde is there to end it. */
    bool keeps_timeout =
        targets->is_ending
            ? timeout_ns <= LEAVING_TIME_NS / 2
            : wants_registers && target->wait.unseen_ns < MAX(timeout_ns / 100, (uint64_t)UNNOTICED_DELAY_NS);
    bool is_safe = call_describe(call).only_waits && (!is_timed || keeps_timeout);
    if (is_safe && (wants_stop || wants_registers))
        tracer_interrupt(target);
    return has_registers || (wants_registers && is_safe);
}

/* A thread that works only in short bursts may never be found running, and one that may use ptrace must be watched
 * before it does. */
static bool needs_stop_in_wait(const struct target *target)
{
    return target->wants_change && target->trigger == TRIGGER_NONE &&
           (target->was_seen_running || target->process->hazard != HAZARD_NONE);
}

static void see_blocked(struct targets *targets, struct target *target, const struct system_call *call)
{
    /* A wait that is being followed ends in a stop anyway. */
    bool wants_stop = !target->wait.deadline_ns &&
                      (targets->is_ending ? target_should_be_let_go(targets, target) : needs_stop_in_wait(target));
    bool is_known = target->is_traced && prepare_for_waking(targets, target, call, wants_stop);
    /* The stub has no unwind tables, and waits only on behalf of the call that was last seen. */
    if (!targets->wall || (is_known && target->seen == SEEN_BLOCKED) || target_is_in_stub(target, call->pc))
        target->seen = SEEN_BLOCKED;
    else if (!mailbox_is_full(targets->mailbox))
        post_waiting_place(targets, target, call);
}

/* Returns false if the thread has ended. */
static bool look_at(struct targets *targets, struct target *target, uint64_t now_ns)
{
    struct progress progress;
    if (!target_read_progress(targets, target, &progress))
        return false;
    bool has_run = progress.turns != target->progress.turns || progress.cpu_ns != target->progress.cpu_ns;
    if (has_run) {
        target->was_seen_running = target->progress_ns != 0;
        target->progress = progress;
        target->progress_ns = now_ns;
    }
    if (target->is_group_stopped || (!has_run && target->seen == SEEN_BLOCKED))
        return true;
    struct system_call call;
    bool is_blocked = target_read_call(targets, target, &call);
    if (is_blocked && !call.sp)
        return false;
    /* Outside a system call, a traced thread is most likely stopped for a sample. */
    if (is_blocked && (call.number >= 0 || !target->is_traced))
        see_blocked(targets, target, &call);
    else
        see_running(targets, target);
    return true;
}

static void see_end(struct targets *targets, struct target *target)
{
    if (!targets->perf)
        target_post(targets, target, MESSAGE_EXIT, 0);
    if (target->is_traced)
        target->has_ended = true;
    else
        targets_remove(targets, target);
}

static void visit(struct targets *targets, struct target *target, uint64_t now_ns)
{
    if (!look_at(targets, target, now_ns)) {
        see_end(targets, target);
        return;
    }
    target->looked_ns = now_ns;
    if (!targets->wall && target->tid != target->process->pid) /* Signals mostly wake the first thread. */
        target->next_look_ns =
            now_ns + MIN((now_ns - target->progress_ns) / 2, targets->list.count * BACKOFF_NS_PER_THREAD);
}

uint64_t survey_run(struct targets *targets)
{
    uint64_t start_cpu_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID), now_ns = clock_now_ns(CLOCK_MONOTONIC);
    size_t i = targets_position(targets, targets->survey.next_tid), looks = 0, first_looks = 0;
    while (i < targets->list.count && looks < LOOKS_IN_A_STEP) {
        struct target *target = targets->list.items[i];
        size_t count = targets->list.count;
        if (now_ns >= target->next_look_ns && !target->has_ended && !target_awaits_first_thread(targets, target)) {
            looks++;
            first_looks += !target->looked_ns;
            visit(targets, target, now_ns);
        }
        i += targets->list.count == count;
    }
    /* A thread has only one first look, so a crowd of new ones is no reason to wait longer for the next survey. */
    if (first_looks * 2 <= looks)
        targets->survey.cost_ns += clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns;
    if (i < targets->list.count) {
        targets->survey.next_tid = targets->list.items[i]->tid;
        return 0;
    }
    uint64_t pause_ns = MAX(targets->wall ? targets->interval_ns : INTERVAL_NS, PAUSE_FACTOR * targets->survey.cost_ns);
    targets->survey = (struct survey_progress){};
    return pause_ns;
}
