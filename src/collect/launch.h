/* Starts the program to measure and waits for it, leaving its input, output, signals and limits as they would be. */
#pragma once
#include "base/error.h"

#include <signal.h>
#include <sys/types.h>

struct launch_request {
    char *const *argv;        /* Looked up in PATH. */
    char *const *environment; /* Null keeps Sonde's. */
    /* Runs in the child just before exec, so it may use only what is safe in a signal handler. May be null. */
    void (*before_exec)(void *context);
    void *context;
};

struct launch {
    pid_t pid;
    int child_event_fd; /* For poll: an eventfd that counts each SIGCHLD. launch_wait resets it. */
    bool exited;
    int exit_status; /* As a shell gives it: 128+N for signal N. */
    const char *program;
    int channel_fd;
    bool released;
};

/* The file that exec would run for `name`, which the caller frees. The error is ERROR_NO_PROGRAM or
 * ERROR_CANNOT_RUN. */
struct error *launch_find_program(const char *name, char **path);

/* Forks a child that waits before its exec, so that the caller can attach to `pid`. From then on, Sonde
 * outlives Ctrl-C and Ctrl-\, which the terminal also sends to the child, and passes on signals meant for it. */
struct error *launch_init(struct launch *launch, const struct launch_request *request);
/* Lets the child go on to its exec. */
void launch_release(struct launch *launch);
/* Waits for the exec, and gives the reason if it failed. A tracer calls it only once the exec or exit is past. */
struct error *launch_confirm_exec(struct launch *launch);
/* Waits up to `timeout_ms` (-1 for ever) and returns `exited`. */
bool launch_wait(struct launch *launch, int timeout_ms);
/* For a caller that does its own waitpid. */
void launch_set_exited(struct launch *launch, int wait_status);
/* For waiting on a program's descendants once it has exited: holds back the signals that ask Sonde to stop, for the
 * caller to take with sigtimedwait, and returns their set. */
sigset_t launch_block_stop_signals();
/* Ends a child that was never released. Accepts a zeroed one. */
void launch_deinit(struct launch *launch);
