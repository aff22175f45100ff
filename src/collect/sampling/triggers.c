#include "collect/sampling/triggers.h"

#include "base/clock.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>

enum {
    /* The C libraries keep this signal for themselves: a program cannot block it, wait for it or ask about it, and
     * their handlers do nothing with one that they did not send. Where there is no handler Sonde has it ignored,
     * so it is harmless even when Sonde is gone. */
    PRIVATE_SIGNAL = 33,
    TIMER_MARK = 0x50de,
    /* A timer waits for the kernel's tick anyway. Set to this, it also catches a thread that lives only briefly. */
    EVERY_TICK_NS = 50000,
    MOST_TICKS_TAKEN = 4,
    MOST_RESTARTS = 20,
    FIRST_STOP_NS = 200000,
    /* With this much CPU time between samples for each byte copied, stops take about a tenth of the time. */
    PERIOD_PS_PER_BYTE = 1500,
    /* In the calls' data. */
    SIGEVENT_OFFSET = 0,
    TIMES_OFFSET = 64,
    SIGACTION_OFFSET = 96,
};
constexpr int64_t MOST_OWED_NS = 100 * NS_PER_MS;
/* Beyond a few periods. A timer waits for a tick that finds its thread running, which on a busy CPU can take long. */
constexpr int64_t LONGEST_EVENT_GAP_NS = 25 * NS_PER_MS;
constexpr int64_t LONGEST_TIMER_GAP_NS = 250 * NS_PER_MS;

void trigger_want(struct target *target, enum trigger trigger)
{
    target->wanted_trigger = trigger;
    target->wants_change = true;
}

void trigger_sample_from_now(struct targets *targets, struct target *target)
{
    struct progress progress;
    target_read_progress(targets, target, &progress);
    target->counted_cpu_ns = progress.cpu_ns;
    target->is_sampled = true;
    trigger_want(target, TRIGGER_TIMER);
}

static bool is_private_signal_harmless(const struct thread_status *status)
{
    return (status->caught | status->ignored) & signal_bit(PRIVATE_SIGNAL);
}

/* A signal that reaches the thread now and does nothing without the tracer, or 0. */
static int harmless_signal(const struct thread_status *status)
{
    if (is_private_signal_harmless(status))
        return PRIVATE_SIGNAL;
    uint64_t in_use = status->blocked | status->caught;
    return !(in_use & signal_bit(SIGURG)) ? SIGURG : !(in_use & signal_bit(SIGWINCH)) ? SIGWINCH : 0;
}

/* The event turns itself off after each signal, so that signals never pile up. */
static bool arm_event(const struct target *target, uint64_t period_ns)
{
    return ioctl(target->event_fd, PERF_EVENT_IOC_PERIOD, &period_ns) == 0 &&
           ioctl(target->event_fd, PERF_EVENT_IOC_REFRESH, 1) == 0;
}

static void set_event_signal(struct target *target, int signal)
{
    fcntl(target->event_fd, F_SETSIG, signal);
    target->event_signal = signal;
}

static void open_event(struct target *target, int signal)
{
    struct perf_event_attr attr = perf_attr_for(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
    attr.sample_period = FIRST_STOP_NS;
    target->event_fd = perf_open(&attr, target->tid, -1);
    set_event_signal(target, signal);
    if (fcntl(target->event_fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, target->tid}) == 0 &&
        fcntl(target->event_fd, F_SETFL, O_ASYNC) == 0 && arm_event(target, FIRST_STOP_NS))
        target_set_trigger(target, TRIGGER_EVENT);
    else
        file_close_variable(&target->event_fd);
}

void trigger_start(struct targets *targets, struct target *target, const struct thread_status *status)
{
    struct progress progress;
    if (!targets->perf || target->trigger != TRIGGER_NONE || !harmless_signal(status) ||
        !target_read_progress(targets, target, &progress))
        return;
    target->wanted_cpu_ns = progress.cpu_ns;
    open_event(target, harmless_signal(status));
}

static struct remote_call *add_call(struct remote_calls *calls, const struct stop *stop, enum call_name name)
{
    struct remote_call *call = &calls->list[calls->count++];
    call->number = call_number(name, stop_call(stop).is_32_bit);
    return call;
}

