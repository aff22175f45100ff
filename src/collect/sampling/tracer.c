#include "collect/sampling/tracer.h"

#include "base/clock.h"
#include "collect/sampling/hazards.h"
#include "collect/sampling/triggers.h"
#include "collect/sampling/waking.h"

#include <sched.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STOPS_IN_A_ROUND = 64, CROWD_SIZE = 256, SEARCH_PAUSE_NS_PER_THREAD = 500 };
constexpr int64_t LONGEST_HOLD_NS = NS_PER_SECOND;
constexpr int64_t LONGEST_LEAVING_NS = 2 * NS_PER_SECOND;

void tracer_interrupt(struct target *target)
{
    if (CAN_CHANGE_THREADS && !target->was_interrupted)
        target->was_interrupted = ptrace(PTRACE_INTERRUPT, target->tid, 0, 0) == 0;
}

static void expect_change(struct targets *targets, pid_t tid)
{
    size_t place = 0;
    while (place < EXPECTED_COUNT - 1 && targets->expected[place] != tid)
        place++;
    memmove(targets->expected + 1, targets->expected, place * sizeof tid);
    targets->expected[0] = tid;
}

void tracer_take_child_signal(struct targets *targets, pid_t tid)
{
    expect_change(targets, tid);
    targets->owes_search = true;
}

uint64_t tracer_due_ns(const struct targets *targets)
{
    return MIN(targets->deadline_ns, targets->owes_search ? targets->search_ns : UINT64_MAX);
}

/* Null if the thread is not Sonde's to trace: the program that Sonde started may have asked its parent to. */
static struct target *meet_new_thread(struct targets *targets, pid_t tid)
{
    struct thread_status status;
    if (!procfs_status(tid, &status) || status.tracer != gettid())
        return nullptr;
    struct target *target = targets_add(targets, status.pid, tid);
    target_set_traced(targets, target);
    if (targets->perf)
        return target;
    target->is_sampled = true;
    trigger_want(target, TRIGGER_TIMER);
    target_post(targets, target, MESSAGE_FORK, (uint64_t)(tid == status.pid ? status.parent_pid : status.pid));
    target_post_name(targets, target, MESSAGE_NAME, status.name);
    if (target->process->thread_count == 1) {
        const struct target *parent = tid == status.pid ? targets_find(targets, status.parent_pid) : nullptr;
        target->process->hazard = parent ? parent->process->hazard : hazard_of_program(targets, tid);
        target->process->is_leaving = targets->is_ending;
        target->calls_to_watch = CALLS_TO_WATCH_IN_CHILD;
    }
    return target;
}

static void forget(struct targets *targets, struct target *target)
{
    trigger_settle(targets, target);
    if (target->timer_id >= 0)
        vector_push(&target->process->dead_timers, target->timer_id);
    targets_remove(targets, target);
}

static void take_exit(struct targets *targets, struct target *target)
{
    if (!targets->perf && procfs_name(target->tid, &targets->text))
        target_post_name(targets, target, MESSAGE_NAME, buffer_string(&targets->text));
    trigger_settle(targets, target);
    if (!targets->perf)
        target_post(targets, target, MESSAGE_EXIT, 0);
    forget(targets, target);
}

static void note_leaving(struct targets *targets, pid_t tid, const char *what, const char *why)
{
    struct thread_status status;
    if (!targets->perf && procfs_status(tid, &status))
        mailbox_post_note(targets->mailbox, "Sonde let go of %s%s %s; what it did after that is not in the profile.",
                          what, status.name, why);
}

/* An exec ends the other threads, gives this one the pid as its tid, and deletes all timers. */
static struct target *take_exec(struct targets *targets, struct stop *stop)
{
    pid_t pid = stop->tid;
    struct target *first = targets_find(targets, pid);
    if (first && stop_other_thread(stop) != pid)
        first->counted_cpu_ns = UINT64_MAX; /* What /proc now says of it is another thread's time. */
    for (size_t i = targets->list.count; i-- > 0;)
        if (targets->list.items[i]->process->pid == pid)
            forget(targets, targets->list.items[i]);
    struct target *target = targets_add(targets, pid, pid);
    target_set_traced(targets, target);
    struct thread_status status;
    if (procfs_status(pid, &status))
        target_post_name(targets, target, MESSAGE_EXEC, status.name);
    if (hazard_repeat_exec(targets, target, stop)) {
        note_leaving(targets, pid, "", "so that it could have its privileges");
        target->process->is_leaving = true;
    } else if (targets->perf || targets->is_ending) {
        target->process->is_leaving = true;
    } else {
        target->process->hazard = hazard_of_program(targets, pid);
        trigger_sample_from_now(targets, target);
    }
    if (target->process->hazard != HAZARD_NONE)
        mailbox_post_note(targets->mailbox,
                          "%s may use ptrace itself, so Sonde watched its system calls, which makes them slower.",
                          status.name);
    return target;
}

