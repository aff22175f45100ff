/* Direct recursion, mutual recursion and inlining, with known numbers of calls. */
#include <stdlib.h>

#define CALLED __attribute__((noinline))

static volatile unsigned sink;

static inline __attribute__((always_inline)) void spin(unsigned rounds)
{
    for (unsigned i = 0; i < rounds; i++)
        sink += i;
}

CALLED static void leaf(void)
{
    spin(2000);
}

CALLED static void descend(int depth)
{
    if (depth)
        descend(depth - 1);
    leaf();
    sink++;
}

static void pong(int depth);

CALLED static void ping(int depth)
{
    if (depth)
        pong(depth - 1);
    spin(500);
}

CALLED static void pong(int depth)
{
    ping(depth);
    spin(500);
}

int main(int argc, char **argv)
{
    for (long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1; rounds > 0; rounds--) {
        descend(4);
        ping(3);
    }
    return 0;
}
