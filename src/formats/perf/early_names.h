/* Looks up a profile's first locations on another thread and throws the answers away. The debug information that
 * this decodes stays with each binary, so naming has little left to do when a long file has been read.
 * Zero-initialise it. */
#pragma once
#include "base/parallel.h"
#include "profile/profile.h"

struct early_names {
    struct background_task task;
    VECTOR(struct early_batch) batches; /* By module. */
};

/* Copies what it needs, so the profile may go on growing. Call it once. */
void early_names_start(struct early_names *names, const struct profile *profile);
void early_names_deinit(struct early_names *names); /* Waits for the thread. */
