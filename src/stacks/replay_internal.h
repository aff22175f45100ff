/* What the replay*.c files share. */
#pragma once
#include "stacks/replay.h"

#include <pthread.h>
#include <stdatomic.h>

/* With its cold parts. All of a module's code that no symbol or unwind range covers is one function. */
struct replay_function {
    uint32_t id, module;
    uint64_t address, offset; /* Of its entry, if it `has_entry`. */
    enum replay_role role;
    bool has_entry, has_name, in_kernel, in_dynamic_linker, selected;
    id_vector blocks; /* Their ids, by slot. Under the lock. */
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
    struct id_map inferred_blocks;  /* In stripped code, from an address to the first block of its function. */
    struct id_map inferred_entries; /* The profile's. */
    uint32_t site_count;
    id_vector instructions; /* The locations of the first `located_blocks` blocks' instructions, in order. */
    size_t located_blocks, blocks_at_last_look;
};

/* How often one thing is on the stack, so that recursion counts once in its total. */
struct activity {
    uint32_t depth;
    uint32_t merged_context; /* A function's context past the budget, or NO_ID. */
    uint32_t family;         /* The activity of all that views show as this function, or NO_ID until it is needed. */
    uint64_t total;
};

/* One way into one function or method, in any context. */
struct edge {
    uint32_t callee_activity;
    uint32_t callee_family, pair_activity; /* Set once totals are kept. */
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
    uint32_t calls_cell;
    uint64_t advanced; /* By replay_advance. */
    uint32_t parent, edge;
    uint32_t callers, function_stack; /* Stacks in the profile, or NO_ID until they are needed. */
    bool recursive, has_several_sites;
};

/* Remembers where one call from one context led. A zeroed one matches nothing. */
struct recent_call {
    uint64_t edge_key;
    uint32_t parent_plus_one, context, edge;
    uint32_t calls_cell;
};

/* One thread's calling contexts, with a counter for each block in each. */
struct context_table {
    VECTOR(struct context) contexts;
    VECTOR(struct edge) edges;
    VECTOR(struct activity) activities;
    id_vector cells;
    struct id_map children, edge_ids, recursive_edges, activity_ids, families;
    struct id_map carries;            /* How often a cell has wrapped. */
    struct recent_call *recent_calls; /* Saves two searches. It grows with the contexts, up to a point. */
    uint32_t recent_call_mask;
    /* While no context has merged, the contexts imply what edges and activities count, which then stay zero. */
    bool keeps_totals;
};

/* One stack of a thread. */
struct fiber {
    VECTOR(struct replay_frame) frames;
    const struct replay_block *last; /* Null before the first block. */
    uint32_t last_sp;
    uint32_t base_sp; /* Of its root, once it has been suspended. */
    enum stack_end root;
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
    /* One that is resumed leaves its place here, with no frames, so that a switch moves no others. */
    VECTOR(struct fiber) suspended;
    id_vector suspended_order; /* By rising `base_sp`. */
    struct replay *replay;
    uint32_t profile_thread;
};

/* Past this many tail calls in a row, as in a state machine, only the last two stay on the stack. */
enum { MAX_TAIL_CALLS = 64 };

/* replay.c */

/* Counts one run of a block in the top frame. */
void replay_count_block(struct replay_thread *thread, const struct replay_block *block);

/* replay_code.c */

/* Equal for blocks whose functions the views show as one: clones, and a constructor's variants. */
uint64_t replay_function_class(struct replay *replay, const struct replay_block *block);
/* Equal for call sites that lie in the same inlined functions. */
uint64_t replay_site_class(struct replay *replay, const struct replay_block *site);
/* These need the lock. */
uint32_t replay_entry_location(struct replay *replay, const struct replay_block *entry);
uint32_t replay_site_location(struct replay *replay, const struct replay_block *site);
/* Stands for all the call sites of its class. */
uint32_t replay_lineless_location(struct replay *replay, const struct replay_block *site);

/* replay_contexts.c */

/* Finds or makes the frame's edge and context. */
const struct recent_call *context_find(struct replay_thread *thread, const struct replay_frame *frame, uint32_t parent);
/* The index in `cells` of the slot's counter, which is made if need be. */
uint32_t context_counter(struct replay_thread *thread, uint32_t context, uint32_t slot);
void context_carry(struct context_table *table, uint32_t cell);
/* Works out the edges and activities so far. From then on, frames keep them up to date. */
void context_keep_totals(struct replay_thread *thread);
void context_table_init(struct context_table *table);
void context_table_deinit(struct context_table *table);

