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

enum call_name {
    CALL_OTHER,
    CALL_CLONE,
    CALL_CLOSE,
    CALL_EXECVE,
    CALL_GETPID,
    CALL_GETRANDOM,
    CALL_PTRACE,
    CALL_READ,
    CALL_RECVFROM,
    CALL_RESTART,
    CALL_SENDTO,
    CALL_SIGACTION,
    CALL_SIGPROCMASK,
    CALL_TIMER_CREATE,
    CALL_TIMER_DELETE,
    CALL_TIMER_SETTIME,
    CALL_WRITE,
    CALL_WRITEV,
};

/* What becomes of a blocked call when its thread is woken. */
enum call_waking {
    WAKING_UNKNOWN,
    WAKING_RESTARTS,       /* The kernel starts it again, with what is left of any time-out. */
    WAKING_RESTARTS_INPUT, /* Likewise, unless its first argument is a socket with a time-out. */
    WAKING_FAILS_MS,       /* It fails with EINTR. Its time-out is in milliseconds. */
    WAKING_FAILS_TIMESPEC, /* Likewise, with a pointer to its time-out. */
};

struct call_description {
    enum call_name name;
    enum call_waking waking;
    int timeout_argument;
};

struct call_description call_describe(const struct system_call *call);
int64_t call_number(enum call_name name, bool is_32_bit);
/* Whether it fails when woken, and would wait for its whole time-out again if it were simply started again. */
bool call_has_fragile_timeout(const struct system_call *call);
/* Whether a thread that is blocked in the call can be woken without the program noticing. */
bool call_survives_waking(const struct system_call *call, pid_t pid);
/* From the text of /proc/PID/syscall. False if the thread is running. */
bool call_parse(const char *text, bool is_32_bit, struct system_call *out);