static void hold_until_gone(struct targets *targets, struct target *caller, struct target_process *process)
{
    process->is_leaving = true;
    vector_for_each (target, &targets->list) {
        if ((*target)->process == process && *target != caller && (*target)->is_traced) {
            tracer_interrupt(*target);
            caller->is_held = true;
            targets->held_until_ns = clock_now_ns(CLOCK_MONOTONIC) + LONGEST_HOLD_NS;
        }
    }
}

/* Returns whether the call has Sonde let go of a process. */
static bool take_call_entry(struct targets *targets, struct target *target, const struct stop *stop)
{
    target->calls_to_watch -= target->calls_to_watch > 0;
    struct system_call call = stop_call(stop);
    enum call_name name = call_describe(&call).name;
    uint64_t first = call.arguments[0];
    if (name == CALL_PTRACE && (first == PTRACE_TRACEME || first == PTRACE_ATTACH || first == PTRACE_SEIZE)) {
        struct target *wanted = first == PTRACE_TRACEME ? target : targets_find(targets, (pid_t)call.arguments[1]);
        if (!wanted || !wanted->is_traced)
            return false;
        note_leaving(targets, wanted->tid, "a process of ", "so that a debugger could trace it");
        hold_until_gone(targets, target, wanted->process);
    } else if (name == CALL_CLONE && first & CLONE_UNTRACED) {
        note_leaving(targets, target->tid, "", "when LeakSanitizer began its check");
        hold_until_gone(targets, target, target->process);
    } else if (name == CALL_EXECVE && hazard_in_exec_call(targets, stop)) {
        note_leaving(targets, target->tid, "a process of ", "so that it could run a setuid program");
        hold_until_gone(targets, target, target->process);
    } else {
        return false;
    }
    return true;
}

/* A blocked thread's stop gives all its registers, where /proc gives only two. */
static void post_waiting_place(struct targets *targets, struct target *target, const struct stop *stop)
{
    struct thread_status status;
    if (!targets->wall || !procfs_status(target->tid, &status))
        return;
    target_post_snapshot(targets, target, stop, MESSAGE_BLOCKED, 0);
    target->seen = SEEN_BLOCKED;
    target->registers_switches = status.voluntary_switches + 1;
}

static void take_interruption(struct targets *targets, struct target *target, struct stop *stop)
{
    struct system_call call = stop_call(stop);
    if (target->was_interrupted && target->needs_registers && call.number >= 0 && call.result < 0)
        post_waiting_place(targets, target, stop);
    if (target->was_interrupted && target->seen == SEEN_RUNNING)
        trigger_take_interruption(targets, target, stop);
    /* A call that job control disturbed fails in the same way when nothing traces the thread. */
    if (!target->is_group_stopped)
        waking_hide(targets, target, stop);
}

/* Returns whether the thread can be given calls to make before it goes on. */
static bool take_stop(struct targets *targets, struct target *target, struct stop *stop)
{
    switch (stop->kind) {
    case STOP_SIGNAL:
        if (trigger_take_signal(targets, target, stop)) {
            /* The signal that disturbed the call must find the thread as it is. */
            if (waking_is_by_pending_signal(stop))
                return false;
            waking_hide(targets, target, stop);
            return true;
        }
        target_notice_signal(target, stop);
        if (!waking_is_by_ignored_signal(stop))
            return false;
        waking_hide(targets, target, stop);
        return targets->is_ending;
    case STOP_CALL_EXIT:
    case STOP_TRAP:
        if (stop->kind == STOP_CALL_EXIT && !target->was_interrupted) {
            /* The signal that made it fail may go to another thread, and then no other stop follows. */
            if (target->wait.is_followed)
                waking_hide(targets, target, stop);
            struct system_call call = stop_call(stop);
            return !call_will_restart(&call) && !waking_is_disturbed(stop);
        }
        take_interruption(targets, target, stop);
        return true;
    case STOP_GROUP:
        post_waiting_place(targets, target, stop);
        return target->process->is_leaving;
    case STOP_CALL_ENTRY:
        /* Being let go here disturbs the call as a signal would, which does no harm to those that need it. */
        return take_call_entry(targets, target, stop) && target->process->is_leaving;
    case STOP_CLONE:
        expect_change(targets, stop_other_thread(stop));
        trigger_take_fork(targets, target, stop);
        return false;
    default:
        return true;
    }
}

