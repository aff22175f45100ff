/* Work that is done on first use, by whichever thread comes first, while any others wait. Zero-initialise it:
 *
 *     if (once_begin(&table->once)) {
 *         fill(table);
 *         once_end(&table->once);
 *     }
 */
#pragma once
#include "base/macros.h"

#include <stdatomic.h>

struct once {
    atomic_uchar state;
};

enum { ONCE_NEW, ONCE_RUNNING, ONCE_DONE };

bool once_claim_or_wait(struct once *once);
void once_end(struct once *once);

static inline bool once_is_done(struct once *once)
{
    return atomic_load_explicit(&once->state, memory_order_acquire) == ONCE_DONE;
}

static inline bool once_begin(struct once *once)
{
    return UNLIKELY(!once_is_done(once)) && once_claim_or_wait(once);
}
