/* What programs say through sonde.h: marks, which go into the profile, and pauses, which keep samples out of it.
 * Only the builder's thread uses it. */
#pragma once
#include "base/buffer.h"
#include "base/error.h"
#include "process/process_table.h"

#include <sys/types.h>

struct mark_request {
    uint64_t time_ns, order;
    pid_t pid, tid;
    uint16_t kind; /* SONDE_MARK_ and so on. */
    uint32_t text; /* In the profile's strings. */
};

struct marks {
    int fd; /* Of the file in memory that programs append to, or -1. */
    uint64_t read_size;
    struct buffer unparsed;
    VECTOR(struct mark_request) waiting; /* The newest first. */
    uint64_t request_count;
    struct id_map paused; /* By pid: 0 or 1. */
    bool starts_paused, was_resumed;
};

void marks_init(struct marks *marks, bool starts_paused);
void marks_deinit(struct marks *marks);
/* Opens the channel, and puts its name in the environment for the programs that Sonde starts. */
struct error *marks_open_channel(struct marks *marks);

/* Reads what has been written since the last call. */
void marks_read(struct marks *marks, struct profile *profile);
/* The oldest request that has not been applied, if it is no newer than `until_ns`; else null. */
const struct mark_request *marks_due(const struct marks *marks, uint64_t until_ns);
bool mark_changes_pause(const struct mark_request *request);
/* Applies that request, at `time` in the profile. */
void marks_apply(struct marks *marks, struct process_table *processes, uint64_t time);

void marks_inherit(struct marks *marks, pid_t parent_pid, pid_t pid);
bool marks_is_paused(const struct marks *marks, pid_t pid);