static void set_arguments(struct remote_call *call, uint64_t first, uint64_t second, uint64_t third, uint64_t fourth)
{
    memcpy(call->arguments, (uint64_t[]){first, second, third, fourth}, 4 * sizeof first);
}

static void add_ignoring(struct remote_calls *calls, const struct stop *stop, const struct thread_status *status)
{
    if (is_private_signal_harmless(status))
        return;
    remote_word_write(calls->data + SIGACTION_OFFSET, 0, true, (uintptr_t)SIG_IGN);
    set_arguments(add_call(calls, stop, CALL_SIGACTION), PRIVATE_SIGNAL, stop_scratch_addr(stop) + SIGACTION_OFFSET, 0,
                  sizeof(uint64_t));
}

/* A timer outlives its thread, and counts against the user's limit of pending signals. */
static void add_deletions(struct remote_calls *calls, const struct stop *stop, struct target_process *process)
{
    while (process->dead_timers.count && calls->count < REMOTE_MAX_CALLS)
        add_call(calls, stop, CALL_TIMER_DELETE)->arguments[0] =
            (uint64_t)process->dead_timers.items[--process->dead_timers.count];
}

/* The timer is set to have expired already, since only its first signal tells the tracer its id. */
static void add_timer(struct remote_calls *calls, const struct stop *stop, pid_t inner_tid, uint64_t interval_ns)
{
    bool is_32_bit = stop_call(stop).is_32_bit;
    int32_t notification[] = {PRIVATE_SIGNAL, SIGEV_THREAD_ID, inner_tid};
    remote_word_write(calls->data + SIGEVENT_OFFSET, 0, is_32_bit, TIMER_MARK);
    memcpy(calls->data + SIGEVENT_OFFSET + (is_32_bit ? 4 : 8), notification, sizeof notification);
    const uint64_t times[] = {interval_ns / NS_PER_SECOND, interval_ns % NS_PER_SECOND, 0, 1};
    for (size_t i = 0; i < ARRAY_COUNT(times); i++)
        remote_word_write(calls->data + TIMES_OFFSET, i, is_32_bit, times[i]);
    uint64_t data_addr = stop_scratch_addr(stop);
    set_arguments(add_call(calls, stop, CALL_TIMER_CREATE), CLOCK_THREAD_CPUTIME_ID, data_addr + SIGEVENT_OFFSET,
                  REMOTE_NEXT_ARGUMENT, 0);
    set_arguments(add_call(calls, stop, CALL_TIMER_SETTIME), UINT32_MAX, TIMER_ABSTIME, data_addr + TIMES_OFFSET, 0);
}

static bool start_timer(struct targets *targets, struct target *target, struct stop *stop,
                        const struct thread_status *status)
{
    struct remote_calls calls = {};
    add_ignoring(&calls, stop, status);
    add_timer(&calls, stop, status->inner_tid,
              targets->interval_ns <= targets->tick_ns ? EVERY_TICK_NS : targets->interval_ns);
    add_deletions(&calls, stop, target->process);
    if (!target_accepts_calls(targets, status) || !stop_queue_calls(stop, &target->process->stub_addr, &calls))
        return false;
    file_close_variable(&target->event_fd);
    target_set_trigger(target, TRIGGER_TIMER);
    return true;
}

/* The program could come to use any other signal, so the private one replaces it as soon as it can. */
static void start_event(struct targets *targets, struct target *target, struct stop *stop, struct thread_status *status)
{
    struct remote_calls calls = {};
    add_ignoring(&calls, stop, status);
    if (calls.count && target_accepts_calls(targets, status) &&
        stop_queue_calls(stop, &target->process->stub_addr, &calls))
        status->ignored |= signal_bit(PRIVATE_SIGNAL);
    if (target->trigger == TRIGGER_EVENT && is_private_signal_harmless(status))
        set_event_signal(target, PRIVATE_SIGNAL);
    trigger_start(targets, target, status);
}

