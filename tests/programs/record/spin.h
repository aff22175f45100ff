#include <time.h>

static inline long long now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Defines a function that uses so many milliseconds of CPU time. Reading the CPU clock can end a thread's turn before a
 * tick finds it, so that is rare. */
#define SPINNER(name) \
    __attribute__((noipa)) void name(int ms) \
    { \
        long long end = now_ns(CLOCK_THREAD_CPUTIME_ID) + ms * 1000000LL; \
        for (long long left; (left = end - now_ns(CLOCK_THREAD_CPUTIME_ID)) > 0;) \
            for (long long until = now_ns(CLOCK_MONOTONIC) + left; now_ns(CLOCK_MONOTONIC) < until;) \
                for (volatile int i = 0; i < 100000; i++) \
                    continue; \
    }
