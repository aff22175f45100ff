#include "stacks/context_tree.h"

#include <stdatomic.h>

enum { FIRST_INDEX_BITS = 4, FIRST_BLOCK_SIZE = 256, MAX_DEPTH = (1 << 29) - 1 };

struct node_key {
    uint32_t function;
    uint32_t parent;
    enum context_kind kind;
};

static struct context_node *node_at(const struct context_memory *memory, uint32_t id)
{
    return context_at(memory, id);
}

static uint32_t depth_of(const struct context_memory *memory, uint32_t id)
{
    return id < CONTEXT_ROOT_COUNT ? 0 : node_at(memory, id)->depth;
}

static uint32_t index_id(uint64_t index)
{
    return (uint32_t)(index >> 8);
}

static size_t index_slots(uint64_t index)
{
    return index ? (size_t)1 << (index & 0xff) : 0;
}

static size_t first_slot(uint64_t index, struct node_key key)
{
    return (key.function * 0x9e3779b97f4a7c15 + key.parent + key.kind) * 0xd6e8feb86659fd93 >> (64 - (index & 0xff));
}

/* Looks at no node, each of which would be a miss in the cache. */
static void add_to_index(const struct context_memory *memory, uint64_t index, uint32_t id)
{
    uint32_t *slots = context_at(memory, index_id(index));
    const struct context_node *node = node_at(memory, id);
    size_t slot = first_slot(index, (struct node_key){node->function, node->parent, node->kind});
    while (slots[slot])
        slot = (slot + 1) & (index_slots(index) - 1);
    slots[slot] = id;
}

static uint32_t find_node(const struct context_tree *tree, const struct context_memory *memory, struct node_key wanted)
{
    uint64_t index = tree->index;
    if (!index)
        return 0;
    const uint32_t *slots = context_at(memory, index_id(index));
    for (size_t slot = first_slot(index, wanted); slots[slot]; slot = (slot + 1) & (index_slots(index) - 1)) {
        const struct context_node *node = node_at(memory, slots[slot]);
        if (node->function == wanted.function && node->parent == wanted.parent && node->kind == wanted.kind)
            return slots[slot];
    }
    return 0;
}

static void replace_index(struct context_tree *tree, const struct context_memory *memory, uint64_t index)
{
    uint64_t old = tree->index;
    atomic_signal_fence(memory_order_seq_cst);
    tree->index = index;
    if (old)
        memory->release(index_id(old), index_slots(old) * sizeof(uint32_t));
}

static bool grow_index(struct context_tree *tree, const struct context_memory *memory)
{
    unsigned bits = FIRST_INDEX_BITS;
    while (((size_t)1 << bits) < (size_t)tree->node_count * 4)
        bits++;
    uint32_t slots = memory->allocate(sizeof(uint32_t) << bits);
    if (!slots)
        return false;
    uint64_t index = (uint64_t)slots << 8 | bits;
    for (uint32_t block_id = tree->first_block; block_id;) {
        const struct context_block *block = context_at(memory, block_id);
        for (uint32_t i = 0; i < block->count; i++)
            add_to_index(memory, index, context_block_node(block_id, i, memory->node_size));
        block_id = block->next;
    }
    replace_index(tree, memory, index);
    return true;
}

/* A block with room for a node, or 0. Blocks start small, since most threads have few contexts. */
static uint32_t open_block(struct context_tree *tree, const struct context_memory *memory)
{
    struct context_block *last = tree->last_block ? context_at(memory, tree->last_block) : nullptr;
    if (last && last->count < last->capacity)
        return tree->last_block;
    uint32_t size = last ? MIN(last->size * 2, CONTEXT_LARGEST_BLOCK) : FIRST_BLOCK_SIZE;
    uint32_t id = memory->allocate(size);
    if (!id)
        return 0;
    struct context_block *block = context_at(memory, id);
    block->size = size;
    block->capacity = (size - (uint32_t)sizeof *block) / memory->node_size;
    atomic_signal_fence(memory_order_seq_cst);
    *(last ? &last->next : &tree->first_block) = id;
    atomic_signal_fence(memory_order_seq_cst);
    return tree->last_block = id;
}

static uint32_t add_node(struct context_tree *tree, const struct context_memory *memory, struct node_key key)
{
    if ((size_t)tree->node_count * 2 >= index_slots(tree->index) && !grow_index(tree, memory))
        return 0;
    uint32_t block_id = open_block(tree, memory);
    if (!block_id)
        return 0;
    struct context_block *block = context_at(memory, block_id);
    uint32_t id = context_block_node(block_id, block->count, memory->node_size);
    struct context_node *node = node_at(memory, id);
    node->function = key.function;
    node->parent = key.parent;
    node->kind = key.kind;
    node->depth = MIN(depth_of(memory, key.parent) + 1, MAX_DEPTH);
    tree->node_count++;
    atomic_signal_fence(memory_order_seq_cst);
    block->count++;
    atomic_signal_fence(memory_order_seq_cst);
    add_to_index(memory, tree->index, id);
    return id;
}

static uint32_t intern_node(struct context_tree *tree, const struct context_memory *memory, struct node_key key)
{
    uint32_t id = find_node(tree, memory, key);
    return id ? id : add_node(tree, memory, key);
}