void trigger_update(struct targets *targets, struct target *target, struct stop *stop)
{
    struct thread_status status;
    if (!target->wants_change || !procfs_status(target->tid, &status))
        return;
    target->wants_change = false;
    if (target->wanted_trigger == TRIGGER_TIMER && !start_timer(targets, target, stop, &status))
        target->wanted_trigger = !targets->perf ? TRIGGER_SURVEY : target->hold_ns ? TRIGGER_EVENT : TRIGGER_NONE;
    /* An interrupt can cut a transfer short, and it takes the stub to finish that. */
    if (target->wanted_trigger == TRIGGER_SURVEY && !status.has_shadow_stack &&
        stop_install_stub(stop, &target->process->stub_addr))
        target_set_trigger(target, TRIGGER_SURVEY);
    if (target->wanted_trigger == TRIGGER_EVENT)
        start_event(targets, target, stop, &status);
    if (target->wanted_trigger != target->trigger)
        target->wanted_trigger = TRIGGER_NONE;
    if (!targets->perf && target->trigger == TRIGGER_NONE)
        mailbox_post_note(targets->mailbox,
                          "Threads of %s were not sampled: without perf events, that takes a vDSO and no shadow stack.",
                          status.name);
}

static bool is_from_trigger(const struct target *target, const siginfo_t *origin)
{
    if (origin->si_code == SI_TIMER)
        return origin->si_signo == PRIVATE_SIGNAL && origin->si_value.sival_int == TIMER_MARK;
    return origin->si_code == POLL_HUP || (origin->si_code == POLL_IN && origin->si_fd == target->event_fd);
}

/* CPU time beyond this cannot be charged to one sample, since the signal was probably blocked meanwhile. */
static uint64_t longest_gap_ns(const struct target *target)
{
    return (target->trigger == TRIGGER_EVENT ? LONGEST_EVENT_GAP_NS : LONGEST_TIMER_GAP_NS) + 4 * target->period_ns;
}

/* A timer's signal also waits for the end of a long system call, and is sure to have been blocked only if that call
 * is the one that unblocks it. */
static bool stands_for_gap(const struct target *target, const struct system_call *call, uint64_t gap_ns)
{
    if (call_describe(call).name == CALL_SIGPROCMASK)
        return gap_ns <= LONGEST_EVENT_GAP_NS + 4 * target->period_ns;
    return gap_ns <= longest_gap_ns(target) || (target->trigger == TRIGGER_TIMER && call->number >= 0);
}

static void take_sample(struct targets *targets, struct target *target, const struct stop *stop, uint64_t cpu_ns)
{
    struct system_call call = stop_call(stop);
    uint64_t weight_ns = cpu_ns - target->counted_cpu_ns;
    if ((target->sample_count && weight_ns < target->period_ns / 2) || target_is_in_stub(target, call.pc) ||
        mailbox_is_full(targets->mailbox))
        return;
    if (!stands_for_gap(target, &call, weight_ns)) {
        targets->missed_ns += weight_ns - target->period_ns;
        weight_ns = target->period_ns;
    }
    target->sample_count++;
    target->counted_cpu_ns = cpu_ns;
    struct snapshot snapshot = target_post_snapshot(targets, target, stop, MESSAGE_CPU_SAMPLE, weight_ns);
    uint64_t size = snapshot.regions[0].size + snapshot.regions[1].size;
    if (targets->perf && snapshot.regions[0].is_top_known && snapshot.regions[0].size > targets->perf->copy_size)
        target->needed_ns = clock_now_ns(CLOCK_MONOTONIC);
    /* The period falls only slowly, so that how long a sample stands for says little about its own depth. */
    uint64_t affordable_ns = MAX(targets->interval_ns, size * PERIOD_PS_PER_BYTE / 1000);
    target->period_ns = MAX(affordable_ns, target->period_ns - target->period_ns / 32);
}

