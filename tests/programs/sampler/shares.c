/* shares MODE MS [COUNT]: prints the milliseconds of CPU time that each of its functions used. */
#include "burn.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static double ms;
static int count;
static char *self;

#define WORKER(name) \
    FRAME void *name(void *part) \
    { \
        dprintf(1, #name " %f\n", burn(ms * (long)part / 100)); \
        return NULL; \
    }
WORKER(first)
WORKER(second)
WORKER(third)
WORKER(fourth)

FRAME void in_kernel(int size)
{
    static char bytes[1 << 20];
    int fd = open("/dev/zero", O_RDONLY);
    double start = cpu_ms();
    for (double used; (used = cpu_ms() - start) < ms / 4;)
        for (double end = clock_ms(CLOCK_MONOTONIC) + ms / 4 - used; clock_ms(CLOCK_MONOTONIC) < end;)
            if (read(fd, bytes, size) != size)
                exit(1);
    close(fd);
    dprintf(1, "in_kernel %f\n", cpu_ms() - start);
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

static void run_threads(void)
{
    void *(*workers[])(void *) = {first, second, third, fourth};
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, workers[i], (void *)25);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

static void *run_again(void *mode)
{
    char text[32];
    snprintf(text, sizeof text, "%f", ms);
    execl(self, self, mode, text, NULL);
    _exit(1);
}

static void run_family(void)
{
    if (fork() == 0)
        _exit(first((void *)25) != NULL);
    if (vfork() == 0)
        run_again("second");
    while (wait(NULL) > 0)
        continue;
    third((void *)25);
    pthread_create(&(pthread_t){0}, NULL, run_again, "fourth");
    pause();
}

static void run_among_idle_threads(void)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    for (int i = 0; i < count; i++)
        if (pthread_create(&(pthread_t){0}, &small, idle, NULL))
            exit(1);
    run_threads();
}

static double children_ms(void)
{
    struct rusage used;
    getrusage(RUSAGE_CHILDREN, &used);
    return (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1e3 + (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e3;
}

/* Each is over before most samplers would notice it, and much of its time goes on starting and ending. */
FRAME void run_brief_children(void)
{
    double start = cpu_ms();
    for (int i = 0; i < count; i++) {
        if (fork() == 0)
            _exit(burn(ms / 2) < 0);
        wait(NULL);
    }
    dprintf(1, "run_brief_children %f\n", cpu_ms() - start + children_ms());
}

int main(int argc, char **argv)
{
    const char *mode = argv[1];
    self = argv[0];
    ms = atof(argv[2]);
    count = argc > 3 ? atoi(argv[3]) : 0;
    if (!strcmp(mode, "phases"))
        first((void *)50), second((void *)30), third((void *)15), fourth((void *)5);
    else if (!strcmp(mode, "kernel"))
        for (int i = 0; i < 2; i++)
            in_kernel(count), first((void *)17), second((void *)8);
    else if (!strcmp(mode, "threads"))
        run_among_idle_threads();
    else if (!strcmp(mode, "family"))
        run_family();
    else if (!strcmp(mode, "brief"))
        run_brief_children(), second((void *)(50L * count));
    else
        (strcmp(mode, "second") ? fourth : second)((void *)25);
    return 0;
}
