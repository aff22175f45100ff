/* The instruction at `spot` is in inner, inlined into middle, inlined into outer. */
#include "inner.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

volatile int sink;

static inline __attribute__((always_inline)) void middle(int count)
{
    if (__builtin_expect(count > 100, 0))
        sink = puts("many");
    inner(); /* line of middle */
    sink += count;
}

__attribute__((noinline, used)) void outer(int count)
{
    sink = 1;
    middle(count); /* line of outer */
    sink = 2;
}

static inline __attribute__((always_inline)) void discarded_inline(void)
{
#ifdef __x86_64__
    __asm__ volatile(".rept 8192\nnop\n.endr");
#endif
}

/* With --gc-sections, its debug information is left at address 0 and reaches over the real code. */
void discarded(void)
{
    sink = 3;
    discarded_inline();
}

int main(int argc, char **argv)
{
    outer(argc);
    return atoi(argv[0]) + (int)strlen(argv[0]);
}
