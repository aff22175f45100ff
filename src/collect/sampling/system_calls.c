#include "collect/sampling/system_calls.h"

#include "base/file.h"
#include "base/machine.h"

#include <sys/socket.h>
#include <sys/stat.h>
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
    {0, 3, {CALL_READ, WAKING_RESTARTS_INPUT}},
    {17, 180, {CALL_READ}}, /* pread64 */
    {45, 371, {CALL_RECVFROM, WAKING_RESTARTS_INPUT}},
    {219, 0, {CALL_RESTART, WAKING_RESTARTS}},
    {44, 369, {CALL_SENDTO}},
    {13, 174, {CALL_SIGACTION}},
    {14, 175, {CALL_SIGPROCMASK}},
    {222, 259, {CALL_TIMER_CREATE}},
    {226, 263, {CALL_TIMER_DELETE}},
    {223, 260, {CALL_TIMER_SETTIME}},
    {1, 4, {CALL_WRITE}},
    {20, 146, {CALL_WRITEV}},
    {7, 168, {.waking = WAKING_RESTARTS}},              /* poll */
    {23, 142, {.waking = WAKING_RESTARTS}},             /* select */
    {34, 29, {.waking = WAKING_RESTARTS}},              /* pause */
    {35, 162, {.waking = WAKING_RESTARTS}},             /* nanosleep */
    {61, 114, {.waking = WAKING_RESTARTS}},             /* wait4 */
    {72, 221, {.waking = WAKING_RESTARTS}},             /* fcntl */
    {73, 143, {.waking = WAKING_RESTARTS}},             /* flock */
    {130, 179, {.waking = WAKING_RESTARTS}},            /* rt_sigsuspend */
    {202, 240, {.waking = WAKING_RESTARTS}},            /* futex */
    {230, 267, {.waking = WAKING_RESTARTS}},            /* clock_nanosleep */
    {247, 284, {.waking = WAKING_RESTARTS}},            /* waitid */
    {270, 308, {.waking = WAKING_RESTARTS}},            /* pselect6 */
    {271, 309, {.waking = WAKING_RESTARTS}},            /* ppoll */
    {19, 145, {.waking = WAKING_RESTARTS_INPUT}},       /* readv */
    {43, -1, {.waking = WAKING_RESTARTS_INPUT}},        /* accept */
    {288, 364, {.waking = WAKING_RESTARTS_INPUT}},      /* accept4 */
    {232, 256, {CALL_OTHER, WAKING_FAILS_MS, 3}},       /* epoll_wait */
    {281, 319, {CALL_OTHER, WAKING_FAILS_MS, 3}},       /* epoll_pwait */
    {441, -1, {CALL_OTHER, WAKING_FAILS_TIMESPEC, 3}},  /* epoll_pwait2 */
    {128, 177, {CALL_OTHER, WAKING_FAILS_TIMESPEC, 2}}, /* rt_sigtimedwait */
    {208, 247, {CALL_OTHER, WAKING_FAILS_TIMESPEC, 4}}, /* io_getevents */
    {220, -1, {CALL_OTHER, WAKING_FAILS_TIMESPEC, 3}},  /* semtimedop */
};

static int64_t number_of(const struct known_call *known, bool is_32_bit)
{
    return is_32_bit ? known->i386 : known->x86_64;
}

struct call_description call_describe(const struct system_call *call)
{
    for (size_t i = 0; i < ARRAY_COUNT(known_calls) && call->number >= 0 && ISA_HOST == ISA_X86_64; i++)
        if (number_of(&known_calls[i], call->is_32_bit) == call->number)
            return known_calls[i].description;
    return (struct call_description){0};
}

int64_t call_number(enum call_name name, bool is_32_bit)
{
    const struct known_call *known = known_calls;
    while (known->description.name != name)
        known++;
    return number_of(known, is_32_bit);
}

bool call_has_fragile_timeout(const struct system_call *call)
{
    struct call_description description = call_describe(call);
    uint64_t timeout = call->arguments[description.timeout_argument];
    return description.waking == WAKING_FAILS_MS ? (int32_t)timeout > 0
                                                 : description.waking == WAKING_FAILS_TIMESPEC && timeout;
}

static bool may_have_receive_timeout(pid_t pid, int fd)
{
    AUTO_FREE char *path = memory_printf("/proc/%d/fd/%d", pid, fd);
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISSOCK(status.st_mode))
        return false;
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, pid, 0);
    AUTO_CLOSE int copy = (int)syscall(SYS_pidfd_getfd, process, fd, 0);
    struct timeval timeout;
    return getsockopt(copy, SOL_SOCKET, SO_RCVTIMEO, &timeout, &(socklen_t){sizeof timeout}) != 0 || timeout.tv_sec ||
           timeout.tv_usec;
}

bool call_survives_waking(const struct system_call *call, pid_t pid)
{
    enum call_waking waking = call_describe(call).waking;
    if (waking == WAKING_RESTARTS_INPUT)
        return !may_have_receive_timeout(pid, (int)call->arguments[0]);
    return waking != WAKING_UNKNOWN && !call_has_fragile_timeout(call);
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
