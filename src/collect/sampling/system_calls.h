/* What Sonde needs to know about the system calls of a thread that it may wake. */
#pragma once
#include "base/macros.h"

#include <sys/types.h>

enum { CALL_ARGUMENT_COUNT = 6 };

/* The kernel's own results for a call that it is about to start again. */
enum { ERESTARTSYS = 512, ERESTARTNOINTR, ERESTARTNOHAND, ERESTART_RESTARTBLOCK = 516 };

/* A call that a thread is entering, waiting in or leaving. */
struct system_call {
    int64_t number; /* Negative when it is in none. */
    bool is_32_bit;
    uint64_t arguments[CALL_ARGUMENT_COUNT];
    int64_t result;
    uint64_t pc, sp;
};

static inline bool call_will_restart(const struct system_call *call)
{
    return call->result <= -ERESTARTSYS && call->result >= -ERESTART_RESTARTBLOCK;
}

enum call_name {
    CALL_OTHER,
    CALL_CLONE,
    CALL_CLOSE,
    CALL_COPY_FILE_RANGE,
    CALL_EXECVE,
    CALL_GETPID,
    CALL_GETRANDOM,
    CALL_PTRACE,
    CALL_READ,
    CALL_READV,
    CALL_RECVFROM,
    CALL_RECVMSG,
    CALL_RESTART,
    CALL_SENDFILE,
    CALL_SENDMSG,
    CALL_SENDTO,
    CALL_SIGACTION,
    CALL_SIGPROCMASK,
    CALL_SPLICE,
    CALL_TIMER_CREATE,
    CALL_TIMER_DELETE,
    CALL_TIMER_SETTIME,
    CALL_WRITE,
    CALL_WRITEV,
};

/* Where a call has a time-out that would begin afresh if the call were started again. */
enum call_timeout {
    TIMEOUT_KEPT,     /* It has none such. */
    TIMEOUT_MS,       /* In an argument. */
    TIMEOUT_TIMESPEC, /* An argument points to it. */
    TIMEOUT_RECEIVE,  /* An argument may be a socket with SO_RCVTIMEO. */
    TIMEOUT_SEND,
};

struct call_description {
    enum call_name name;
    bool only_waits; /* While it is blocked it has done nothing, so it can be started again. */
    enum call_timeout timeout;
    int timeout_result, timeout_argument;
};

struct call_description call_describe(const struct system_call *call);
int64_t call_number(enum call_name name, bool is_32_bit);
/* The time-out that would begin afresh, or 0. */
uint64_t call_timeout_ns(const struct system_call *call, pid_t pid);
/* From the text of /proc/PID/syscall. False if the thread is running. */
bool call_parse(const char *text, bool is_32_bit, struct system_call *out);