/* replay_stripped.c. These need the lock, and take a block that is being added. */

/* Its `callee_key`. */
uint32_t replay_infer_function(struct replay *replay, const struct replay_block *block, bool is_conditional);
void replay_infer_callee(struct replay *replay, const struct replay_block *call);

/* It does, or nothing known leads to it in stripped code. */
static inline bool may_start_function(const struct replay_block *block)
{
    return block->starts_function || block->callee_key == ~block->id;
}

/* replay_never_ran.c */

/* Every instruction that ran must have a named location. */
void replay_list_never_ran(struct profile *profile);

/* replay_frames.c */

/* Gives every frame a context, if the top one is being counted. `is_call` is about the top one. */
void frames_settle(struct replay_thread *thread, bool is_call);
void frames_detach(struct replay_thread *thread, size_t depth);
/* Pushes a frame without settling. */
void frames_append(struct replay_thread *thread, struct replay_frame frame);
/* Drops the frames from `depth` up. */
void frames_truncate(struct replay_thread *thread, size_t depth);
/* Puts `replacement`, which may be null, in the place of the native frames from `depth` up. Methods stay open. */
void frames_replace(struct replay_thread *thread, size_t depth, const struct replay_frame *replacement);

/* replay_fibers.c */

/* Goes on in a live frame of the block's function, on this stack or another. False if there is none. */
bool fibers_land(struct replay_thread *thread, const struct replay_block *block, uint32_t sp);
/* Starts a stack with this block, setting the current one aside. */
void fibers_begin(struct replay_thread *thread, const struct replay_block *block, uint32_t sp);
void fibers_deinit(struct replay_thread *thread);

static inline uint64_t module_base(uint32_t module)
{
    return ((uint64_t)module + 1) << 48;
}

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
    return id_pair(from, frame->entry->callee_key);
}

static inline bool recent_call_is(const struct recent_call *call, uint32_t parent, uint64_t key)
{
    return call->edge_key == key && call->parent_plus_one == parent + 1;
}

static inline struct recent_call *recent_call_slot(const struct context_table *table, uint32_t parent, uint64_t key)
{
    uint32_t hash = (uint32_t)(key * 0x9e3779b97f4a7c15 >> 40) + parent * 5;
    return &table->recent_calls[hash & table->recent_call_mask];
}

static inline void count_cell(struct context_table *table, uint32_t *cells, uint32_t cell)
{
    if (UNLIKELY(++cells[cell] == 0))
        context_carry(table, cell);
}

static inline uint64_t context_cell_value(const struct context_table *table, uint32_t cell)
{
    uint32_t carries = id_map_find(&table->carries, cell);
    return id_pair(carries == NO_ID ? 0 : carries, table->cells.items[cell]);
}

static inline void context_enter_edge(struct context_table *table, uint32_t edge)
{
    table->activities.items[table->edges.items[edge].callee_family].depth++;
    table->activities.items[table->edges.items[edge].pair_activity].depth++;
}

static inline void context_leave_edge(struct context_table *table, uint32_t edge_id, uint64_t elapsed)
{
    struct edge *edge = &table->edges.items[edge_id];
    struct activity *callee = &table->activities.items[edge->callee_activity];
    callee->total += --table->activities.items[edge->callee_family].depth ? 0 : elapsed;
    edge->total += --table->activities.items[edge->pair_activity].depth ? 0 : elapsed;
}

static inline bool is_stub(const struct replay_block *block)
{
    return block->function->role == ROLE_STUB;
}

static inline void fill_callee(struct replay_frame *frame, const struct replay_block *site, uint32_t site_sp,
                               const struct replay_block *entry, uint32_t entry_sp)
{
    frame->return_address = site->end;
    frame->site = site;
    frame->entry = entry;
    frame->entry_sp = entry_sp;
    frame->site_sp = site_sp;
    frame->kind = FRAME_CALL;
    frame->tail_calls = 0;
    frame->selected = true;
    frame->resolves_stub = false;
}
