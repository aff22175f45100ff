/* Looks up a growing profile's locations on another thread and throws the answers away. The debug information that
 * this decodes stays with each binary, so naming has little left to do when the file has been read.
 * Zero-initialise it. */
#pragma once
#include "base/parallel.h"
#include "profile/profile.h"

#include <stdatomic.h>

struct early_names {
    struct background_task task;
    atomic_bool is_busy;
    bool without_lines;
    size_t locations_taken;
    VECTOR(struct early_batch) batches;
};

/* Starts on the new locations, if there are enough and the thread is free. It copies what it needs. */
void early_names_offer(struct early_names *names, const struct profile *profile);
void early_names_deinit(struct early_names *names); /* Waits for the thread. */
