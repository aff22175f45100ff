/* Processes, threads and their address spaces, as events that arrive in time order leave them. It fills the
 * profile's process, thread and module tables: a `process` or `thread` here is an index there. A pid or tid that was
 * never announced is added when first met. One thread at a time may use it. */
#pragma once
#include "process/address_space.h"
#include "profile/profile.h"

/* What the system says was mapped. Whatever is not known is zero. */
struct mapping_event {
    uint64_t time;
    uint64_t runtime_addr, size, file_offset;
    const char *path; /* "", "//anon" and the like for memory with no file. May end in " (deleted)". */
    struct bytes build_id;
    uint64_t device, inode, inode_generation;
    bool executable; /* Other mappings only remove what they overlap. */
};

/* The path without the " (deleted)" that the kernel may have added. */
struct bytes mapping_path_unmarked(const char *path);

struct process_state {
    struct address_space space;
    /* Never 0, unique in the table, and replaced whenever a mapped address changes its meaning: a key for caches. */
    uint32_t layout;
    id_vector threads;     /* Those that were ever seen in it. */
    uint32_t live_threads; /* How many of them have not ended. */
    uint64_t start_time;
    bool started_in_run;  /* Its fork or exec was seen. */
    bool in_exec;         /* It began with an exec, and no user code has been seen to run since. */
    struct jit_code *jit; /* Null until it maps anonymous code or a jitdump. */
};

struct process_table {
    struct profile *profile;
    VECTOR(struct process_state) states; /* By process. */
    struct address_space kernel;         /* Shared by all processes. */
    struct id_map processes, threads;    /* The latest life of each pid and tid. */
    VECTOR(bool) thread_ended;           /* By thread. */
    id_vector exited;                    /* The processes that ended last, whose mappings are kept a little longer. */
    uint32_t last_layout;
    uint32_t jit_module, unknown_module; /* NO_ID until needed. */
    bool is_live;                        /* The processes run here and now, so their generated code can be read. */

    /* Optional. Chooses the module for an executable mapping of a file or of the vDSO, for instance to open the file
     * while it is mapped. Without it, or if it returns NO_ID, the module is that of the path and build id. */
    uint32_t (*choose_module)(void *context, int32_t pid, const struct mapping_event *event);
    void *choose_module_context;

    /* Optional, and set by formats/perf/jit_files.h. Called when a process maps generated code or a jitdump,
     * before an address in generated code is looked up, and when the last thread of such a process ends. */
    void (*update_jit)(void *context, uint32_t process, uint64_t time);
    void *update_jit_context;
};

/* The table must be the only one to add processes and threads to the profile. */
void process_table_init(struct process_table *table, struct profile *profile);
void process_table_deinit(struct process_table *table);

/* The latest life of a pid or tid. One that has exited is still found, since samples can follow an exit. */
uint32_t process_table_process(struct process_table *table, int32_t pid);
uint32_t process_table_thread(struct process_table *table, int32_t pid, int32_t tid);

/* A new thread, which is returned. If `pid` is not `parent_pid`, it starts a process with a copy of the parent's
 * mappings. */
uint32_t process_table_fork(struct process_table *table, int32_t parent_pid, int32_t parent_tid, int32_t pid,
                            int32_t tid, uint64_t time);
/* Ends the pid's threads and starts a new process with no mappings. Returns its thread. */
uint32_t process_table_exec(struct process_table *table, int32_t pid, const char *name, uint64_t time);
void process_table_rename(struct process_table *table, int32_t pid, int32_t tid, const char *name);
void process_table_exit(struct process_table *table, int32_t pid, int32_t tid, uint64_t time);
/* Gives an end time to the threads that are still running. */
void process_table_finish(struct process_table *table, uint64_t time);

void process_table_map(struct process_table *table, uint32_t process, const struct mapping_event *event);
/* For a source that chooses modules itself. A `process` of NO_ID is the kernel. */
void process_table_map_module(struct process_table *table, uint32_t process, struct mapping mapping);
void process_table_unmap(struct process_table *table, uint32_t process, uint64_t runtime_addr, uint64_t size);
/* Makes the process's mappings those in the text of /proc/PID/maps. Cheap to repeat when little has changed. */
void process_table_read_maps(struct process_table *table, uint32_t process, struct bytes maps, uint64_t time);

/* The process's own mapping or else the kernel's; null when there is none. Valid until the next event. */
const struct mapping *process_table_find(const struct process_table *table, uint32_t process, uint64_t runtime_addr);
/* An address outside every mapping gets a location in the module "[unknown]". `time` matters for generated code. */
uint32_t process_table_locate(struct process_table *table, uint32_t process, uint64_t runtime_addr,
                              enum location_kind kind, uint64_t time);
