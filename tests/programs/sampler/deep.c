/* deep DEPTH MS [thread|fiber]: two callers alternate above one recursion of DEPTH frames of 1 KB, between shallow
 * stretches. Prints the milliseconds of CPU time that each used. */
#include "burn.h"

#include <pthread.h>
#include <ucontext.h>

static int depth;
static double ms;

FRAME double left_leaf(double ms)
{
    return burn(ms);
}

FRAME double right_leaf(double ms)
{
    return burn(ms);
}

FRAME double recurse(int levels, double (*leaf)(double), double ms)
{
    volatile char locals[1000];
    locals[0] = 0;
    return (levels > 1 ? recurse(levels - 1, leaf, ms) : leaf(ms)) + locals[0];
}

#define CALLER(name, work) \
    FRAME double name(double ms) \
    { \
        double start = cpu_ms(); \
        work; \
        return cpu_ms() - start; \
    }
CALLER(left, recurse(depth, left_leaf, ms))
CALLER(right, recurse(depth, right_leaf, ms))
CALLER(shallow, burn(ms))

/* Left and right take turns faster than samples come, so only their sum is free of chance. */
FRAME double both(void)
{
    double used = 0;
    while (used < ms * 3 / 4)
        used += left(1 + drand48() * 4) + right(1 + drand48() * 2);
    return used;
}

static void *work(void *unused)
{
    printf("shallow %f\n", shallow(ms / 8));
    printf("both %f\n", both());
    printf("shallow %f\n", shallow(ms / 8));
    return NULL;
}

static int run_fiber(void)
{
    static char stack[16 << 20];
    static ucontext_t fiber, home;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &home;
    makecontext(&fiber, (void (*)(void))work, 0);
    return swapcontext(&home, &fiber);
}

int main(int argc, char **argv)
{
    depth = atoi(argv[1]);
    ms = atof(argv[2]);
    if (argc == 3)
        return work(NULL) != NULL;
    if (strcmp(argv[3], "fiber") == 0)
        return run_fiber();
    pthread_t thread;
    return pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, NULL);
}
