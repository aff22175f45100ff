/* One perf ring buffer for each CPU, read as one stream in time order. One thread at a time may use them. */
#pragma once
#include "base/buffer.h"
#include "base/error.h"
#include "formats/perf/record_queue.h"
#include "formats/perf/records.h"

struct ring {
    int cpu;
    int fd; /* Of an event that counts nothing and outlives every target. Others send their records to it. */
    struct perf_event_mmap_page *control;
    uint64_t read_position;
};

struct rings {
    VECTOR(struct ring) list;
    size_t size; /* Of each one's data. */
    struct record_queue queue;
    struct buffer joined;
};

/* With the clock that all events must share. */
struct perf_event_attr perf_attr_for(uint32_t type, uint64_t config);
/* Returns the descriptor, or -1 with errno set. */
int perf_open(const struct perf_event_attr *attr, pid_t tid, int cpu);

/* Makes them as near to `wanted_size` as the allowance of locked memory permits. */
struct error *rings_init(struct rings *rings, size_t wanted_size);
void rings_deinit(struct rings *rings);
/* Hands over each record that is no newer than `until_ns`, which must be past. Whatever happened before one of them,
 * such as the mapping of the code that a sample hit, was written before then too. */
void rings_drain(struct rings *rings, const struct perf_events *events, uint64_t until_ns,
                 void (*take)(void *context, struct bytes record), void *context);
