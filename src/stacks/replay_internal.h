/* What the replay*.c files share. */
#pragma once
#include "stacks/replay.h"

#include <pthread.h>
#include <stdatomic.h>

/* With its cold parts. All of a module's code that no symbol or unwind range covers is one function. */
struct replay_function {
    uint32_t id, module;
    uint64_t address, offset; /* Of its entry, if it `has_entry`. */
    uint8_t role;             /* enum replay_role */
    bool has_entry, has_name, in_kernel, selected;
    VECTOR(const struct replay_block *) blocks; /* By slot. Under the lock. */
};

struct replay {
    struct profile *profile;
    struct replay_options options;
    atomic_uint_fast64_t contexts_used;

    pthread_mutex_t lock; /* Guards the profile and all that follows. */
    struct arena arena;
    VECTOR(struct replay_block *) blocks;
    VECTOR(struct replay_function *) functions;
    VECTOR(struct replay_thread *) threads;
    struct hash_index block_index;
    struct id_map functions_by_address, functions_by_name, sites, lineless_sites;
    uint32_t site_count;
};

/* How often one thing is on the stack, so that recursion counts once in its total. */
struct activity {
    uint32_t depth;
    uint32_t merged_context; /* A function's context past the budget, or NO_ID. */
    uint64_t total;
};

/* One way into one function or method, in any context. */
struct edge {
    uint32_t callee_activity, pair_activity;
    uint64_t calls, total;
    const struct replay_block *site, *entry;
    uint32_t method;
    uint32_t recursive_edge; /* The edge that stands for it in a recursion, or NO_ID until that is needed. */
};

/* Counters come in pages of this many slots, since a context runs few of a large function's blocks. */
enum { PAGE_SLOTS = 8 };

/* Contexts below STACK_ROOT_COUNT are the roots. A parent's id is below its children's. */
struct context {
    uint32_t directory, page_count; /* In `cells`: where each page of counters is, or 0. */
    uint64_t calls;
    uint32_t parent, edge;
    uint32_t callers, function_stack; /* Stacks in the profile, or NO_ID until they are needed. */
    bool recursive, has_several_sites;
};

/* One thread's calling contexts, with a counter for each block in each. */
struct context_table {
    VECTOR(struct context) contexts;
    VECTOR(struct edge) edges;
    VECTOR(struct activity) activities;
    id_vector cells;
    struct id_map children, edge_ids, recursive_edges, activity_ids;
    struct id_map carries; /* How often a cell has wrapped. */
    bool has_merged;
};

/* One stack of a thread. */
struct fiber {
    VECTOR(struct replay_frame) frames;
    const struct replay_block *last; /* NULL before the first block. */
    uint32_t last_sp;
    uint8_t root; /* enum stack_end */
    bool interrupted;
};

struct replay_thread {
    struct fiber fiber;
    /* Frames get their contexts only when something is counted on them, and this many have. */
    size_t attached;
    uint64_t clock;
    bool counting, paused;
    struct context_table table;
    struct replay_listener listener;
    size_t deepest;
    VECTOR(struct fiber) suspended; /* By rising stack pointer of their roots. */
    struct replay *replay;
    uint32_t profile_thread;
};

/* replay_code.c */

/* Equal for call sites that lie in the same inlined functions. */
uint64_t replay_site_class(struct replay *replay, const struct replay_block *site);
/* These need the lock. */
uint32_t replay_entry_location(struct replay *replay, const struct replay_block *entry);
uint32_t replay_site_location(struct replay *replay, const struct replay_block *site);
/* Stands for all the call sites of its class. */
uint32_t replay_lineless_location(struct replay *replay, const struct replay_block *site);

/* replay_contexts.c */

uint32_t context_add_edge(struct context_table *table, uint64_t key, const struct replay_frame *frame);
uint32_t context_add_child(struct replay_thread *thread, uint32_t parent, uint32_t edge);
/* The index in `cells` of the slot's counter, which is made if need be. */
uint32_t context_counter(struct replay_thread *thread, uint32_t context, uint32_t slot);
void context_carry(struct context_table *table, uint32_t cell);
void context_table_init(struct context_table *table);
void context_table_deinit(struct context_table *table);

