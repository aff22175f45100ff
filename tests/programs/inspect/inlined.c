/* main has cost of three kinds: its own, inlined from a header, and in calls, one of them recursive. */
#include "kernel.h"

#include <stdio.h>
#include <stdlib.h>

volatile unsigned long sink;

__attribute__((noinline)) static void descend(long depth, long rounds)
{
    if (depth > 0)
        descend(depth - 1, rounds);
    sink = churn(sink, rounds);
}

int main(int argc, char **argv)
{
    long rounds = argc > 1 ? atol(argv[1]) : 1000;
    sink = churn(sink, rounds); /* inlining line */
    descend(3, rounds / 8);     /* calling line */
    if (argc > 5) {
        puts("never 1");
        puts("never 2");
        puts("never 3");
        puts("never 4");
        puts("never 5");
        puts("never 6");
        puts("never 7");
        puts("never 8");
        puts("never 9");
        puts("never 10");
        puts("never 11");
        puts("never 12");
    }
    return 0;
}
