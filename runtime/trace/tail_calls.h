/* gcc calls its own return hook before a tail call too. Where the jump is sure to lead straight to another entry hook,
 * the caller's frame stays open, so that the callee is seen under it, and closes when the callee's does.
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

/* The target of the call or jump that ends here with a 32-bit displacement. */
static inline const uint8_t *branch_target(const uint8_t *end)
{
    int32_t displacement;
    __builtin_memcpy(&displacement, end - sizeof displacement, sizeof displacement);
    return end + displacement;
}

/* `site` is where the return hook goes back to. */
static inline bool is_traced_tail_call(uint64_t site)
{
    enum { CALL = 0xe8, JUMP = 0xe9, SHORT_JUMP = 0xeb, ADDRESS_SIZE_PREFIX = 0x67, BRANCH_SIZE = 5 };
    const uint8_t *code = (const uint8_t *)site;
    if (code[0] != JUMP && code[0] != SHORT_JUMP)
        return false;
    const uint8_t *callee = code[0] == JUMP ? branch_target(code + BRANCH_SIZE) : code + 2 + (int8_t)code[1];
    if (callee[0] == 0xf3 && callee[1] == 0x0f && callee[2] == 0x1e && callee[3] == 0xfa) /* endbr64 */
        callee += 4;
    callee += callee[0] == ADDRESS_SIZE_PREFIX; /* Which a linker leaves when it makes a call direct. */
    return callee[0] == CALL && branch_target(callee + BRANCH_SIZE) + GCC_HOOK_SPACING == branch_target(code);
}
