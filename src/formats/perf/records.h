/* The layout of the records that the kernel's perf events write, whether they come from a ring buffer or a file.
 * A `record` is one whole record, header included. Parsed records point into its bytes. */
#pragma once
#include "process/process_table.h"

#include <linux/perf_event.h>

enum { PERF_HEADER_SIZE = 8 };

struct perf_event {
    struct perf_event_attr attr;
    uint16_t metric;
};

/* The events whose records share a stream. Zero-initialise it. Several must tell their records apart by
 * PERF_SAMPLE_IDENTIFIER, or by PERF_SAMPLE_ID at one position. */
struct perf_events {
    VECTOR(struct perf_event) list;
    struct id_map by_id;
    bool big_endian;
};

/* Returns the event's index. */
uint32_t perf_events_add(struct perf_events *events, const struct perf_event_attr *attr, uint16_t metric);
/* Each descriptor has its own id, from PERF_EVENT_IOC_ID. A lone event needs none. */
void perf_events_add_id(struct perf_events *events, uint32_t event, uint64_t id);
void perf_events_deinit(struct perf_events *events);

struct perf_record {
    uint32_t type;
    uint16_t misc;
    struct cursor body; /* What follows the header. */
};

struct perf_sample {
    uint32_t event; /* Index in the perf_events. */
    uint16_t misc;
    int32_t pid, tid; /* -1 when not recorded. */
    uint32_t cpu;
    uint64_t id, ip, time_ns, period; /* The time is on the event's own clock. */
    struct cursor counters;           /* PERF_SAMPLE_READ, laid out as the event's read_format says. */
    struct cursor chain;              /* u64 addresses, innermost first, with PERF_CONTEXT_ marks. */
    struct cursor branches;           /* u64 from, to and flags, newest first. */
    uint64_t user_abi;                /* PERF_SAMPLE_REGS_ABI_ */
    struct cursor user_registers;     /* A u64 for each bit of the event's sample_regs_user. */
    struct bytes user_stack;          /* The part of the copy that holds anything. */
    bool user_stack_is_full;          /* The stack may go on beyond the copy. */
};

struct perf_counter {
    uint64_t id, value;
};

struct perf_mapping {
    int32_t pid, tid;
    uint32_t protection;
    struct mapping_event event; /* Without its time. */
};

/* A fork or an exit. */
struct perf_task {
    int32_t pid, parent_pid, tid, parent_tid;
    uint64_t time_ns;
};

/* What sample_id_all adds to the other records. Zero where it is absent. */
struct perf_trailer {
    int32_t pid, tid;
    uint64_t time_ns;
};

struct perf_record perf_record_open(const struct perf_events *events, struct bytes record);
/* False if it is damaged, or belongs to no known event. */
bool perf_record_parse_sample(const struct perf_events *events, const struct perf_record *record,
                              struct perf_sample *out);
/* False when the sample has no such counter, or its counters have no ids. */
bool perf_sample_counter(const struct perf_event_attr *attr, const struct perf_sample *sample, size_t index,
                         struct perf_counter *out);
/* These are false if the record is damaged. */
bool perf_record_parse_mapping(const struct perf_record *record, struct perf_mapping *out);
bool perf_record_parse_task(const struct perf_record *record, struct perf_task *out);
struct perf_trailer perf_record_trailer(const struct perf_events *events, const struct perf_record *record);
/* The time of a record of any kind, reading no more than it must; 0 when it has none. */
uint64_t perf_record_time_ns(const struct perf_events *events, struct bytes record);
