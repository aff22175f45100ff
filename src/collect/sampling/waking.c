#include "collect/sampling/waking.h"

#include "base/clock.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

enum { MEMORY_DEVICES = 1 }; /* The major number of /dev/zero and /dev/urandom. */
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
        target->wait = (struct timed_wait){0};
        return;
    }
    target->wait = (struct timed_wait){start_ns, .is_followed = true, .deadline_ns = start_ns + timeout_ns};
    targets->deadline_ns = MIN(targets->deadline_ns, target->wait.deadline_ns);
}

static bool is_memory_device(pid_t tid, uint64_t fd)
{
    AUTO_FREE char *path = memory_printf("/proc/%d/fd/%d", tid, (int)fd);
    struct stat status;
    return stat(path, &status) == 0 && S_ISCHR(status.st_mode) && major(status.st_rdev) == MEMORY_DEVICES;
}

/* The pieces of a writev that are still to go, as far as they fit in the calls' data. */
static size_t remaining_pieces(const struct stop *stop, const struct system_call *call, uint8_t *pieces)
{
    size_t piece_size = call->is_32_bit ? 8 : 16, count = 0;
    uint64_t done = (uint64_t)call->result;
    for (size_t i = 0; i < call->arguments[2] && (count + 1) * piece_size <= REMOTE_DATA_SIZE; i++) {
        uint8_t *piece = pieces + count * piece_size;
        if (process_memory_read(stop->tid, call->arguments[1] + i * piece_size, piece, piece_size) != piece_size)
            break;
        uint64_t size = remote_word_read(piece, 1, call->is_32_bit), skipped = MIN(size, done);
        remote_word_write(piece, 0, call->is_32_bit, remote_word_read(piece, 0, call->is_32_bit) + skipped);
        remote_word_write(piece, 1, call->is_32_bit, size - skipped);
        done -= skipped;
        count += skipped < size;
    }
    return count;
}

/* For a call that moves all that it is asked to unless a signal comes: sets up the one that moves the rest. */
static bool plan_rest_of_transfer(const struct stop *stop, struct remote_calls *calls)
{
    struct system_call call = stop_call(stop);
    *calls = (struct remote_calls){.list[0].number = call.number, .count = 1, .adds_to_result = true};
    uint64_t *arguments = memcpy(calls->list[0].arguments, call.arguments, sizeof call.arguments);
    enum call_name name = call.result > 0 ? call_describe(&call).name : CALL_OTHER;
    if (name == CALL_WRITEV) {
        arguments[1] = stop_scratch_addr(stop);
        arguments[2] = remaining_pieces(stop, &call, calls->data);
        return arguments[2] > 0;
    }
    uint64_t *buffer = name == CALL_GETRANDOM ? arguments : arguments + 1, *size = buffer + 1;
    if ((uint64_t)call.result >= *size)
        return false;
    *buffer += (uint64_t)call.result;
    *size -= (uint64_t)call.result;
    return name == CALL_WRITE || name == CALL_SENDTO || name == CALL_GETRANDOM ||
           (name == CALL_RECVFROM && (arguments[3] & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL) ||
           (name == CALL_READ && is_memory_device(stop->tid, arguments[0]));
}

bool waking_is_disturbed(const struct stop *stop)
{
    struct system_call call = stop_call(stop);
    struct remote_calls rest;
    return has_failed(&call) || plan_rest_of_transfer(stop, &rest);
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
    return ptrace(PTRACE_PEEKSIGINFO, tid, &first, &(siginfo_t){0}) == 1 && procfs_status(tid, &status) &&
           status.shared_pending & discarded_signals(&status) & ~status.blocked;
}

void waking_let_others_take_signals(const struct target *target)
{
    for (long pause_ns = FIRST_PAUSE_NS;
         pause_ns < LONGEST_PAUSE_NS && target->process->thread_count > 1 && would_take_shared_signal(target->tid);
         pause_ns *= 2)
        nanosleep(&(struct timespec){0, pause_ns}, NULL);
}

void waking_hide(struct targets *targets, struct target *target, struct stop *stop)
{
    struct system_call call = stop_call(stop);
    struct remote_calls rest;
    struct thread_status status;
    if (has_failed(&call))
        resume_wait(targets, target, stop, &call);
    else if (plan_rest_of_transfer(stop, &rest) && procfs_status(stop->tid, &status) && !status.has_shadow_stack)
        stop_queue_calls(stop, &target->process->stub_addr, &rest);
}
