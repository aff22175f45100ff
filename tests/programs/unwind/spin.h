/* Burns CPU time in the function that it is written in. */
#pragma once
#include <time.h>

#define KEEP __attribute__((noinline, used))

static inline long cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#define FOR_MS(ms) for (long end = cpu_ms() + (ms); cpu_ms() < end;)
#define SPIN(ms) \
    FOR_MS(ms) \
    for (volatile int spins = 0; spins < 200000; spins++)
