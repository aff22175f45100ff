#include "collect/sampling/system_calls.h"

#include "base/file.h"
#include "collect/sampling/procfs.h"
#include "collect/sampling/stop.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static const struct known_call {
    int16_t x86_64, i386;
    struct call_description description;
} known_calls[] = {
    {56, 120, {CALL_CLONE}},
    {3, 6, {CALL_CLOSE}},
    {59, 11, {CALL_EXECVE}},
    {39, 20, {CALL_GETPID}},
    {318, 355, {CALL_GETRANDOM}},
    {101, 26, {CALL_PTRACE}},
    {0, 3, {CALL_READ, true, TIMEOUT_RECEIVE, -EAGAIN}},
    {17, 180, {CALL_READ}}, /* pread64 */
    {45, 371, {CALL_RECVFROM, true, TIMEOUT_RECEIVE, -EAGAIN}},
    {219, 0, {CALL_RESTART, true}},
    {44, 369, {CALL_SENDTO, false, TIMEOUT_SEND, -EAGAIN}},
    {13, 174, {CALL_SIGACTION}},
    {14, 175, {CALL_SIGPROCMASK}},
    {222, 259, {CALL_TIMER_CREATE}},
    {226, 263, {CALL_TIMER_DELETE}},
    {223, 260, {CALL_TIMER_SETTIME}},
    {1, 4, {CALL_WRITE, false, TIMEOUT_SEND, -EAGAIN}},
    {20, 146, {CALL_WRITEV, false, TIMEOUT_SEND, -EAGAIN}},
    {19, 145, {CALL_READV, true, TIMEOUT_RECEIVE, -EAGAIN}},
    {46, 370, {CALL_SENDMSG, false, TIMEOUT_SEND, -EAGAIN}},
    {47, 372, {CALL_RECVMSG, false, TIMEOUT_RECEIVE, -EAGAIN}},
    {40, 187, {CALL_SENDFILE, false, TIMEOUT_SEND, -EAGAIN}},
    {-1, 239, {CALL_SENDFILE, false, TIMEOUT_SEND, -EAGAIN}}, /* sendfile64 */
    {275, 313, {CALL_SPLICE, false, TIMEOUT_SEND, -EAGAIN, 2}},
    {326, 377, {CALL_COPY_FILE_RANGE}},
    {7, 168, {.only_waits = true}},                               /* poll */
    {23, 142, {.only_waits = true}},                              /* select */
    {34, 29, {.only_waits = true}},                               /* pause */
    {35, 162, {.only_waits = true}},                              /* nanosleep */
    {61, 114, {.only_waits = true}},                              /* wait4 */
    {72, 221, {.only_waits = true}},                              /* fcntl */
    {73, 143, {.only_waits = true}},                              /* flock */
    {130, 179, {.only_waits = true}},                             /* rt_sigsuspend */
    {202, 240, {.only_waits = true}},                             /* futex */
    {230, 267, {.only_waits = true}},                             /* clock_nanosleep */
    {247, 284, {.only_waits = true}},                             /* waitid */
    {270, 308, {.only_waits = true}},                             /* pselect6 */
    {271, 309, {.only_waits = true}},                             /* ppoll */
    {42, 362, {CALL_OTHER, false, TIMEOUT_SEND, -EINPROGRESS}},   /* connect */
    {43, -1, {CALL_OTHER, true, TIMEOUT_RECEIVE, -EAGAIN}},       /* accept */
    {288, 364, {CALL_OTHER, true, TIMEOUT_RECEIVE, -EAGAIN}},     /* accept4 */
    {232, 256, {CALL_OTHER, true, TIMEOUT_MS, 0, 3}},             /* epoll_wait */
    {281, 319, {CALL_OTHER, true, TIMEOUT_MS, 0, 3}},             /* epoll_pwait */
    {441, -1, {CALL_OTHER, true, TIMEOUT_TIMESPEC, 0, 3}},        /* epoll_pwait2 */
    {128, 177, {CALL_OTHER, true, TIMEOUT_TIMESPEC, -EAGAIN, 2}}, /* rt_sigtimedwait */
    {208, 247, {CALL_OTHER, true, TIMEOUT_TIMESPEC, 0, 4}},       /* io_getevents */
    {220, -1, {CALL_OTHER, true, TIMEOUT_TIMESPEC, -EAGAIN, 3}},  /* semtimedop */
};

static int64_t number_of(const struct known_call *known, bool is_32_bit)
{
    return is_32_bit ? known->i386 : known->x86_64;
}

struct call_description call_describe(const struct system_call *call)
{
    for (size_t i = 0; i < ARRAY_COUNT(known_calls) && call->number >= 0 && CAN_CHANGE_THREADS; i++)
        if (number_of(&known_calls[i], call->is_32_bit) == call->number)
            return known_calls[i].description;
    return (struct call_description){};
}

int64_t call_number(enum call_name name, bool is_32_bit)
{
    const struct known_call *known = known_calls;
    while (known->description.name != name)
        known++;
    return number_of(known, is_32_bit);
}

static uint64_t duration_ns(uint64_t seconds, uint64_t ns)
{
    return MIN(seconds, UINT32_MAX) * NS_PER_SECOND + ns;
}

static uint64_t socket_timeout_ns(pid_t pid, int fd, int option)
{
    if (!S_ISSOCK(procfs_descriptor_status(pid, fd).st_mode))
        return 0;
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, pid, 0);
    AUTO_CLOSE int copy = (int)syscall(SYS_pidfd_getfd, process, fd, 0);
    struct timeval timeout = {};
    getsockopt(copy, SOL_SOCKET, option, &timeout, &(socklen_t){sizeof timeout});
    return duration_ns((uint64_t)timeout.tv_sec, (uint64_t)timeout.tv_usec * 1000);
}

static uint64_t remote_timespec_ns(pid_t pid, uint64_t runtime_addr, bool is_32_bit)
{
    uint8_t words[2 * sizeof(uint64_t)] = {};
    if (runtime_addr)
        process_memory_read(pid, runtime_addr, words, is_32_bit ? sizeof words / 2 : sizeof words);
    return duration_ns(remote_word_read(words, 0, is_32_bit), remote_word_read(words, 1, is_32_bit));
}

uint64_t call_timeout_ns(const struct system_call *call, pid_t pid)
{
    struct call_description description = call_describe(call);
    uint64_t argument = call->arguments[description.timeout_argument];
    switch (description.timeout) {
    case TIMEOUT_KEPT:
        return 0;
    case TIMEOUT_MS:
        return (uint64_t)MAX((int32_t)argument, 0) * NS_PER_MS;
    case TIMEOUT_TIMESPEC:
        return remote_timespec_ns(pid, argument, call->is_32_bit);
    default:
        return socket_timeout_ns(pid, (int)argument, description.timeout == TIMEOUT_SEND ? SO_SNDTIMEO : SO_RCVTIMEO);
    }
}

bool call_parse(const char *text, bool is_32_bit, struct system_call *out)
{
    char *rest;
    *out = (struct system_call){strtoll(text, &rest, 10), is_32_bit};
    if (rest == text)
        return false;
    for (int i = 0; i < CALL_ARGUMENT_COUNT && out->number >= 0; i++)
        out->arguments[i] = strtoull(rest, &rest, 16);
    out->sp = strtoull(rest, &rest, 16);
    out->pc = strtoull(rest, &rest, 16);
    return true;
}
