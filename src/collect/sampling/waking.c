#include "collect/sampling/waking.h"

#include "base/clock.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

enum { MEMORY_DEVICES = 1 }; /* The major number of /dev/zero and /dev/urandom. */

static bool has_failed(const struct system_call *call)
{
    /* A descriptor is closed whatever close returns. */
    return call->number >= 0 && call_describe(call).name != CALL_CLOSE &&
           (call->result == -EINTR || (call->result == -ERESTARTNOHAND && call_has_fragile_timeout(call)));
}

void waking_begin_stop(struct target *target, struct stop *stop)
{
    struct timed_wait *wait = &target->wait;
    if (stop->kind == STOP_CALL_ENTRY) {
        struct system_call call = stop_call(stop);
        if (!wait->is_shortened)
            *wait = (struct timed_wait){clock_now_ns(CLOCK_MONOTONIC), .is_followed = call_has_fragile_timeout(&call)};
        return;
    }
    if (wait->is_shortened)
        stop_set_argument(stop, wait->argument, wait->original_value);
    wait->is_shortened = false;
    struct system_call call = stop_call(stop);
    wait->is_followed &= has_failed(&call);
}

/* Never more than the truth, so that a time-out never ends early. */
static uint64_t time_waited_ns(struct target *target)
{
    struct timed_wait *wait = &target->wait;
    struct thread_status status;
    uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    /* If this stop is the only time that it has blocked since, it was woken from the wait that was seen. */
    if (wait->is_followed ||
        (wait->switches && procfs_status(target->tid, &status) && status.voluntary_switches == wait->switches + 1))
        return now_ns - wait->start_ns;
    return 0;
}

/* Returns the argument that gives what is left of a time-out that lies in memory. */
static uint64_t shorten_timespec(const struct stop *stop, uint64_t runtime_addr, uint64_t waited_ns)
{
    bool is_32_bit = stop_call(stop).is_32_bit;
    uint8_t words[2 * sizeof(uint64_t)];
    size_t size = is_32_bit ? sizeof words / 2 : sizeof words;
    if (process_memory_read(stop->tid, runtime_addr, words, size) != size)
        return runtime_addr;
    uint64_t seconds = MIN(remote_word_read(words, 0, is_32_bit), UINT32_MAX);
    uint64_t left_ns = seconds * NS_PER_SECOND + remote_word_read(words, 1, is_32_bit);
    left_ns -= MIN(left_ns, waited_ns);
    remote_word_write(words, 0, is_32_bit, left_ns / NS_PER_SECOND);
    remote_word_write(words, 1, is_32_bit, left_ns % NS_PER_SECOND);
    uint64_t copy_addr = stop_scratch_addr(stop);
    return process_memory_write(stop->tid, copy_addr, (struct bytes){words, size}) ? copy_addr : runtime_addr;
}

static void shorten_timeout(struct target *target, struct stop *stop, const struct system_call *call)
{
    uint64_t waited_ns = time_waited_ns(target);
    if (!waited_ns)
        return;
    struct call_description description = call_describe(call);
    uint64_t original = call->arguments[description.timeout_argument];
    stop_set_argument(stop, description.timeout_argument,
                      description.waking == WAKING_FAILS_MS
                          ? (uint32_t)original - MIN((uint32_t)original, waited_ns / NS_PER_MS)
                          : shorten_timespec(stop, original, waited_ns));
    target->wait.is_followed = target->wait.is_shortened = true;
    target->wait.argument = description.timeout_argument;
    target->wait.original_value = original;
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

bool waking_is_by_ignored_signal(const struct stop *stop)
{
    struct system_call call = stop_call(stop);
    struct remote_calls rest;
    struct thread_status status;
    if (!(has_failed(&call) || plan_rest_of_transfer(stop, &rest)) || !procfs_status(stop->tid, &status))
        return false;
    uint64_t ignored_by_default = signal_bit(SIGCHLD) | signal_bit(SIGCONT) | signal_bit(SIGURG) | signal_bit(SIGWINCH);
    return (status.ignored | (ignored_by_default & ~status.caught)) & signal_bit(stop->signal);
}

void waking_hide(struct target *target, struct stop *stop)
{
    struct system_call call = stop_call(stop);
    struct remote_calls rest;
    struct thread_status status;
    if (has_failed(&call)) {
        /* With this result the kernel starts the call again, or gives EINTR if a handler has to run after all. */
        stop_set_result(stop, -ERESTARTNOHAND);
        if (call_has_fragile_timeout(&call))
            shorten_timeout(target, stop, &call);
    } else if (plan_rest_of_transfer(stop, &rest) && procfs_status(stop->tid, &status) && !status.has_shadow_stack) {
        stop_queue_calls(stop, &target->process->stub_addr, &rest);
    }
}
