/* Turns the collector's messages into the profile: follows processes, unwinds stacks, weighs samples, and asks the
 * collector for more where a sample was not enough. It runs on the thread that owns the recording. */
#pragma once
#include "collect/sampling/live_modules.h"
#include "collect/sampling/perf_sampler.h"
#include "collect/sampling/wall_clock.h"
#include "formats/perf/decoder.h"

struct sampled_thread {
    uint32_t last_stack; /* Of its last CPU sample, or NO_ID. */
    bool is_stopped_for_samples;
    bool asked_for_registers, asked_for_kernel_time;
    uint8_t deep_requests;
    uint16_t shortfall; /* Rises with each copy that was too short, and falls with each other. */
    uint64_t next_deep_request_time;
};

struct builder {
    /* Set by the caller, in a zeroed one. */
    struct recording *recording;
    const struct sampling_options *options;
    struct mailbox *mailbox;
    const struct perf_sampler *perf; /* or null */
    struct marks *marks;

    struct profile *profile;
    struct process_table processes;
    struct live_modules modules;
    struct unwinder *unwinder;
    struct jit_files *jit;
    struct perf_decoder decoder;
    struct wall_clock wall;
    VECTOR(struct sampled_thread) threads;
    struct id_map first_counters; /* Where events may repeat: the one that counts for each thread, CPU and event. */

    bool has_started;
    uint64_t time_limit; /* The end of the duration, or UINT64_MAX. */
    uint16_t cpu_metric;
    uint64_t cycle_fs;
    uint64_t seen_cpu_ns, kept_cpu_ns; /* In all samples, and in those outside pauses. */
    uint64_t missed_cpu_ns;
    uint32_t first_live_thread;
};

/* Works until the mailbox closes. After an error in writing it has the collector end early. */
struct error *builder_run(struct builder *builder);

/* builder_samples.c */

/* The collector may be late to end the recording, so what comes after the limit happens at it. */
static inline uint64_t builder_time(const struct builder *builder, uint64_t time_ns)
{
    return MIN(time_ns - MIN(time_ns, builder->recording->start_ns), builder->time_limit);
}

struct sampled_thread *builder_thread(struct builder *builder, uint32_t thread);
/* A perf decoder's `take_sample`. */
void builder_take_perf_sample(void *context, const struct perf_sample *sample);
/* For the messages from MESSAGE_STOPS_BEGIN to MESSAGE_RUNNING. */
void builder_take_stop_message(struct builder *builder, const struct message *message);
/* Has threads that spend much time where perf events may not look sampled by their CPU clocks instead. */
void builder_watch_kernel_time(struct builder *builder);
/* Says how much CPU time no sample stands for. `counted_ns` is the kernel's total, or 0. */
void builder_report_unaccounted(struct builder *builder, uint64_t counted_ns);
