/* The thread that does all that cannot wait: it empties the kernel's buffers, serves stopped threads, starts the
 * program and decides when the recording ends. What it learns goes to the mailbox. */
#pragma once
#include "base/parallel.h"
#include "collect/launch.h"
#include "collect/sampling/perf_sampler.h"

struct collector {
    /* Borrowed, and the collector's own until collector_wait returns. */
    const struct sampling_options *options;
    struct launch *launch;     /* Zeroed when Sonde starts no program. */
    struct perf_sampler *perf; /* or NULL */
    struct mailbox *mailbox;
    struct binary_finder *finder;
    uint64_t start_ns;

    struct error *attach_error, *exec_error; /* For the caller to take afterwards. */
    struct background_task task;
    struct session *session;
    int signal_fd;
};

/* From now on the signals that concern the recording go to the collector, not to the calling thread. */
struct error *collector_start(struct collector *collector);
/* Call once the mailbox is closed. */
void collector_wait(struct collector *collector);
