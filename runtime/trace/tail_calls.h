/* gcc calls its own return hook before a tail call too. Where the jump is sure to lead straight to another entry hook,
 * the caller's frame stays open, so that the callee is seen under it, and closes when the callee's does.
 * The first jump to another module is taken to be such a one, until the next event shows otherwise.
 * Such a frame is marked by its stack pointer, which keeps its callee apart from an ordinary one in the cache. */
#pragma once
#include "assembly.h"
#include "runtime.h"

static inline bool frame_made_tail_call(const struct trace_frame *frame, uint64_t callee_sp)
{
    return frame->sp == callee_sp + TAIL_CALL_MARK;
}

/* One frame that is not traced does for any number, which also keeps a loop of them from growing. */
static inline void lane_await_tail_call(struct trace_lane *lane, bool is_paused)
{
    struct trace_frame *frame = lane->top;
    if (frame_made_tail_call(frame - 1, frame->sp) &&
        (frame[-1].context.flags & frame->context.flags & FRAME_UNTRACED) &&
        frame[-1].context.node == frame->context.node) {
        lane->top--;
        return;
    }
    frame->sp += TAIL_CALL_MARK;
    if (!is_paused && !(frame->context.flags & FRAME_UNTRACED))
        lane->deducted += lane->hook_costs[HOOK_FENTRY].whole;
}

enum tail_call {
    TAIL_CALL_NONE,
    TAIL_CALL_TRACED,
    TAIL_CALL_UNBOUND, /* The loader has yet to find the callee, and will put its address in `slot`. */
};

#pragma GCC visibility push(hidden)
/* `site` is where the return hook goes back to, and `sp` the stack pointer there. */
enum tail_call tail_call_find(uint64_t site, uint64_t sp, uint64_t *slot);
/* Of one that was unbound. */
bool tail_call_was_traced(uint64_t slot);
#pragma GCC visibility pop
