/* The thread that does all that cannot wait: it empties the kernel's buffers, serves stopped threads, starts the
 * program and decides when the recording ends. What it learns goes to the mailbox. */
#pragma once
#include "base/parallel.h"
#include "collect/launch.h"
#include "collect/sampling/perf_sampler.h"

#include <semaphore.h>

struct collector {
    /* Borrowed, and the collector's own until collector_wait returns. */
    const struct sampling_options *options;
    struct launch *launch;     /* Zeroed when Sonde starts no program. */
    struct perf_sampler *perf; /* or null */
    struct mailbox *mailbox;
    struct binary_finder *finder;

    /* These two are set when collector_start returns, and the error is the caller's. */
    uint64_t start_ns;
    struct error *attach_error;
    struct error *exec_error; /* For the caller to take afterwards. */
    sem_t has_tried;
    struct background_task task;
    struct session *session;
    int signal_fd;
};

/* Returns once it has attached, or failed to. From now on the signals that concern the recording go to the collector,
 * not to the calling thread. */
struct error *collector_start(struct collector *collector);
/* Call once the mailbox is closed, or after an error in attaching. */
void collector_wait(struct collector *collector);
