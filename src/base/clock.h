#pragma once
#include "base/macros.h"

#include <time.h>

static inline uint64_t clock_ns_of(struct timespec time)
{
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

static inline struct timespec clock_timespec_of(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)};
}

/* 0 if the clock cannot be read. */
static inline uint64_t clock_now_ns(clockid_t clock)
{
    struct timespec now = {};
    clock_gettime(clock, &now);
    return clock_ns_of(now);
}
