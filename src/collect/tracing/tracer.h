/* Runs a program with the tracing runtime, and fills a recording from the memory that they share. */
#pragma once
#include "collect/recording.h"

enum { TRACE_DEFAULT_MAX_CONTEXTS = 2000000 };

struct trace_options {
    char *const *argv;
    bool counts_only, timeline, start_paused;
    bool system_clock; /* Even where the CPU's counter would do. */
    string_vector only, skip;
    uint64_t max_depth; /* 0 for none. */
    uint64_t min_duration_ns;
    uint64_t max_contexts;
};

enum trace_outcome { TRACED_CALLS, TRACED_MARKS_ONLY, TRACED_NOTHING };

/* Calls recording_begin unless it traced nothing. */
struct error *trace_program(struct recording *recording, const struct trace_options *options,
                            enum trace_outcome *outcome);
