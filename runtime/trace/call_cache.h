/* Remembers what the slow path made of a call. A call from the same context to the same hook, at the same distance
 * down the stack, is the same call again: after an unwinding or a switch of stacks the distance would differ. */
#pragma once
#include "runtime.h"

struct cached_call {
    uint64_t site; /* With CACHE_SLOW_ONLY if `context` cannot be reused. */
    uint32_t parent;
    int32_t distance; /* From the stack pointer of the top frame. */
    struct trace_context context;
    uint32_t cfa_offset, place;
};

enum { PARENT_SHIFT = 6 };
constexpr uint64_t CACHE_SLOW_ONLY = (uint64_t)1 << 63;

/* The two entries, on one cache line, in which a call may be. Functions that lie side by side and have one caller
 * get neighbouring lines, which suits the CPU's caches and makes collisions rarer than chance would. */
ALWAYS_INLINE struct cached_call *cache_pair(const struct trace_lane *lane, uint64_t site, uint32_t parent,
                                             int64_t distance)
{
    uint32_t hash = 2 * ((uint32_t)site + (uint32_t)distance) + (parent << PARENT_SHIFT);
    return (struct cached_call *)((char *)lane->cache + (hash & lane->cache_mask));
}

ALWAYS_INLINE const struct cached_call *cache_find(const struct trace_lane *lane, const struct trace_frame *top,
                                                   uint64_t site, uint64_t sp)
{
    uint32_t parent = top->context.node;
    int64_t distance = (int64_t)(top->sp - sp);
    const struct cached_call *entry = cache_pair(lane, site, parent, distance);
    if (LIKELY(entry->site == site) && LIKELY(entry->parent == parent) && LIKELY(entry->distance == distance))
        return entry;
    entry++;
    return entry->site == site && entry->parent == parent && entry->distance == distance ? entry : nullptr;
}

#pragma GCC visibility push(hidden)
/* Starts again with a small, empty cache. False when memory has run out, and then nothing has changed. */
bool cache_reset(struct trace_lane *lane);
void cache_release(struct trace_lane *lane);
/* Remembers `call`, made from the top frame. */
void cache_add(struct trace_lane *lane, const struct trace_frame *call, uint32_t place, bool slow_only);
#pragma GCC visibility pop
