/* Visits chosen stacks of a profile and all that lead to them, depth first, without recursion or hashing:
 *
 *     stack_walk_add(&walk, cost->stack, cost->value);
 *     ...
 *     while (stack_walk_next(&walk))
 *         if (walk.entering) ...
 *
 * Each stack but a root is visited when entered and when left. A finished walk is empty and may be used again, at a
 * cost that follows the stacks visited and not the size of the profile. */
#pragma once
#include "profile/profile.h"

struct stack_walk {
    uint32_t stack, location;
    bool entering;
    int64_t total; /* When entering, this stack's own cost; when leaving, with that of all on top of it. */

    const struct stack *stacks;
    struct stack_link {
        int64_t total;
        uint32_t first_child;  /* 0 if there is none. */
        uint32_t next_sibling; /* NO_ID in the last, and 0 in a stack that is not in the walk. */
    } *links;
};

/* The profile's stacks must stay where they are until stack_walk_deinit. */
static inline void stack_walk_init(struct stack_walk *walk, const struct profile *profile)
{
    *walk = (struct stack_walk){.entering = true,
                                .stacks = profile->stacks.items,
                                .links = memory_zeroed(profile->stacks.count, sizeof *walk->links)};
}

static inline void stack_walk_deinit(struct stack_walk *walk)
{
    free(walk->links);
}

/* All roots count as root 0, so that there is one tree. */
static inline uint32_t stack_walk_parent(const struct stack_walk *walk, uint32_t stack)
{
    uint32_t parent = walk->stacks[stack].parent;
    return stack_is_root(parent) ? 0 : parent;
}

static inline void stack_walk_add(struct stack_walk *walk, uint32_t stack, int64_t cost)
{
    struct stack_link *links = walk->links;
    links[stack].total = cost_add(links[stack].total, cost);
    for (uint32_t parent; stack && !links[stack].next_sibling; stack = parent) {
        parent = stack_walk_parent(walk, stack);
        links[stack].next_sibling = links[parent].first_child ? links[parent].first_child : NO_ID;
        links[parent].first_child = stack;
    }
}

static inline bool stack_walk_next(struct stack_walk *walk)
{
    struct stack_link *links = walk->links, link = links[walk->stack];
    if (walk->entering) {
        walk->entering = link.first_child;
        walk->stack = link.first_child ? link.first_child : walk->stack;
    } else {
        uint32_t parent = stack_walk_parent(walk, walk->stack);
        links[parent].total = cost_add(links[parent].total, link.total);
        links[walk->stack] = (struct stack_link){};
        walk->entering = link.next_sibling != NO_ID;
        walk->stack = walk->entering ? link.next_sibling : parent;
    }
    if (walk->stack == 0) {
        links[0] = (struct stack_link){};
        walk->entering = true;
        return false;
    }
    walk->location = walk->stacks[walk->stack].location;
    walk->total = links[walk->stack].total;
    return true;
}
