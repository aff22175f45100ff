#include "call_cache.h"

enum { PAIR_SIZE = 2 * sizeof(struct cached_call), SMALLEST_SIZE = 1 << 10, LARGEST_SIZE = 1 << 26 };

static size_t cache_size(const struct trace_lane *lane)
{
    return lane->cache ? lane->cache_mask + PAIR_SIZE : 0;
}

/* The newer of a pair comes first. A hook that is abandoned here must not leave half an entry that can be found. */
static void put(struct trace_lane *lane, const struct cached_call *call)
{
    struct cached_call *pair = cache_pair(lane, call->site, call->parent, call->distance);
    for (int i = 1; i >= 0; i--) {
        struct cached_call moved = i ? pair[0] : *call;
        uint64_t site = moved.site;
        pair[i].site = moved.site = 0;
        KEEP_ORDER();
        pair[i] = moved;
        KEEP_ORDER();
        pair[i].site = site;
    }
}

static bool replace(struct trace_lane *lane, size_t size, bool keep_entries)
{
    struct cached_call *old = lane->cache, *new = shared_allocate(size);
    if (!new)
        return false;
    size_t old_size = cache_size(lane);
    lane->cache_mask = 0; /* Fits both tables. */
    KEEP_ORDER();
    lane->cache = new;
    KEEP_ORDER();
    lane->cache_mask = (uint32_t)size - PAIR_SIZE;
    for (size_t i = 0; keep_entries && i < old_size / sizeof *old; i++)
        if (old[i].site)
            put(lane, &old[i]);
    if (old)
        shared_free(old, old_size);
    return true;
}

bool cache_reset(struct trace_lane *lane)
{
    lane->cache_fills = 0;
    return replace(lane, SMALLEST_SIZE, false);
}

void cache_release(struct trace_lane *lane)
{
    shared_free(lane->cache, cache_size(lane));
}

void cache_add(struct trace_lane *lane, const struct trace_frame *call, uint32_t place, bool slow_only)
{
    int64_t distance = (int64_t)(lane->top->sp - call->sp);
    if (distance != (int32_t)distance || call->cfa - call->sp > UINT32_MAX)
        return;
    /* Entries that push each other out are filled again and again, so they too make the cache grow. */
    if (++lane->cache_fills > cache_size(lane) / PAIR_SIZE && cache_size(lane) < LARGEST_SIZE)
        replace(lane, 4 * cache_size(lane), true);
    put(lane, &(struct cached_call){call->site | (slow_only ? CACHE_SLOW_ONLY : 0), lane->top->context.node,
                                    (int32_t)distance, call->context, (uint32_t)(call->cfa - call->sp), place});
}
