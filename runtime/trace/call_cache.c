#include "call_cache.h"

/* Logarithms of the number of pairs. */
enum { FEWEST_BITS = 4, MOST_BITS = 20 };

static size_t entry_count(uint32_t shift)
{
    return (size_t)2 << (64 - shift);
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

static bool replace(struct trace_lane *lane, uint32_t shift, bool keep_entries)
{
    struct cached_call *old = lane->cache, *new = shared_allocate(entry_count(shift) * sizeof *new);
    if (!new)
        return false;
    size_t old_count = old ? entry_count(lane->cache_shift) : 0;
    lane->cache_shift = 64 - FEWEST_BITS; /* Fits both tables. */
    KEEP_ORDER();
    lane->cache = new;
    KEEP_ORDER();
    lane->cache_shift = shift;
    for (size_t i = 0; keep_entries && i < old_count; i++)
        if (old[i].site)
            put(lane, &old[i]);
    if (old)
        shared_free(old, old_count * sizeof *old);
    return true;
}

bool cache_reset(struct trace_lane *lane)
{
    lane->cache_fills = 0;
    return replace(lane, 64 - FEWEST_BITS, false);
}

void cache_release(struct trace_lane *lane)
{
    shared_free(lane->cache, entry_count(lane->cache_shift) * sizeof *lane->cache);
}

void cache_add(struct trace_lane *lane, const struct trace_frame *call, uint32_t place, bool slow_only)
{
    int64_t distance = (int64_t)(lane->top->sp - call->sp);
    if (distance != (int32_t)distance || call->cfa - call->sp > UINT32_MAX)
        return;
    /* Entries that push each other out are filled again and again, so they too make the cache grow. */
    if (++lane->cache_fills > entry_count(lane->cache_shift) / 2 && lane->cache_shift > 64 - MOST_BITS)
        replace(lane, lane->cache_shift - 2, true);
    put(lane, &(struct cached_call){call->site | (slow_only ? CACHE_SLOW_ONLY : 0), lane->top->context.node,
                                    (int32_t)distance, call->context, (uint32_t)(call->cfa - call->sp), place});
}