/* 0 once the budget is spent. Outermost calls are always whole: there are no more of them than functions. */
static uint32_t whole_context(struct context_tree *tree, const struct context_memory *memory, uint32_t parent,
                              uint32_t function)
{
    struct node_key wanted = {function, parent, CONTEXT_WHOLE};
    uint32_t id = find_node(tree, memory, wanted);
    if (id)
        return id;
    bool allowed = parent < CONTEXT_ROOT_COUNT || (__atomic_load_n(memory->budget, __ATOMIC_RELAXED) > 0 &&
                                                   __atomic_fetch_sub(memory->budget, 1, __ATOMIC_RELAXED) > 0);
    return allowed ? add_node(tree, memory, wanted) : 0;
}

/* Merging. */

static uint32_t tally_of(struct context_tree *tree, const struct context_memory *memory, uint32_t function)
{
    return intern_node(tree, memory, (struct node_key){function, 0, CONTEXT_TALLY});
}

static struct context_node *edge_of(const struct context_memory *memory, uint32_t merged)
{
    struct context_node *node = node_at(memory, merged);
    return node->kind == CONTEXT_EDGE ? node : node_at(memory, node->parent);
}

/* The edge along which `parent` calls `function`. Outermost calls hang from the tally of no function. */
static uint32_t intern_edge(struct context_tree *tree, const struct context_memory *memory, uint32_t parent,
                            uint32_t function)
{
    uint32_t caller =
        context_is_merged(memory, parent)
            ? edge_of(memory, parent)->link
            : tally_of(tree, memory, parent < CONTEXT_ROOT_COUNT ? NO_ID : node_at(memory, parent)->function);
    uint32_t id = caller ? intern_node(tree, memory, (struct node_key){function, caller, CONTEXT_EDGE}) : 0;
    if (id && !node_at(memory, id)->link)
        node_at(memory, id)->link = tally_of(tree, memory, function);
    return id && node_at(memory, id)->link ? id : 0;
}

static void count_edge(const struct context_memory *memory, struct context_node *edge, int32_t change)
{
    edge->active += (uint32_t)change;
    node_at(memory, edge->link)->active += (uint32_t)change;
}

/* Makes the `active` counts those of the frames of a whole context. It walks only the part of the path that differs
 * from the last one, which is no longer than the calls and returns made since. */
static void move_anchor(struct context_tree *tree, const struct context_memory *memory, uint32_t anchor)
{
    uint32_t old = tree->anchor, new = anchor;
    while (old != new && (old >= CONTEXT_ROOT_COUNT || new >= CONTEXT_ROOT_COUNT)) {
        bool leaving = depth_of(memory, old) > depth_of(memory, new);
        uint32_t *side = leaving ? &old : &new;
        struct context_node *node = node_at(memory, *side);
        if (!leaving && !node->link)
            node->link = intern_edge(tree, memory, node->parent, node->function);
        if (node->link)
            count_edge(memory, node_at(memory, node->link), leaving ? -1 : 1);
        *side = node->parent;
    }
    tree->anchor = anchor;
}

uint32_t context_tree_enter(struct context_tree *tree, const struct context_memory *memory, uint32_t parent,
                            uint32_t function)
{
    if (!context_is_merged(memory, parent)) {
        uint32_t whole = whole_context(tree, memory, parent, function);
        if (whole || parent < CONTEXT_ROOT_COUNT)
            return whole;
        move_anchor(tree, memory, parent);
    }
    uint32_t id = intern_edge(tree, memory, parent, function);
    if (!id)
        return 0;
    struct context_node *edge = node_at(memory, id);
    if (node_at(memory, edge->link)->active)
        id = intern_node(tree, memory,
                         (struct node_key){function, id, edge->active ? CONTEXT_IN_EDGE : CONTEXT_IN_FUNCTION});
    if (id)
        count_edge(memory, edge, 1);
    return id;
}

void context_tree_leave(const struct context_memory *memory, uint32_t merged)
{
    count_edge(memory, edge_of(memory, merged), -1);
}

void context_tree_resume(struct context_tree *tree, const struct context_memory *memory, uint32_t parent,
                         uint32_t merged)
{
    if (!context_is_merged(memory, parent))
        move_anchor(tree, memory, parent);
    count_edge(memory, edge_of(memory, merged), 1);
}

uint32_t context_tree_copy(struct context_tree *tree, const struct context_memory *memory, uint32_t foreign,
                           uint32_t fallback)
{
    if (context_is_merged(memory, foreign))
        return whole_context(tree, memory, fallback, node_at(memory, foreign)->function) ?: fallback;

    /* Climbs to the nearest node that has a copy. `active` chains the way back down, as there is no stack to use. */
    uint32_t copy = foreign, pending = 0;
    while (copy >= CONTEXT_ROOT_COUNT) {
        uint32_t memo_id = intern_node(tree, memory, (struct node_key){copy, 0, CONTEXT_COPY});
        if (!memo_id)
            return fallback;
        struct context_node *memo = node_at(memory, memo_id);
        if (memo->link) {
            copy = memo->link;
            break;
        }
        memo->active = pending;
        pending = memo_id;
        copy = node_at(memory, copy)->parent;
    }
    for (; pending; pending = node_at(memory, pending)->active) {
        struct context_node *memo = node_at(memory, pending);
        uint32_t function = node_at(memory, memo->function)->function;
        copy = memo->link = whole_context(tree, memory, copy, function);
        if (!copy)
            return whole_context(tree, memory, fallback, node_at(memory, foreign)->function) ?: fallback;
    }
    return copy;
}

void context_tree_freeze(struct context_tree *tree, const struct context_memory *memory)
{
    replace_index(tree, memory, 0);
}
