/* Control that arrives from afar: longjmp, exceptions, and switches between the stacks of one thread. */
#include "stacks/replay_internal.h"

enum {
    /* How far one block is taken to move the stack pointer, at most. */
    BLOCK_SP_REACH = 4096,
    /* A call that moves it by less than this is too small to have been a signal, which saves every register. */
    SIGNAL_FRAME_SIZE = 512,
    /* On i386, a landing may find more on the stack than the last call did: the arguments of setjmp. */
    PUSHED_ARGUMENTS = 128,
    SMALLEST_TASK_STACK = 256,
    /* Frames farther apart than this are on different stacks. */
    FRAME_SIZE_LIMIT = 1 << 20,
};

static struct fiber *fiber_by_rank(const struct replay_thread *thread, size_t rank)
{
    return &thread->suspended.items[thread->suspended_order.items[rank]];
}

/* The rank of the first suspended fiber whose root is at or above the stack pointer. */
static size_t first_fiber_above(const struct replay_thread *thread, uint32_t sp)
{
    size_t low = 0, high = thread->suspended.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (fiber_by_rank(thread, middle)->base_sp < sp)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A fiber that began at the same place is over, since its memory has been used again. */
static void store_fiber(struct replay_thread *thread, struct fiber fiber)
{
    fiber.base_sp = fiber.frames.items[0].entry_sp;
    size_t rank = first_fiber_above(thread, fiber.base_sp), count = thread->suspended.count;
    if (rank < count && fiber_by_rank(thread, rank)->base_sp == fiber.base_sp) {
        vector_deinit(&fiber_by_rank(thread, rank)->frames);
        *fiber_by_rank(thread, rank) = fiber;
        return;
    }
    vector_push(&thread->suspended, fiber);
    vector_push(&thread->suspended_order, 0);
    uint32_t *place = &thread->suspended_order.items[rank];
    memmove(place + 1, place, (count - rank) * sizeof *place);
    *place = (uint32_t)count;
}

static void switch_to(struct replay_thread *thread, struct fiber *place)
{
    frames_detach(thread, 0);
    struct fiber resumed = *place;
    *place = (struct fiber){.base_sp = resumed.base_sp};
    store_fiber(thread, thread->fiber);
    thread->fiber = resumed;
}

/* Whether code in `frame`, which called or was interrupted by `callee` (if any), can run with this stack pointer.
 * A callee may be on another stack. */
static bool holds_sp(const struct replay_frame *frame, const struct replay_frame *callee, uint32_t sp)
{
    int32_t pushed = frame->entry->code.isa == ISA_X86_32 ? PUSHED_ARGUMENTS : 0;
    if (!callee)
        return frame->entry_sp - sp < SIGNAL_FRAME_SIZE;
    if (callee->kind == FRAME_INTERRUPT || sp_distance(callee->entry_sp, callee->site_sp) > FRAME_SIZE_LIMIT)
        return (int32_t)(frame->entry_sp - sp) >= 0 && (int32_t)(sp - callee->site_sp) > -BLOCK_SP_REACH;
    return (int32_t)(frame->entry_sp - sp) >= 0 && (int32_t)(sp - callee->entry_sp) >= -pushed;
}

/* How many frames stay when control lands in this block, or 0 if it cannot on this fiber. */
static size_t landing_depth(const struct fiber *fiber, const struct replay_block *block, uint32_t sp, bool has_sp)
{
    const struct replay_frame *callee = nullptr;
    /* Where calls push nothing, a frame that has pushed nothing yet looks like its caller. The caller is likelier. */
    size_t empty_frame = 0;
    for (size_t depth = fiber->frames.count; depth > 0; depth--) {
        const struct replay_frame *frame = &fiber->frames.items[depth - 1];
        if (frame->entry->function == block->function && (has_sp ? holds_sp(frame, callee, sp) : callee != nullptr)) {
            if (!has_sp || frame->entry_sp != sp)
                return depth;
            empty_frame = MAX(empty_frame, depth);
        }
        if ((frame->kind == FRAME_INTERRUPT && frame->entry->function->in_kernel) ||
            (empty_frame && frame->entry_sp != sp))
            break;
        if (frame->kind == FRAME_CALL || frame->kind == FRAME_INTERRUPT)
            callee = frame;
    }
    return empty_frame;
}

/* A fiber that began with a call on a new stack looks like part of its creator's, until control goes back there. */
static void keep_abandoned_fiber(struct replay_thread *thread, size_t depth)
{
    const struct fiber *fiber = &thread->fiber;
    for (; depth < fiber->frames.count; depth++) {
        const struct replay_frame *frame = &fiber->frames.items[depth];
        if (frame->kind == FRAME_CALL && frame[-1].entry_sp - frame->entry_sp > FRAME_SIZE_LIMIT)
            break;
    }
    if (depth == fiber->frames.count)
        return;
    struct fiber kept = {.last = fiber->last, .last_sp = fiber->last_sp, .root = STACK_WHOLE};
    for (; depth < fiber->frames.count; depth++)
        vector_push(&kept.frames, fiber->frames.items[depth]);
    kept.frames.items[0].kind = FRAME_ROOT;
    kept.frames.items[0].site = nullptr;
    kept.frames.items[0].return_address = 0;
    store_fiber(thread, kept);
}

bool fibers_land(struct replay_thread *thread, const struct replay_block *block, uint32_t sp)
{
    bool has_sp = thread->replay->options.has_stack_pointer;
    size_t depth = landing_depth(&thread->fiber, block, sp, has_sp);
    if (depth && has_sp)
        keep_abandoned_fiber(thread, depth);
    /* The nearest root above is the one, except where fibers' stacks are arrays on another stack. */
    size_t count = thread->suspended.count, first = first_fiber_above(thread, sp);
    for (size_t i = 0; !depth && i < count; i++) {
        struct fiber *fiber = fiber_by_rank(thread, (first + i) % count);
        if ((int32_t)(fiber->base_sp - sp) < 0)
            break;
        depth = landing_depth(fiber, block, sp, has_sp);
        if (depth)
            switch_to(thread, fiber);
    }
    if (depth)
        frames_truncate(thread, depth);
    return depth > 0;
}

void fibers_begin(struct replay_thread *thread, const struct replay_block *block, uint32_t sp)
{
    frames_detach(thread, 0);
    bool has_sp = thread->replay->options.has_stack_pointer;
    if (has_sp)
        store_fiber(thread, thread->fiber);
    else
        vector_deinit(&thread->fiber.frames);
    /* With a stack pointer, a frame that is not found is on a stack that has moved, or come from another thread. */
    enum stack_end unknown = has_sp ? STACK_BAD_FRAME : STACK_BEGAN_EARLIER;
    thread->fiber = (struct fiber){.root = may_start_function(block) ? STACK_WHOLE : unknown};
    frames_append(thread, (struct replay_frame){.entry = block, .entry_sp = sp, .kind = FRAME_ROOT});
}

void fibers_deinit(struct replay_thread *thread)
{
    vector_for_each (fiber, &thread->suspended)
        vector_deinit(&fiber->frames);
    vector_deinit(&thread->suspended);
    vector_deinit(&thread->suspended_order);
    vector_deinit(&thread->fiber.frames);
}

static bool fiber_can_reach(const struct fiber *fiber, const struct replay_block *block, uint32_t sp)
{
    const struct replay_block *last = fiber->last;
    if (!last)
        return true;
    bool may_go_on = last->flow == FLOW_NEXT || last->flow == FLOW_SYSTEM_CALL || last->conditional;
    if (may_go_on && block->address == last->end)
        return true;
    if (last->flow == FLOW_NEXT || last->flow == FLOW_SYSTEM_CALL)
        return false;
    if (last->direct)
        return block->address == last->target;
    if (last->flow == FLOW_CALL)
        return fiber->last_sp - sp < SIGNAL_FRAME_SIZE && (block->starts_function || !block->function->has_entry);
    const struct replay_frame *top = top_frame(fiber);
    if (block->address == top->return_address && returns_with_sp(top, sp))
        return true;
    if (last->flow == FLOW_RETURN)
        return false;
    return block->starts_function ? sp == top->entry_sp : block->function == last->function;
}

bool replay_can_reach(const struct replay_thread *thread, const struct replay_block *block, uint32_t sp)
{
    return fiber_can_reach(&thread->fiber, block, sp);
}

void replay_switch_task(struct replay_thread *thread, const struct replay_block *block, uint32_t sp)
{
    if (!thread->fiber.last)
        return;
    bool may_be_new = may_start_function(block);
    /* Tasks may run the same code, so the one whose stack pointer was nearest is the one. */
    uint32_t reach = may_be_new ? SMALLEST_TASK_STACK : BLOCK_SP_REACH;
    uint32_t own_distance = sp_distance(thread->fiber.last_sp, sp);
    uint32_t nearest = fiber_can_reach(&thread->fiber, block, sp) ? MIN(own_distance, reach) : reach;
    struct fiber *best = nullptr;
    vector_for_each (fiber, &thread->suspended) {
        if (fiber->frames.count && sp_distance(fiber->last_sp, sp) < nearest && fiber_can_reach(fiber, block, sp)) {
            nearest = sp_distance(fiber->last_sp, sp);
            best = fiber;
        }
    }
    if (best) {
        switch_to(thread, best);
        frames_settle(thread, false);
    } else if (nearest == reach && may_be_new) {
        frames_detach(thread, 0);
        store_fiber(thread, thread->fiber);
        thread->fiber = (struct fiber){.root = STACK_WHOLE};
        thread->counting = false;
    } else if (nearest == reach && block->function != thread->fiber.last->function) {
        if (!fibers_land(thread, block, sp))
            fibers_begin(thread, block, sp);
        thread->fiber.last = replay_block_prefix(thread->replay, block, 0);
        frames_settle(thread, false);
    }
}
