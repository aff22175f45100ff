/* Samples call stacks, through perf events where they are allowed and by stopping threads where they are not enough.
 *
 * Two threads share the work, so that neither naming nor writing can lose a sample or keep a thread stopped:
 * the collector (collector.h) empties the kernel's buffers, stops threads and copies their stacks, and the caller's
 * thread (builder.h) unwinds what it is sent and fills the profile. Only a mailbox (mailbox.h) lies between them. */
#pragma once
#include "collect/recording.h"
#include "collect/sampling/events.h"

enum sampler { SAMPLER_AUTO, SAMPLER_PERF, SAMPLER_PTRACE };

enum { SAMPLING_MAX_FREQUENCY = 100000 };

struct sampling_options {
    char *const *argv; /* The program to start, or null. */
    pid_t pid;         /* The running process to measure, or 0. */
    bool all_cpus;

    enum sampler sampler;
    event_list events; /* At least one. */
    uint64_t frequency;
    bool wall, paused;
    uint64_t delay_ns, duration_ns; /* The duration follows the delay; 0 is no limit. */
    /* For a recording in intervals: makes what the open one has so far safe from a kill. */
    void (*save_open_interval)(void *interval_context, struct profile *live);
};

/* Measures until the target ends, the time is up or the user interrupts. A program that it started is waited for. */
struct error *sampling_record(struct recording *recording, struct sampling_options *options);
