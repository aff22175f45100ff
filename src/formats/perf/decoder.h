/* Applies perf records, in time order, to a process table and its profile: tasks, mappings, losses and samples.
 * A live recording and a perf.data file both come through here. One thread at a time may use it. */
#pragma once
#include "formats/perf/records.h"
#include "stacks/unwind.h"

struct perf_decoder {
    /* Set after perf_decoder_init and before the first record. */
    struct perf_events events;
    enum isa isa;            /* Of the kernel; the host's unless changed. */
    uint64_t start_ns;       /* On the events' clock. The profile's times count from here. */
    bool chains_are_unwound; /* User call chains come from an unwinder, not from frame pointers. */
    bool chains_are_spare;   /* They serve only to go on where a copy of the stack ends. */
    uint32_t kernel_module;  /* For kernel addresses in no mapping. If NO_ID, that of KERNEL_MODULE_PATH. */
    /* Optional. Takes each sample instead of perf_decoder_add_sample, which it may call. */
    void (*take_sample)(void *context, const struct perf_sample *sample);
    /* Optional. Sees each mapping first. */
    void (*adjust_mapping)(void *context, struct perf_mapping *mapping, bool is_kernel);
    void *context;

    uint64_t damaged_records; /* Those that could not be parsed. */

    struct process_table *processes;
    struct unwinder *unwinder;
    bool has_kernel_frames, has_outsiders;
    uint64_t lost_records, lost_samples;
    struct id_map counter_slots;
    VECTOR(uint64_t) counter_values, chain;
};

/* Borrows both. */
void perf_decoder_init(struct perf_decoder *decoder, struct process_table *processes, struct unwinder *unwinder);
void perf_decoder_deinit(struct perf_decoder *decoder);

/* `context` is the decoder, so that this fits record_queue_release. Records of other types are ignored.
 * Losses and throttling add to the profile's run facts. */
void perf_decoder_take(void *context, struct bytes record);

/* The sample's thread, and its time in the profile. */
struct unwind_moment perf_decoder_moment(struct perf_decoder *decoder, const struct perf_sample *sample);
/* Its user stack, with any kernel frames on top. */
struct unwound_stack perf_decoder_stack(struct perf_decoder *decoder, const struct perf_sample *sample);
/* Adds it to its event's metric, weighted by its period. */
void perf_decoder_add_sample(struct perf_decoder *decoder, const struct perf_sample *sample);

/* The sample_regs_user that unwinding needs on this machine. */
uint64_t perf_unwind_register_mask();
