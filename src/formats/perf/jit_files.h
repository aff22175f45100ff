/* Names generated code from the files that runtimes write for perf: /tmp/perf-PID.map and jit-PID.dump. It attaches
 * itself to a process table, finds each process's files when they are needed, and follows them as they grow. */
#pragma once
#include "process/process_table.h"

struct jit_search {
    bool live;               /* The processes are running here now, so their own roots and pids are used. */
    bool same_machine;       /* Otherwise: recorded paths may be opened as they are. */
    const char *directory;   /* Otherwise: also look here, by name. May be null. */
    bool clock_is_monotonic; /* The profile's times are CLOCK_MONOTONIC less `start_ns`. */
    uint64_t start_ns;
};

struct jit_files;

/* Borrows the table, and must be destroyed before it. */
struct jit_files *jit_files_create(struct process_table *processes, struct jit_search search);
/* Reads what was written last, as by a runtime that writes its map on exit, and names what is still unnamed. */
void jit_files_finish(struct jit_files *files);
void jit_files_destroy(struct jit_files *files); /* Accepts null. */