static bool needs_trigger(const struct target *target)
{
    return !target->process->is_leaving &&
           (target->wanted_trigger == TRIGGER_TIMER || target->wanted_trigger == TRIGGER_SURVEY ||
            (target->wanted_trigger == TRIGGER_EVENT &&
             clock_now_ns(CLOCK_MONOTONIC) < target->needed_ns + target->hold_ns));
}

/* One that would outlast Sonde is left to run its whole time-out again. */
static bool must_end_wait(const struct targets *targets, const struct target *target)
{
    return target->wait.deadline_ns &&
           (!targets->is_ending || target->wait.deadline_ns < targets->ended_ns + LEAVING_TIME_NS);
}

static bool needs_tracing(const struct targets *targets, const struct target *target)
{
    if ((must_end_wait(targets, target) || target_awaits_first_thread(targets, target)) && !targets->held_until_ns)
        return true;
    return !target->process->is_leaving && (!targets->perf || target->needs_registers ||
                                            target->wanted_trigger != TRIGGER_NONE || target->process->stopping_count);
}

static void let_go(struct targets *targets, struct target *target, struct stop *stop)
{
    stop_end(stop, PTRACE_DETACH);
    if (!targets->wall) {
        targets_remove(targets, target);
        return;
    }
    target->is_traced = target->needs_registers = false;
    target->wait = (struct timed_wait){};
    targets->traced_count--;
    if (targets->perf && !targets->is_ending)
        target->process->is_leaving = false;
}

static void end_stop(struct targets *targets, struct target *target, struct stop *stop, bool can_make_calls)
{
    if (stop->kind != STOP_CALL_ENTRY)
        target->was_interrupted = false;
    target->is_group_stopped = stop->kind == STOP_GROUP;
    /* Stopping on the way back into the wait whose registers were read does not make it another. */
    target->registers_switches += stop->kind == STOP_CALL_ENTRY && target->wait.deadline_ns;
    target->next_look_ns = 0;
    if (can_make_calls && !needs_trigger(target))
        trigger_remove(targets, target, stop);
    else if (can_make_calls && !target->wait.deadline_ns)
        trigger_update(targets, target, stop);
    waking_let_others_take_signals(target);
    if (can_make_calls && !needs_tracing(targets, target)) {
        let_go(targets, target, stop);
        return;
    }
    /* Any stop takes the place of an interrupt, so one that was of no use must be followed by another. */
    if (target->process->is_leaving && targets->held_until_ns)
        tracer_interrupt(target);
    bool watches = target->process->hazard != HAZARD_NONE || target->calls_to_watch || waking_needs_watch(target) ||
                   (stop->kind == STOP_CALL_ENTRY && (target->was_interrupted || target->process->is_leaving));
    stop_end(stop, stop->kind == STOP_GROUP ? PTRACE_LISTEN : watches ? PTRACE_SYSCALL : PTRACE_CONT);
}

static void consume_stop(pid_t tid)
{
    waitid(P_PID, (id_t)tid, &(siginfo_t){}, WSTOPPED | __WALL | WNOHANG);
}

/* Returns false if it leaves the thread stopped. */
static bool serve_stop(struct targets *targets, pid_t tid, int status)
{
    /* A thread that took over its process's pid obeys no request until its tracer has waited for the exec. */
    if (status >> 8 == PTRACE_EVENT_EXEC)
        consume_stop(tid);
    struct stop stop;
    if (!stop_init(&stop, tid, status))
        return false;
    struct target *target = stop.kind == STOP_EXEC ? take_exec(targets, &stop) : targets_find(targets, tid);
    if (target && !target->is_traced) { /* Its tid has been used again. */
        targets_remove(targets, target);
        target = nullptr;
    }
    if (!target && !(target = meet_new_thread(targets, tid)))
        return false;
    waking_begin_stop(target, &stop);
    bool can_make_calls = take_stop(targets, target, &stop);
    if (target->is_held)
        return false;
    end_stop(targets, target, &stop, can_make_calls);
    return true;
}

static void release_held_threads(struct targets *targets)
{
    if (clock_now_ns(CLOCK_MONOTONIC) < targets->held_until_ns)
        vector_for_each (target, &targets->list)
            if ((*target)->process->is_leaving && (*target)->is_traced && !(*target)->is_held && !(*target)->has_ended)
                return;
    targets->held_until_ns = 0;
    for (size_t i = targets->list.count; i-- > 0;) {
        struct target *target = targets->list.items[i];
        struct stop stop;
        bool was_held = target->is_held;
        target->is_held = false;
        if (was_held && stop_init(&stop, target->tid, SIGTRAP | 0x80))
            end_stop(targets, target, &stop, target->process->is_leaving);
    }
}

