/* Scenarios with known times, zones and shapes. */
#define _GNU_SOURCE
#include "sonde.h"
#include "traced.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

static volatile int three = 3;

CALLED void nap(int ms)
{
    usleep(ms * 1000);
    STAY();
}

CALLED void naps_recursively(int depth)
{
    if (depth)
        naps_recursively(depth - 1);
    else
        nap(20);
    STAY();
}

CALLED void *sleeper(void *unused)
{
    pthread_setname_np(pthread_self(), "sleeper");
    nap(30);
    return unused;
}

CALLED void times(void)
{
    nap(5);
    nap(40);
    naps_recursively(three);
    pthread_t thread;
    pthread_create(&thread, NULL, sleeper, NULL);
    pthread_join(thread, NULL);
}

CALLED void tiny_calls(void)
{
    for (int i = 0; i < 1000000; i++)
        leaf();
}

CALLED void nested(void)
{
    nap(3);
    leaf();
    sonde_mark("halfway");
    naps_recursively(1);
    leaf();
    STAY();
}

CALLED void is_killed(void)
{
    nap(1);
    usleep(50000);
    raise(SIGKILL);
}

/* Zones. */

CALLED void push_method(const char *name)
{
    sonde_zone_begin(name);
}

CALLED void pop_method(void)
{
    sonde_zone_end();
}

static jmp_buf landing;

CALLED void fails_in_zone(void)
{
    sonde_zone_begin("doomed");
    longjmp(landing, 1);
}

CALLED void zones(void)
{
    char name[16];
    for (volatile int i = 0; i < three; i++) {
        snprintf(name, sizeof name, "method %d", i % 2);
        sonde_zone_begin(name);
        leaf();
        push_method("wrapped");
        leaf();
        if (!setjmp(landing))
            fails_in_zone();
        pop_method();
        sonde_zone_end();
    }
    sonde_zone_end();
    after();
    STAY();
}

CALLED void resumes(void)
{
    nap(300);
    sonde_resume();
    leaf();
    STAY();
}

CALLED void pauses(void)
{
    leaf();
    sonde_pause();
    leaf();
    resumes();
    after();
    STAY();
}

/* A different context for nearly every call, with both kinds of recursion. */

static void (*const volatile branches[3])(int depth);

#define BRANCH(name, first, second) \
    CALLED void name(int depth) \
    { \
        if (depth) { \
            branches[first](depth - 1); \
            branches[second](depth - 1); \
        } \
        STAY(); \
    }
BRANCH(left, 0, 1)
BRANCH(centre, 2, 0)
BRANCH(right, 1, 2)
static void (*const volatile branches[3])(int depth) = {left, centre, right};

CALLED void bushy(void)
{
    left(9);
    if (fork() == 0) {
        right(6);
        _exit(0);
    }
    wait(NULL);
    centre(7);
    STAY();
}

/* Overwrites the memory that it shares with the tracer. */
CALLED void scribbles(void)
{
    bushy();
    char line[256];
    unsigned long start = 0, found;
    for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);)
        if (strstr(line, "sonde-trace (deleted)") && strstr(line, "rw-s") && sscanf(line, "%lx", &found) == 1)
            start = found;
    srand((unsigned)atoi(getenv("SEED")));
    for (int i = 0; i < 3000; i++)
        ((unsigned *)start)[(1 << 16) + rand() % (1 << 15)] = rand() % 2 ? (unsigned)rand() : 41000u + rand() % 20000;
    raise(SIGKILL);
}

CALLED void outlives_tracer(void)
{
    kill(getppid(), SIGKILL);
    tiny_calls();
    nested();
    puts("done");
}

CALLED void forbids_the_counter(void)
{
    prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
    sonde_mark("forbidden");
    pauses();
    STAY();
}

CALLED void forks(void)
{
    if (fork())
        wait(NULL);
    else
        usleep(20000);
    STAY();
}

UNTRACED static int is_resident(void *address)
{
    unsigned char state = 0;
    mincore((void *)((unsigned long)address & -(unsigned long)getpagesize()), 1, &state);
    return state & 1;
}

CALLED void locks_memory(void)
{
    char *earlier = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int result = mlockall(MCL_CURRENT | MCL_FUTURE);
    char *later = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%d %d %d %s\n", result, is_resident(earlier), is_resident(later),
           usage.ru_maxrss < 1 << 20 ? "small" : "large");
    after();
}

/* Leaves a child that lives until its input ends. */
CALLED void lingers(void)
{
    if (fork() == 0) {
        leaf();
        getchar();
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        SCENARIO(times),
        SCENARIO(tiny_calls),
        SCENARIO(nested),
        SCENARIO(is_killed),
        SCENARIO(zones),
        SCENARIO(pauses),
        SCENARIO(bushy),
        SCENARIO(scribbles),
        SCENARIO(outlives_tracer),
        SCENARIO(lingers),
        SCENARIO(locks_memory),
        SCENARIO(forks),
        SCENARIO(forbids_the_counter),
    };
    RUN_SCENARIO(scenarios, argc > 1 ? argv[1] : "");
    return 0;
}
