/* waiters MS,MS...: a thread for each time-out waits again and again, while ignored signals keep coming. Prints
 * "ready", and "ok" when its input ends, unless a wait has ended early. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

static void *wait_until_input_ends(void *timeout)
{
    int epoll = epoll_create1(0), result;
    struct epoll_event event = {EPOLLIN};
    epoll_ctl(epoll, EPOLL_CTL_ADD, STDIN_FILENO, &event);
    while ((result = epoll_wait(epoll, &event, 1, atoi(timeout))) <= 0)
        if (result < 0)
            dprintf(1, "a wait of %s ms ended early\n", (char *)timeout);
    return NULL;
}

int main(int argc, char **argv)
{
    pid_t parent = getpid();
    if (fork() == 0) {
        close(STDOUT_FILENO);
        while (getppid() == parent)
            kill(parent, SIGWINCH), usleep(500);
        return 0;
    }
    char *first = strtok(argv[argc - 1], ",");
    for (char *timeout; (timeout = strtok(NULL, ","));)
        pthread_create(&(pthread_t){0}, NULL, wait_until_input_ends, timeout);
    dprintf(1, "ready\n");
    wait_until_input_ends(first);
    return puts("ok") < 0;
}
