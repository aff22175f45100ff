#include "collect/sampling/waking.h"

#include "base/clock.h"
#include "collect/sampling/transfers.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>

enum { MOST_STACK_FOR_TRANSFER = 64 << 10 };
enum { FIRST_PAUSE_NS = 50000, LONGEST_PAUSE_NS = 4000000 };

static bool has_failed(const struct system_call *call)
{
    /* A descriptor is closed whatever close returns. */
    struct call_description description = call_describe(call);
    return call->number >= 0 && description.name != CALL_CLOSE &&
           (call->result == -EINTR || (call->result == -ERESTARTNOHAND && description.timeout != TIMEOUT_KEPT));
}

static bool fails_when_woken(const struct target *target, const struct system_call *call)
{
    enum call_timeout timeout = call_describe(call).timeout;
    return timeout == TIMEOUT_MS || timeout == TIMEOUT_TIMESPEC || call_timeout_ns(call, target->process->pid);
}

void waking_begin_stop(struct target *target, const struct stop *stop)
{
    struct timed_wait *wait = &target->wait;
    struct system_call call = stop_call(stop);
    if (stop->is_rewound)
        return;
    if (stop->kind != STOP_CALL_ENTRY) {
        wait->is_followed &= has_failed(&call);
        wait->deadline_ns = 0;
    } else if (!wait->deadline_ns) {
        *wait = (struct timed_wait){clock_now_ns(CLOCK_MONOTONIC), .is_followed = fails_when_woken(target, &call)};
    }
}

/* Never earlier than the truth, so that a time-out never ends early. */
static uint64_t start_of_wait_ns(const struct target *target, uint64_t now_ns)
{
    const struct timed_wait *wait = &target->wait;
    struct thread_status status;
    /* If this stop is the only time that it has blocked since, it was woken from the wait that was seen. */
    bool is_known = wait->is_followed || (wait->switches && procfs_status(target->tid, &status) &&
                                          status.voluntary_switches == wait->switches + 1);
    return is_known ? wait->start_ns : now_ns;
}

/* The call's arguments stay as they are, since nobody would put them back if Sonde were killed. */
static void resume_wait(struct targets *targets, struct target *target, struct stop *stop,
                        const struct system_call *call)
{
    /* With this result the kernel starts the call again, or gives EINTR if a handler has to run after all. */
    stop_set_result(stop, -ERESTARTNOHAND);
    uint64_t timeout_ns = call_timeout_ns(call, target->process->pid), now_ns = clock_now_ns(CLOCK_MONOTONIC);
    if (!timeout_ns) {
        target->wait.is_followed = fails_when_woken(target, call);
        return;
    }
    uint64_t start_ns = start_of_wait_ns(target, now_ns);
    if (now_ns >= start_ns + timeout_ns) {
        stop_set_result(stop, call_describe(call).timeout_result);
        target->wait = (struct timed_wait){};
        return;
    }
    target->wait = (struct timed_wait){start_ns, .is_followed = true, .deadline_ns = start_ns + timeout_ns};
    targets->deadline_ns = MIN(targets->deadline_ns, target->wait.deadline_ns);
}

bool waking_is_disturbed(const struct stop *stop)
{
    struct system_call call = stop_call(stop);
    struct remote_calls rest;
    return has_failed(&call) || transfer_plan_rest(stop, &rest);
}

static uint64_t discarded_signals(const struct thread_status *status)
{
    uint64_t ignored_by_default = signal_bit(SIGCHLD) | signal_bit(SIGCONT) | signal_bit(SIGURG) | signal_bit(SIGWINCH);
    return status->ignored | (ignored_by_default & ~status->caught);
}

bool waking_is_by_ignored_signal(const struct stop *stop)
{
    struct thread_status status;
    return waking_is_disturbed(stop) && procfs_status(stop->tid, &status) &&
           discarded_signals(&status) & signal_bit(stop->signal);
}

bool waking_is_by_pending_signal(const struct stop *stop)
{
    struct thread_status status;
    return waking_is_disturbed(stop) && procfs_status(stop->tid, &status) &&
           (status.pending | status.shared_pending) & ~status.blocked;
}

static bool would_take_shared_signal(pid_t tid)
{
    struct __ptrace_peeksiginfo_args first = {.flags = PTRACE_PEEKSIGINFO_SHARED, .nr = 1};
    struct thread_status status;
    return ptrace(PTRACE_PEEKSIGINFO, tid, &first, &(siginfo_t){}) == 1 && procfs_status(tid, &status) &&
           status.shared_pending & discarded_signals(&status) & ~status.blocked;
}

void waking_let_others_take_signals(const struct target *target)
{
    for (long pause_ns = FIRST_PAUSE_NS;
         pause_ns < LONGEST_PAUSE_NS && target->process->thread_count > 1 && would_take_shared_signal(target->tid);
         pause_ns *= 2)
        nanosleep(&(struct timespec){0, pause_ns}, nullptr);
}

/* Each time that the rest is cut short in its turn, finishing it takes more of the thread's stack. */
static void finish_transfer(struct target *target, struct stop *stop, const struct system_call *call)
{
    struct remote_calls rest;
    struct thread_status status;
    if (!transfer_plan_rest(stop, &rest) || !procfs_status(stop->tid, &status) || status.has_shadow_stack)
        return;
    if (!target_is_in_stub(target, call->pc))
        target->transfer_sp = call->sp;
    if (target->transfer_sp < call->sp + MOST_STACK_FOR_TRANSFER)
        stop_queue_calls(stop, &target->process->stub_addr, &rest);
}

void waking_hide(struct targets *targets, struct target *target, struct stop *stop)
{
    struct system_call call = stop_call(stop);
    if (has_failed(&call))
        resume_wait(targets, target, stop, &call);
    else
        finish_transfer(target, stop, &call);
}