bool trigger_take_signal(struct targets *targets, struct target *target, struct stop *stop)
{
    siginfo_t origin;
    if ((stop->signal != PRIVATE_SIGNAL && stop->signal != target->event_signal) ||
        ptrace(PTRACE_GETSIGINFO, target->tid, 0, &origin) != 0 || !is_from_trigger(target, &origin))
        return false;
    stop->signal = 0;
    bool tells_id = origin.si_code == SI_TIMER && target->timer_id < 0;
    if (tells_id)
        target->timer_id = origin.si_timerid;
    struct progress progress;
    if (target->process->is_leaving || !target_read_progress(targets, target, &progress))
        return true;
    if (!target->is_sampled) {
        target_post(targets, target, MESSAGE_STOPS_BEGIN, 0);
        target->is_sampled = true;
        target->counted_cpu_ns = progress.cpu_ns;
    } else if (!tells_id) {
        take_sample(targets, target, stop, progress.cpu_ns);
    }
    if (target->trigger == TRIGGER_EVENT)
        arm_event(target, target->period_ns);
    return true;
}

void trigger_take_interruption(struct targets *targets, struct target *target, const struct stop *stop)
{
    struct progress progress;
    if (target->trigger != TRIGGER_SURVEY || !target->is_sampled || !target_read_progress(targets, target, &progress))
        return;
    struct system_call call = stop_call(stop);
    bool restarts = call.number >= 0 && (call.result == -EINTR || call_will_restart(&call));
    target->restarts = restarts ? MIN(target->restarts + 1, MOST_RESTARTS) : 0;
    take_sample(targets, target, stop, progress.cpu_ns);
}

void trigger_take_fork(struct targets *targets, struct target *target, const struct stop *stop)
{
    struct progress progress;
    if (target->trigger == TRIGGER_TIMER && target->is_sampled && target_read_progress(targets, target, &progress) &&
        progress.cpu_ns > target->counted_cpu_ns + target->period_ns + 2 * targets->tick_ns)
        take_sample(targets, target, stop, progress.cpu_ns);
}

/* Whether a tick finds a brief thread is chance. So one that was found also stands for those of its name that were
 * not, up to a limit that keeps a single sample from weighing much. */
static uint64_t share_among_brief_threads(struct targets *targets, const struct target *target, uint64_t tail_ns)
{
    uint64_t owed_ns = id_map_intern(&targets->unsampled_ns, target->name_hash, 0) + tail_ns;
    uint64_t taken_ns = target->sample_count ? MIN(owed_ns, tail_ns + MOST_TICKS_TAKEN * targets->tick_ns) : 0;
    id_map_set(&targets->unsampled_ns, target->name_hash, (uint32_t)MIN(owed_ns - taken_ns, (uint64_t)MOST_OWED_NS));
    targets->missed_ns += tail_ns - taken_ns;
    return taken_ns;
}

static void take_tail(struct targets *targets, const struct target *target, uint64_t tail_ns)
{
    if (tail_ns > longest_gap_ns(target)) {
        targets->missed_ns += tail_ns;
        return;
    }
    if (!targets->perf && target->sample_count <= 1)
        tail_ns = share_among_brief_threads(targets, target, tail_ns);
    if (tail_ns)
        target_post(targets, target, MESSAGE_CPU_TAIL, tail_ns);
}

void trigger_settle(struct targets *targets, struct target *target)
{
    struct progress progress;
    if (!target->is_sampled)
        return;
    target->is_sampled = false;
    if (target_read_progress(targets, target, &progress) && progress.cpu_ns >= target->counted_cpu_ns)
        take_tail(targets, target, progress.cpu_ns - target->counted_cpu_ns);
    if (targets->perf)
        target_post(targets, target, MESSAGE_STOPS_END, 0);
}

void trigger_remove(struct targets *targets, struct target *target, struct stop *stop)
{
    trigger_settle(targets, target);
    file_close_variable(&target->event_fd);
    if (target->timer_id >= 0)
        vector_push(&target->process->dead_timers, target->timer_id);
    struct remote_calls calls = {};
    struct thread_status status;
    if (target->process->dead_timers.count && procfs_status(target->tid, &status) &&
        target_accepts_calls(targets, &status)) {
        add_deletions(&calls, stop, target->process);
        stop_queue_calls(stop, &target->process->stub_addr, &calls);
    }
    target_set_trigger(target, TRIGGER_NONE);
    target->wanted_trigger = TRIGGER_NONE;
    target->timer_id = -1;
    target->wants_change = false;
}
