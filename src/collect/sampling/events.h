/* The events that can be sampled, by the names that perf gives them. */
#pragma once
#include "base/error.h"
#include "base/vector.h"

struct event {
    char name[48]; /* Of its metric. */
    uint32_t type; /* With `config`, as in perf_event_attr. */
    uint64_t config;
    bool is_cpu_time; /* Its samples weigh nanoseconds, whatever triggers them. */
    bool exclude_user, exclude_kernel;
};

typedef VECTOR(struct event) event_list;

/* Adds each event of a list such as "cycles:u,page-faults". */
struct error *events_parse(event_list *events, const char *names);
/* Adds the default event, unless the list already measures CPU time. */
void events_require_cpu_time(event_list *events);
/* Removes the hardware events that `is_available` refuses, and has CPU time stand in for them. Null refuses all.
 * Returns a sentence that says so, which the caller frees, or null if nothing that the user asked for was removed. */
char *events_replace_hardware(event_list *events, bool (*is_available)(const struct event *event));

bool event_needs_counters(const struct event *event);
/* Whether it can only ever happen inside the kernel. */
bool event_needs_kernel(const struct event *event);