/* replay_frames.c */

/* Gives every frame a context, if the top one is being counted. `is_call` is about the top one. */
void frames_settle(struct replay_thread *thread, bool is_call);
void frames_detach(struct replay_thread *thread, size_t depth);
/* Pushes a frame without settling. */
void frames_append(struct replay_thread *thread, struct replay_frame frame);
/* Drops the frames from `depth` up. */
void frames_truncate(struct replay_thread *thread, size_t depth);
/* Puts `replacement`, which may be NULL, in the place of the native frames from `depth` up. Methods stay open. */
void frames_replace(struct replay_thread *thread, size_t depth, const struct replay_frame *replacement);

/* replay_fibers.c */

/* Goes on in a live frame of the block's function, on this stack or another. False if there is none. */
bool fibers_land(struct replay_thread *thread, const struct replay_block *block, uint32_t sp);
/* Starts a stack with this block, setting the current one aside. */
void fibers_begin(struct replay_thread *thread, const struct replay_block *block, uint32_t sp);
void fibers_deinit(struct replay_thread *thread);

static inline struct replay_frame *top_frame(const struct fiber *fiber)
{
    return vector_last(&fiber->frames);
}

/* The index of the frame that a return from frame `index` would end. */
static inline size_t owner_frame(const struct fiber *fiber, size_t index)
{
    while (fiber->frames.items[index].kind == FRAME_TAIL || fiber->frames.items[index].kind == FRAME_METHOD)
        index--;
    return index;
}

/* Whether a return from the frame can leave this stack pointer: x86 pops the address, and sometimes arguments. */
static inline bool returns_with_sp(const struct replay_frame *frame, uint32_t sp)
{
    return sp - frame->entry_sp <= 64;
}

static inline uint32_t sp_distance(uint32_t a, uint32_t b)
{
    return MIN(a - b, b - a);
}

static inline uint64_t edge_key(const struct replay_frame *frame)
{
    uint32_t from = frame->site ? frame->site->site : frame->kind == FRAME_METHOD ? ~frame->method - 1 : NO_ID;
    return id_pair(from, frame->entry->enter_key);
}

/* Gives the first frame that has no context its own. */
static inline void frame_attach(struct replay_thread *thread, struct replay_frame *frame, uint32_t parent, bool is_call)
{
    struct context_table *table = &thread->table;
    uint64_t key = edge_key(frame);
    uint32_t edge_id = id_map_find(&table->edge_ids, key);
    if (UNLIKELY(edge_id == NO_ID))
        edge_id = context_add_edge(table, key, frame);
    uint32_t context = id_map_find(&table->children, id_pair(parent, edge_id));
    if (UNLIKELY(context == NO_ID))
        context = context_add_child(thread, parent, edge_id);
    struct edge *edge = &table->edges.items[edge_id];
    edge->calls += is_call;
    table->contexts.items[context].calls += is_call;
    table->activities.items[edge->callee_activity].depth++;
    table->activities.items[edge->pair_activity].depth++;
    frame->context = context;
    frame->edge = edge_id;
    frame->entry_clock = thread->clock;
    if (UNLIKELY(++thread->attached > thread->deepest) && frame->entry->function->role != ROLE_STUB)
        thread->deepest = thread->attached;
    if (UNLIKELY(thread->listener.push))
        thread->listener.push(thread->listener.context, frame, thread->attached - 1, is_call);
}

/* The reverse, for the last frame that has one. */
static inline void frame_detach(struct replay_thread *thread, const struct replay_frame *frame)
{
    if (UNLIKELY(thread->listener.pop))
        thread->listener.pop(thread->listener.context, frame, thread->attached - 1);
    struct context_table *table = &thread->table;
    struct edge *edge = &table->edges.items[frame->edge];
    struct activity *callee = &table->activities.items[edge->callee_activity];
    uint64_t elapsed = thread->clock - frame->entry_clock;
    callee->total += --callee->depth ? 0 : elapsed;
    edge->total += --table->activities.items[edge->pair_activity].depth ? 0 : elapsed;
    thread->attached--;
}
