/* The part of tracer.h that begins to trace threads. */
#include "base/clock.h"
#include "collect/sampling/hazards.h"
#include "collect/sampling/tracer.h"
#include "collect/sampling/triggers.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <unistd.h>

static bool seize(const struct targets *targets, pid_t tid)
{
    long children = targets->perf ? 0 : PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK;
    return ptrace(PTRACE_SEIZE, tid, 0, children | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD) ==
           0;
}

/* Why the thread could not be seized, and what to change. */
static struct error *refusal(pid_t tid)
{
    int code = errno;
    struct thread_status status;
    if (!procfs_status(tid, &status) || status.is_dead)
        return error_create("the process has ended");
    if (status.tracer)
        return error_create("process %d already traces it; end that first", status.tracer);
    if (code == EPERM && status.uid != geteuid() && geteuid() != 0)
        return error_create("it belongs to another user; run as that user or as root");
    long scope = procfs_kernel_setting("yama/ptrace_scope", 0);
    if (code == EPERM && scope > (status.parent_pid == getpid()))
        return error_create("kernel.yama.ptrace_scope is %ld; run as root or lower it", scope);
    return error_create("ptrace is denied; allow it in the seccomp profile (docker run --cap-add SYS_PTRACE)");
}

struct error *tracer_follow_child(struct targets *targets, pid_t pid)
{
    if (!seize(targets, pid)) {
        /* Ctrl-C may have ended it already, and then its status is all that there is to report. */
        int code = errno;
        struct thread_status status;
        bool has_ended = procfs_status(pid, &status) && status.is_dead;
        errno = code;
        return has_ended ? nullptr : refusal(pid);
    }
    struct target *target = targets_add(targets, pid, pid);
    target_set_traced(targets, target);
    target->calls_to_watch = CALLS_TO_WATCH_IN_CHILD;
    tracer_interrupt(target);
    return nullptr;
}

/* Succeeds if any of its threads is traced. */
static struct error *follow_threads(struct targets *targets, pid_t pid)
{
    AUTO_VECTOR pid_vector threads = {};
    procfs_list_threads(pid, &threads);
    struct error *error = nullptr;
    bool is_followed = false;
    /* The first comes last, for the reason that it is let go first. */
    for (size_t i = threads.count; i-- > 0;) {
        const pid_t *tid = &threads.items[i];
        /* A thread that is started by a traced one is traced already, and is met at its first stop. */
        struct thread_status status;
        struct target *target = targets_find(targets, *tid);
        if ((target && target->is_traced) || (procfs_status(*tid, &status) && status.tracer == gettid())) {
            is_followed = true;
        } else if (seize(targets, *tid)) {
            target = target ? target : targets_add(targets, pid, *tid);
            target_set_traced(targets, target);
            if (!is_followed && !targets->perf)
                target->process->hazard = hazard_of_program(targets, *tid);
            is_followed = true;
        } else if (!error) {
            error = refusal(*tid);
        }
    }
    if (!is_followed)
        return error ? error : refusal(pid);
    error_destroy(error);
    return nullptr;
}

struct error *tracer_follow_process(struct targets *targets, pid_t pid)
{
    TRY(follow_threads(targets, pid));
    for (size_t known = 0; known != targets->traced_count;) {
        bool is_first_scan = known == 0;
        known = targets->traced_count;
        AUTO_VECTOR pid_vector family = {};
        procfs_list_family(pid, &family);
        vector_for_each (member, &family) {
            struct error *error = follow_threads(targets, *member);
            struct thread_status status;
            if (error && is_first_scan && procfs_status(*member, &status) && !status.is_dead)
                mailbox_post_refused_child(targets->mailbox, *member, error->message);
            error_destroy(error);
        }
    }
    for (size_t i = targets->list.count; i-- > 0;)
        if (targets->list.items[i]->is_traced)
            trigger_sample_from_now(targets, targets->list.items[i]);
    return nullptr;
}

/* Attaches to one thread of a process that perf events are sampling. Its children stay free for a debugger to trace. */
static struct error *attach(struct targets *targets, pid_t tid, const struct thread_status *status)
{
    if (hazard_of_program(targets, tid) == HAZARD_SANITIZER)
        return error_create("LeakSanitizer needs to trace it");
    if (!seize(targets, tid))
        return refusal(tid);
    struct target *target = targets_find(targets, tid);
    target_set_traced(targets, target ? target : targets_add(targets, status->pid, tid));
    return nullptr;
}

static void take_request_for_stops(struct targets *targets, const struct request *request)
{
    struct thread_status status;
    if (!procfs_status(request->tid, &status) || status.is_dead ||
        (request->kind == REQUEST_KERNEL_TIME && !target_accepts_calls(targets, &status)))
        return;
    struct target *target = targets_find(targets, request->tid);
    struct error *error = target && target->is_traced ? nullptr : attach(targets, request->tid, &status);
    if (error && request->kind == REQUEST_WHOLE_STACKS)
        mailbox_post_note(targets->mailbox, "Deep stacks of %s are truncated, since it could not be stopped: %s.",
                          status.name, error->message);
    error_destroy(error);
    target = targets_find(targets, request->tid);
    if (!target || !target->is_traced)
        return;
    if (request->kind == REQUEST_REGISTERS) {
        target->needs_registers = true;
        target->seen = SEEN_NOTHING;
        return;
    }
    if (request->kind == REQUEST_WHOLE_STACKS) {
        target->hold_ns = MAX(target->hold_ns, request->value);
        target->needed_ns = clock_now_ns(CLOCK_MONOTONIC);
    }
    /* An ignored signal for a thread that is stopped wakes another, so all must be traced for that to be hidden. */
    if (!target->process->stopping_count)
        error_destroy(follow_threads(targets, status.pid));
    if (target->wanted_trigger != TRIGGER_TIMER)
        trigger_want(target, request->kind == REQUEST_KERNEL_TIME ? TRIGGER_TIMER : TRIGGER_EVENT);
    trigger_start(targets, target, &status);
}

void tracer_take_request(struct targets *targets, const struct request *request)
{
    struct target *target = targets_find(targets, request->tid);
    if (request->kind != REQUEST_LONGER_COPY && request->kind != REQUEST_OTHER_STACK) {
        if (targets->perf || (target && target->is_traced))
            take_request_for_stops(targets, request);
    } else if (target && request->kind == REQUEST_OTHER_STACK) {
        target->process->switches_stacks = true;
    } else if (target && request->value == target->reach && request->value < MAX_STACK_SIZE) {
        target->reach = MIN(request->value * REACH_GROWTH, MAX_STACK_SIZE);
        target->seen = SEEN_NOTHING;
    }
}
