/* Calls `work` once in each of COUNT "threads", all alive at once, or short "processes"; or for as long as a file
 * exists ("while FILE"); or for a while ("once -"), perhaps after giving its own name to another file ("becoming
 * FILE"). Says when it has started and when it is done. */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifndef WORK
#define WORK work
#endif

static pthread_barrier_t all_alive;

__attribute__((noinline)) void WORK(void)
{
    for (volatile int i = 0; i < 100000; i++)
        continue;
}

static void work_a_little(void)
{
    for (int i = 0; i < 20; i++)
        WORK();
}

static void *run_thread(void *unused)
{
    pthread_barrier_wait(&all_alive);
    WORK();
    return unused;
}

static void run_threads(int count)
{
    pthread_t *threads = calloc(count, sizeof *threads);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    pthread_barrier_init(&all_alive, NULL, count);
    for (int i = 0; i < count; i++)
        if (pthread_create(&threads[i], &small, run_thread, NULL) != 0)
            exit(3);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void run_processes(int count)
{
    for (int i = 0, status; i < count; i++) {
        if (fork() == 0) {
            WORK();
            _exit(0);
        }
        if (wait(&status) < 0 || status != 0)
            exit(3);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3 || write(STDOUT_FILENO, "started\n", 8) != 8)
        return 2;
    if (strcmp(argv[1], "threads") == 0)
        run_threads(atoi(argv[2]));
    if (strcmp(argv[1], "processes") == 0)
        run_processes(atoi(argv[2]));
    bool was_replaced = strcmp(argv[1], "becoming") == 0 && rename(argv[2], argv[0]) == 0;
    if (was_replaced || strcmp(argv[1], "once") == 0)
        for (clock_t end = clock() + CLOCKS_PER_SEC / 6; clock() < end;)
            work_a_little();
    while (strcmp(argv[1], "while") == 0 && access(argv[2], F_OK) == 0) {
        work_a_little();
        usleep(10000);
    }
    return write(STDOUT_FILENO, "done\n", 5) != 5;
}
