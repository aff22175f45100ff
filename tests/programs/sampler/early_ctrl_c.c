/* Preloaded into Sonde, presses Ctrl-C just after it has forked the program, and lets that take effect. */
#define _GNU_SOURCE
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t fork(void)
{
    pid_t child = _Fork();
    if (child > 0) {
        kill(0, SIGINT);
        waitid(P_PID, child, &(siginfo_t){0}, WEXITED | WNOWAIT);
    }
    return child;
}