static void end_overdue_waits(struct targets *targets)
{
    uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    if (now_ns < targets->deadline_ns)
        return;
    targets->deadline_ns = UINT64_MAX;
    vector_for_each (target, &targets->list) {
        uint64_t deadline_ns = (*target)->wait.deadline_ns;
        if (deadline_ns > now_ns)
            targets->deadline_ns = MIN(targets->deadline_ns, deadline_ns);
        else if (deadline_ns)
            tracer_interrupt(*target);
    }
}

static void serve_exit(struct targets *targets, struct launch *launch, pid_t tid)
{
    /* Until it is waited for, /proc still has the thread's name and CPU time. */
    struct target *target = targets_find(targets, tid);
    if (target && target->is_traced)
        take_exit(targets, target);
    int status = 0;
    if (waitpid(tid, &status, __WALL | WNOHANG) == tid && tid == launch->pid)
        launch_set_exited(launch, status);
}

/* False if no such thread has stopped or ended. */
static bool serve_change(struct targets *targets, struct launch *launch, idtype_t which, pid_t tid)
{
    /* A stop that has been waited for loses its signal if the tracer dies, so stops are only looked at. */
    siginfo_t change = {};
    if (waitid(which, (id_t)tid, &change, WEXITED | __WALL | WNOHANG | WNOWAIT) != 0 || !change.si_pid)
        return false;
    expect_change(targets, change.si_pid);
    if (change.si_code != CLD_TRAPPED && change.si_code != CLD_STOPPED)
        serve_exit(targets, launch, change.si_pid);
    else if (!serve_stop(targets, change.si_pid, change.si_status))
        consume_stop(change.si_pid);
    return true;
}

/* Returns true if it stopped short. */
static bool serve_any(struct targets *targets, struct launch *launch)
{
    int served = 0;
    while (served < STOPS_IN_A_ROUND && serve_change(targets, launch, P_ALL, 0))
        served++;
    return served == STOPS_IN_A_ROUND;
}

/* To find any change, the kernel looks at every traced thread. So a crowd is asked only now and then, and otherwise
 * only the likeliest threads are. When much of it has stopped, asking each in turn is quicker. */
static bool serve_crowd(struct targets *targets, struct launch *launch)
{
    pid_t expected[EXPECTED_COUNT];
    memcpy(expected, targets->expected, sizeof expected);
    for (size_t i = 0; i < EXPECTED_COUNT && expected[i]; i++)
        serve_change(targets, launch, P_PID, expected[i]);
    if (clock_now_ns(CLOCK_MONOTONIC) < targets->search_ns)
        return false;
    bool has_more = serve_any(targets, launch);
    for (size_t i = targets->list.count; has_more && i-- > 0;)
        if (i < targets->list.count)
            serve_change(targets, launch, P_PID, targets->list.items[i]->tid);
    targets->search_ns =
        clock_now_ns(CLOCK_MONOTONIC) + (has_more ? 0 : targets->traced_count * SEARCH_PAUSE_NS_PER_THREAD);
    targets->owes_search = false;
    return has_more;
}

bool tracer_serve(struct targets *targets, struct launch *launch)
{
    targets->owes_search &= targets->traced_count >= CROWD_SIZE;
    bool has_more = targets->traced_count < CROWD_SIZE ? serve_any(targets, launch) : serve_crowd(targets, launch);
    if (targets->held_until_ns)
        release_held_threads(targets);
    end_overdue_waits(targets);
    return has_more;
}

void tracer_begin_leaving(struct targets *targets)
{
    targets->is_ending = true;
    targets->ended_ns = clock_now_ns(CLOCK_MONOTONIC);
    vector_for_each (target, &targets->list) {
        trigger_settle(targets, *target);
        (*target)->process->is_leaving = true;
        (*target)->next_look_ns = 0;
        (*target)->seen = SEEN_NOTHING;
    }
}

bool tracer_expects_stops(const struct targets *targets)
{
    if (!targets->is_ending || clock_now_ns(CLOCK_MONOTONIC) > targets->ended_ns + LONGEST_LEAVING_NS)
        return false;
    vector_for_each (target, &targets->list)
        if (!(*target)->has_ended && (target_should_be_let_go(targets, *target) || (*target)->was_interrupted ||
                                      must_end_wait(targets, *target)))
            return true;
    return false;
}
