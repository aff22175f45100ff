/* A calling-context tree that stays within a budget. Past the budget, new contexts merge into one node for each
 * caller and callee, from which every function's and every edge's total still follows exactly.
 *
 * It neither allocates nor does I/O, and its nodes refer to each other by id, so it can grow inside a measured
 * process and be read from another. Its writes are ordered so that it is whole wherever the writer is stopped.
 * One thread at a time may use a tree. Many trees may share one memory, and no two nodes there have the same id. */
#pragma once
#include "base/macros.h"

/* Ids below this are roots, which are not nodes: the values of enum stack_end. */
constexpr int CONTEXT_ROOT_COUNT = 16;
/* An id is an offset into the memory, in these units. */
constexpr int CONTEXT_ID_UNIT = 8;
constexpr int CONTEXT_LARGEST_BLOCK = 1 << 16;

enum context_kind {
    CONTEXT_WHOLE,       /* Its parent is its caller's context. */
    CONTEXT_EDGE,        /* Merged calls to a function that was not yet on the stack. Its parent is a tally. */
    CONTEXT_IN_FUNCTION, /* Merged calls to a function that was. Its parent is the edge. */
    CONTEXT_IN_EDGE,     /* Merged calls along an edge that was. Its parent is the edge. */
    CONTEXT_TALLY,       /* Stands for a function among the merged contexts. Its parent is a root. */
    CONTEXT_COPY,        /* Remembers the copy of another tree's node. */
};

/* The tree's user counts `calls` and `total`, and may keep more after them. All start as zero. */
struct context_node {
    uint32_t function; /* Any number but NO_ID. */
    uint32_t parent;
    uint32_t kind : 3, depth : 29;
    uint32_t link;   /* Of a whole context, its edge, once needed; of an edge, its callee's tally. */
    uint32_t active; /* How often an edge, or a tally's function, is on the stack. */
    uint64_t calls;
    int64_t total; /* The inclusive cost of merged calls: these, or those made from this whole context. */
};

/* Nodes follow this header. */
struct context_block {
    uint32_t next; /* A newer block, or 0. */
    uint32_t count, capacity;
    uint32_t size; /* In bytes. */
};

struct context_memory {
    char *base;
    /* Gives zeroed memory, aligned to 8 bytes, or 0 if there is none. */
    uint32_t (*allocate)(size_t size);
    void (*release)(uint32_t id, size_t size);
    int64_t *budget; /* Whole contexts that may still be made, by all trees together. */
    uint32_t node_size;
};

/* Zero-initialise it. */
struct context_tree {
    uint64_t index; /* The hash table: its id above the logarithm of its size, so that one store replaces it. */
    uint32_t first_block, last_block;
    uint32_t node_count;
    uint32_t anchor; /* The whole context whose frames the `active` counts include. */
};

static inline void *context_at(const struct context_memory *memory, uint32_t id)
{
    return memory->base + (size_t)id * CONTEXT_ID_UNIT;
}

static inline uint32_t context_block_node(uint32_t block, uint32_t position, uint32_t node_size)
{
    return block + ((uint32_t)sizeof(struct context_block) + position * node_size) / CONTEXT_ID_UNIT;
}

static inline bool context_is_merged(const struct context_memory *memory, uint32_t id)
{
    return id >= CONTEXT_ROOT_COUNT && ((const struct context_node *)context_at(memory, id))->kind != CONTEXT_WHOLE;
}

/* The node to charge for a call from `parent`, or 0 if memory has run out. A whole context is the answer for ever,
 * and may be cached. A merged one is the answer for this call alone, and needs context_tree_leave. */
uint32_t context_tree_enter(struct context_tree *tree, const struct context_memory *memory, uint32_t parent,
                            uint32_t function);
/* Call when a merged call ends, and for each merged frame of a stack that is put aside. */
void context_tree_leave(const struct context_memory *memory, uint32_t merged);
/* Call for each merged frame of a stack that runs again, outermost first. */
void context_tree_resume(struct context_tree *tree, const struct context_memory *memory, uint32_t parent,
                         uint32_t merged);
/* The same context as another tree's node, in this tree. Where that cannot be had, its function alone on the
 * root `fallback`. */
uint32_t context_tree_copy(struct context_tree *tree, const struct context_memory *memory, uint32_t foreign,
                           uint32_t fallback);
/* Gives back what only growing needs. It is made again if the tree grows after all. */
void context_tree_freeze(struct context_tree *tree, const struct context_memory *memory);
