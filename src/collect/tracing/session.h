/* What the files of the tracing collector share. One thread uses it. */
#pragma once
#include "base/pattern.h"
#include "collect/tracing/shared_memory.h"
#include "collect/tracing/tracer.h"

struct traced_module {
    uint32_t profile_module;
    struct binary *binary; /* Null if the file was not to be had. */
    struct binary_cfi *cfi;
    uint64_t functions; /* That were called. */
};

struct traced_process {
    uint32_t id;
    struct trace_process facts; /* As it began. */
    uint32_t profile_process;   /* NO_ID until it has something to show. */
    uint64_t replaced_at;       /* When the next program with its pid began, or 0. */
};

struct traced_thread {
    uint32_t id, process, profile_thread;
    int32_t tid;
    uint64_t seen_at, gone_at;             /* When it was last found running its program, and first found not to be. */
    uint64_t usage_ns, cpu_ns, waiting_ns; /* What the kernel said of it, and when; 0 if it never has. */
    uint64_t last_span_end;
    uint64_t calls;
    int64_t cost, overhead_ns;
};

struct filter_pattern {
    struct pattern pattern;
    bool skips, has_matched;
};

enum { NODE_SPACING = 32 }; /* No node is smaller. */

/* What the launcher has found out about a context. */
struct known_node {
    uint32_t stack; /* 0 until it is known; never a root. */
    uint32_t row;   /* Among its tree's, when that was last read. */
};

struct unknown_node {
    uint32_t id, place;
};

struct session {
    struct recording *recording;
    struct profile *profile;
    struct shared_memory memory;
    uint16_t metric;
    uint64_t pid_namespace;
    int32_t command_pid;
    VECTOR(struct filter_pattern) filters;
    VECTOR(struct traced_module) modules;
    VECTOR(struct traced_process) processes;
    VECTOR(struct traced_thread) threads;
    id_vector live_threads; /* Rows of `threads`. */
    id_vector lanes;
    /* From ids in the shared memory to rows here, or in the profile. */
    struct id_map module_rows, process_rows, thread_rows, locations;
    struct id_map newest_process_of_pid;
    struct known_node *nodes;         /* See session_node. */
    VECTOR(struct unknown_node) path; /* Scratch space. */
    VECTOR(struct span) spans;
    uint64_t touched_bytes; /* Of the shared memory, at the end. */
    uint64_t frames_left;   /* How many more open calls the memory could hold. */
    bool has_file, has_unflushed_spans;
    struct error *file_error; /* For trace_program to return. */
    bool is_damaged;          /* Something in the shared memory made no sense. */
};

/* Call session_deinit even if it fails. */
struct error *session_init(struct session *session, struct recording *recording, const struct trace_options *options);
void session_deinit(struct session *session);

/* Nodes are read in about the order in which they lie, so a sparse array is much faster than a hash table.
 * Null if the id is no good. */
static inline struct known_node *session_node(const struct session *session, uint32_t id)
{
    uint64_t offset = (uint64_t)id * CONTEXT_ID_UNIT;
    return offset < session->memory.size ? &session->nodes[offset / NODE_SPACING] : nullptr;
}

static inline uint64_t session_duration_ns(struct session *session, int64_t ticks)
{
    return tick_duration_ns(shared_memory_scale(&session->memory), ticks);
}

static inline uint64_t session_time_ns(struct session *session, uint64_t reading)
{
    return tick_time_ns(shared_memory_scale(&session->memory), reading);
}

/* code.c: modules, and the places in them. */

struct error *code_init_filters(struct session *session, const struct trace_options *options);
/* Opens the module's file, if that is not yet done. Null if the id is no good; valid until the next call. */
struct traced_module *code_module(struct session *session, uint32_t id);
void code_describe_place(struct session *session, uint32_t id, enum trace_fact fact);
uint32_t code_location(struct session *session, uint32_t place);
void code_add_segments(struct session *session, uint32_t id);
void code_finish(struct session *session);
void code_deinit(struct session *session);

/* lives.c: processes and threads, and what the kernel says of them. */

void lives_add_process(struct session *session, uint32_t id);
void lives_add_thread(struct session *session, uint32_t id);
/* These give null or NO_ID if the id is no good. */
struct traced_thread *lives_thread(struct session *session, uint32_t id);
uint32_t lives_profile_process(struct session *session, uint32_t id);
void lives_watch_thread(struct session *session, struct traced_thread *thread);
/* The live threads of one process, or with id 0 of all. */
void lives_watch_process(struct session *session, uint32_t id);
/* The best estimate of when a thread stopped running its open calls. */
uint64_t lives_end_time(struct session *session, const struct traced_thread *thread);
void lives_finish_thread(struct session *session, const struct traced_thread *thread);

/* messages.c */

/* Deals with all that the processes have published since the last call. */
void messages_read(struct session *session);
/* Spans wait in the session until there are many, or until they are written. `count` is not 0. */
void messages_add_spans(struct session *session, struct traced_thread *thread, const struct trace_span *spans,
                        size_t count);
void messages_add_chunk(struct session *session, uint32_t id);
void messages_write_spans(struct session *session);

/* contexts.c: from trees of contexts to the profile's rows. */

/* 0 if contexts_stack has yet to find it. */
static inline uint32_t contexts_known_stack(const struct session *session, uint32_t id)
{
    const struct known_node *known = session_node(session, id);
    return known ? known->stack : 0;
}

/* NO_ID if the node stands for no calls. */
uint32_t contexts_stack(struct session *session, uint32_t id);
/* Adds costs and call counts, and returns whether any contexts were merged. */
bool contexts_add_tree(struct session *session, struct traced_thread *thread, const struct context_tree *tree);
/* Adds the edges and totals that stand in for stacks once any have been merged. */
void contexts_add_totals(struct session *session, const struct traced_thread *thread, const struct context_tree *tree);

/* results.c */

/* Closes the calls that are still open, and completes the profile. */
void results_collect(struct session *session);
