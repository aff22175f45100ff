/* Opens each binary that a running process maps while it is still there to open, and shows it to be the mapped one.
 * Only the builder's thread uses it. */
#pragma once
#include "process/process_table.h"

struct live_modules {
    struct profile *profile;
    struct id_map known; /* By what the kernel said of the file. */
};

/* A process table's `choose_module`. */
uint32_t live_modules_choose(void *context, int32_t pid, const struct mapping_event *event);
void live_modules_deinit(struct live_modules *modules);
