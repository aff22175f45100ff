/* One metric of a profile as a tree of calling contexts, with inlined frames as nodes of their own. */
#pragma once
#include "analysis/frame_keys.h"

/* The two roots. They have no key, and neither is above the other. */
enum { TREE_WHOLE, TREE_TRUNCATED, TREE_ROOT_COUNT };

/* A parent's id is below its children's. A node may have no cost at all. */
struct call_node {
    uint32_t parent, key;
    int64_t self, total;
};

struct node_calls {
    uint64_t calls, calls_made;
    struct call_extremes extremes;
};

static inline void node_calls_add(struct node_calls *sum, const struct node_calls *part)
{
    if (part->calls)
        call_extremes_merge(&sum->extremes, sum->calls, &part->extremes);
    sum->calls += part->calls;
    sum->calls_made += part->calls_made;
}

struct call_tree {
    const struct profile *profile;
    struct frame_keys keys;
    uint16_t metric;
    VECTOR(struct call_node) nodes;
    uint32_t *node_of_stack;  /* For each stack of the profile. */
    bool *inlined;            /* For each node: every frame in it was inlined. */
    struct node_calls *calls; /* For each node; null unless the profile counts calls in context. */
    int64_t total;
    uint64_t samples;
    bool has_callers; /* False when the source recorded none, so that totals would only repeat self cost. */

    /* Filled by call_tree_order_children. */
    uint32_t *first_child, *next_sibling;
};

/* The profile must be named. From GROUP_FILE on, this expands its runs. */
void call_tree_init(struct call_tree *tree, struct profile *profile, uint16_t metric, enum grouping grouping);
void call_tree_deinit(struct call_tree *tree);
/* Links each node's children, leaving out those with neither cost nor calls: the costliest first with `by_cost`,
 * otherwise as they came. NO_ID ends a list. */
void call_tree_order_children(struct call_tree *tree, bool by_cost);

/* Walks the linked nodes below `root` without recursion, since a stack may be a million frames deep:
 *
 *     for (struct tree_walk walk = tree_walk_start(tree, root); tree_walk_next(&walk);)
 *         if (walk.entering) ...
 *
 * Each node is visited when entered and when left. */
struct tree_walk {
    const struct call_tree *tree;
    uint32_t root, node;
    uint32_t depth; /* 1 for the root's children. */
    bool entering;
    bool skip_children; /* Set it while entering a node. */
};

static inline struct tree_walk tree_walk_start(const struct call_tree *tree, uint32_t root)
{
    return (struct tree_walk){.tree = tree, .root = root, .node = root, .entering = true};
}

static inline bool tree_walk_next(struct tree_walk *walk)
{
    const struct call_tree *tree = walk->tree;
    uint32_t below = walk->skip_children ? NO_ID : tree->first_child[walk->node];
    walk->skip_children = false;
    if (walk->entering && below != NO_ID) {
        walk->node = below;
        walk->depth++;
    } else if (walk->entering) {
        walk->entering = false;
    } else if (tree->next_sibling[walk->node] != NO_ID) {
        walk->node = tree->next_sibling[walk->node];
        walk->entering = true;
    } else {
        walk->node = tree->nodes.items[walk->node].parent;
        walk->depth--;
    }
    return walk->node != walk->root;
}
