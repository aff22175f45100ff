/* A kProfiler Mark 2 data set, checked and decoded. Text points into the file. Addresses include the base. */
#pragma once
#include "base/error.h"
#include "profile/profile.h"

struct kprofiler_segment {
    uint32_t record_offset, number;
    uint64_t runtime_addr, size;
    const char *path;
};

struct kprofiler_function {
    uint64_t runtime_addr;
    uint32_t segment; /* An index, or NO_ID. */
    uint64_t calls, calls_made;
    uint64_t on_stack_ticks, on_top_ticks;
    struct call_extremes extremes;
};

enum kprofiler_counter {
    KPROFILER_STACK_BYTES,
    KPROFILER_CALLS,
    KPROFILER_OVERFLOWS,
    KPROFILER_STACK_SWITCHES,
    KPROFILER_UNWINDS,
    KPROFILER_PROFILED_TICKS,
    KPROFILER_OVERHEAD_TICKS,
    KPROFILER_SLEEP_TICKS,
    KPROFILER_COUNTER_COUNT,
};

struct kprofiler_thread {
    uint64_t id, stack_base;
    const char *name;
    uint32_t state;
    uint64_t counters[KPROFILER_COUNTER_COUNT];
};

struct kprofiler_data_set {
    uint32_t bits;
    uint64_t base, address_mask;
    const char *command; /* "" if there is none. */
    bool functions_full, threads_full;
    VECTOR(struct kprofiler_segment) segments;
    VECTOR(struct kprofiler_function) functions;
    VECTOR(struct kprofiler_thread) threads;
};

bool kprofiler_data_set_recognize(struct bytes file);
/* Fills a zeroed one, or says which rule the file breaks. */
struct error *kprofiler_data_set_init(struct kprofiler_data_set *set, struct bytes file);
void kprofiler_data_set_deinit(struct kprofiler_data_set *set);
