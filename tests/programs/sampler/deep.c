/* deep DEPTH MS [thread]: two callers alternate above one recursion of DEPTH frames of 1 KB, between shallow stretches.
 * Prints the milliseconds of CPU time that each used. */
#include "burn.h"

#include <pthread.h>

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

static void *work(void *unused)
{
    double used[3] = {shallow(ms / 8)};
    while (used[1] + used[2] < ms * 3 / 4) {
        used[1] += left(1 + drand48() * 4);
        used[2] += right(1 + drand48() * 2);
    }
    used[0] += shallow(ms / 8);
    printf("shallow %f\nleft %f\nright %f\n", used[0], used[1], used[2]);
    return unused;
}

int main(int argc, char **argv)
{
    depth = atoi(argv[1]);
    ms = atof(argv[2]);
    if (argc == 3)
        return work(NULL) != NULL;
    pthread_t thread;
    return pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, NULL);
}
