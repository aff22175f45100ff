/* Samples through perf events, and posts the kernel's records to a mailbox. Once it is set up, only the collector
 * calls it, and any thread may read the fields that describe it. */
#pragma once
#include "collect/sampling/mailbox.h"
#include "collect/sampling/procfs.h"
#include "collect/sampling/rings.h"
#include "collect/sampling/sampling.h"

constexpr int FEMTOSECONDS_PER_NS = 1000000;

/* One event on one CPU, for one thread and its future children. */
struct counter {
    int fd;
    uint32_t event;
    uint64_t id;
};

struct perf_sampler {
    struct perf_events events; /* In the order of the options' list. */
    VECTOR(struct counter) counters;
    uint32_t cpu_event; /* The one that measures CPU time, or NO_ID. */
    bool counts_cycles; /* Its periods are cycles, and MESSAGE_CYCLE_TIME says what they are worth. */
    bool user_only;
    bool may_repeat; /* A thread that began while the events were being opened may have them twice. */
    uint32_t copy_size;

    /* With `lists_threads`, those that began or ran exec since the caller last emptied it. */
    pid_vector new_threads;
    bool lists_threads;

    /* The last sample of CPU time that filled the copy. The caller may clear it. */
    struct full_copy {
        pid_t pid, tid;
        uint64_t sp;
    } full_copy;

    struct mailbox *mailbox;
    struct rings rings;
    uint64_t lost_samples;
    struct counter_reading {
        uint64_t count, running_ns;
    } cycles;
    uint64_t cycles_read_ns;
};

/* Whether the event can be sampled on this machine. */
bool perf_sampler_supports(const struct event *event);
/* `child` is the program that waits for its exec, or 0. Call perf_sampler_deinit even after an error. */
struct error *perf_sampler_init(struct perf_sampler *sampler, const struct sampling_options *options, pid_t child,
                                struct mailbox *mailbox);
/* Starts the events that do not wait for an exec. */
void perf_sampler_enable(struct perf_sampler *sampler);
/* Posts all that has happened up to the time that it returns, which is now. */
uint64_t perf_sampler_drain(struct perf_sampler *sampler);
/* The CPU time that the targets have used, sampled or not; 0 when unknown. */
uint64_t perf_sampler_cpu_ns(const struct perf_sampler *sampler);
/* Gives the kernel's resources back, which can be slow. */
void perf_sampler_close(struct perf_sampler *sampler);
void perf_sampler_deinit(struct perf_sampler *sampler);
