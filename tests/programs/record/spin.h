#include <time.h>

static inline long long now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Defines a function that uses so many milliseconds of CPU time. */
#define SPINNER(name) \
    __attribute__((noipa)) void name(int ms) \
    { \
        for (long long end = now_ns(CLOCK_THREAD_CPUTIME_ID) + ms * 1000000LL; now_ns(CLOCK_THREAD_CPUTIME_ID) < end;) \
            for (volatile int i = 0; i < 100000; i++) \
                continue; \
    }
