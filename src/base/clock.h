#pragma once
#include "base/macros.h"

#include <time.h>

/* 0 if the clock cannot be read. */
static inline uint64_t clock_now_ns(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}
