/* Uses CPU time by the thread's own clock, so that shares hold on a loaded machine. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define FRAME __attribute__((noinline, noclone))
#define INLINE static inline __attribute__((always_inline))

INLINE double clock_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

INLINE double cpu_ms(void)
{
    return clock_ms(CLOCK_THREAD_CPUTIME_ID);
}

INLINE void spin(int turns)
{
    for (volatile int i = 0; i < turns; i++)
        continue;
}

/* Returns what it really used. Reading the CPU clock can end a thread's turn before a tick finds it, so that is rare.
 */
INLINE double burn(double ms)
{
    double start = cpu_ms(), used;
    while ((used = cpu_ms() - start) < ms)
        for (double end = clock_ms(CLOCK_MONOTONIC) + ms - used; clock_ms(CLOCK_MONOTONIC) < end;)
            spin(50000);
    return used;
}
