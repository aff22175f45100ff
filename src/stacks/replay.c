/* The rules: what each step from one block to the next does to the stack. */
#include "stacks/replay_internal.h"

enum {
    /* How far below its entry a function's stack pointer is taken to be when it jumps to an unnamed part. */
    LIVE_FRAME_SIZE = 8192,
    /* How far from its entry it is at a tail call, in runtimes that add or drop arguments on the way. */
    MOVED_ARGUMENTS = 1024,
};

static bool in_stub(const struct replay_frame *frame)
{
    return is_stub(frame->entry) || frame->resolves_stub;
}

/* The index of the top frame that is not a method. */
static size_t top_native_frame(const struct fiber *fiber)
{
    size_t index = fiber->frames.count - 1;
    while (fiber->frames.items[index].kind == FRAME_METHOD)
        index--;
    return index;
}

/* The frame keeps its caller and its way back, and changes its function. */
static void replace_frame(struct replay_thread *thread, size_t index, const struct replay_block *block)
{
    struct replay_frame frame = thread->fiber.frames.items[index];
    frame.resolves_stub = is_stub(frame.entry) && block->function->in_dynamic_linker && !block->function->has_name;
    frame.entry = block;
    frames_replace(thread, index, &frame);
}

static void push_tail(struct replay_thread *thread, const struct replay_block *block)
{
    struct fiber *fiber = &thread->fiber;
    if (top_frame(fiber)->tail_calls == MAX_TAIL_CALLS) {
        size_t first = owner_frame(fiber, fiber->frames.count - 1) + 1;
        while (fiber->frames.items[first].kind != FRAME_TAIL)
            first++;
        struct replay_frame caller = *top_frame(fiber);
        caller.kind = FRAME_TAIL;
        caller.site = fiber->frames.items[first].site;
        frames_replace(thread, first, &caller);
    }
    struct replay_frame frame = *top_frame(fiber);
    frame.kind = FRAME_TAIL;
    frame.site = fiber->last;
    frame.entry = block;
    frame.tail_calls += frame.tail_calls < MAX_TAIL_CALLS;
    frames_append(thread, frame);
}

/* Drops what came after the block's function in the chain of tail calls on top. False if it is not there. */
static bool back_into_tail_chain(struct replay_thread *thread, const struct replay_block *block)
{
    const struct replay_frame *frames = thread->fiber.frames.items;
    size_t dropped = thread->fiber.frames.count;
    for (size_t index = dropped - 1; frames[index].entry->function != block->function; index--) {
        if (frames[index].kind == FRAME_TAIL)
            dropped = index;
        else if (frames[index].kind != FRAME_METHOD)
            return false;
    }
    frames_replace(thread, dropped, nullptr);
    return true;
}

/* The rest of these return whether the new top frame was called. */

/* A jump that stays on the same stack. */
static bool jump(struct replay_thread *thread, const struct replay_block *block, uint32_t sp)
{
    struct fiber *fiber = &thread->fiber;
    size_t index = top_native_frame(fiber);
    const struct replay_frame *top = &fiber->frames.items[index];
    if (top->entry->function == block->function)
        return false;
    if (in_stub(top) || block->function->role == ROLE_LABEL) {
        bool was_stub = in_stub(top);
        replace_frame(thread, index, block);
        return was_stub;
    }
    if (block->starts_program && owner_frame(fiber, index) == 0) { /* The dynamic linker has finished. */
        frames_truncate(thread, 0);
        fiber->root = STACK_WHOLE;
        frames_append(thread, (struct replay_frame){.entry = block, .entry_sp = sp, .kind = FRAME_ROOT});
        return true;
    }
    bool is_call = block->starts_function && (sp == top->entry_sp || block->function->has_name);
    if (is_call || is_stub(block) || !back_into_tail_chain(thread, block))
        push_tail(thread, block);
    return is_call;
}

static bool return_to(struct replay_thread *thread, const struct replay_block *block, uint32_t sp)
{
    struct fiber *fiber = &thread->fiber;
    size_t owner = owner_frame(fiber, fiber->frames.count - 1);
    fiber->last = fiber->frames.items[owner].site;
    frames_replace(thread, owner, nullptr);
    return jump(thread, block, sp); /* A call that ends its function returns into the next. */
}

/* Nothing is known of this place's callers. Above an entry to the kernel, what was interrupted still is. */
static void start_afresh(struct replay_thread *thread, const struct replay_block *block, uint32_t sp)
{
    for (size_t index = thread->fiber.frames.count; index-- > 0;) {
        const struct replay_frame *frame = &thread->fiber.frames.items[index];
        if (frame->kind == FRAME_INTERRUPT && frame->entry->function->in_kernel) {
            replace_frame(thread, index, block);
            return;
        }
    }
    fibers_begin(thread, block, sp);
}

/* An indirect jump or a return to the start of a function is a tail call, or else the start of a fiber. */
static bool is_tail_call(const struct fiber *fiber, const struct replay_block *block, uint32_t sp, bool is_return)
{
    const struct replay_frame *top = top_frame(fiber);
    bool is_near = block->function->has_name ? sp_distance(sp, top->entry_sp) < MOVED_ARGUMENTS
                                             : top->entry_sp - sp < LIVE_FRAME_SIZE;
    return sp == top->entry_sp || (is_near && !is_return) ||
           (block->starts_program && owner_frame(fiber, fiber->frames.count - 1) == 0);
}

/* An indirect jump or a return to the middle of another function. */
static bool land(struct replay_thread *thread, const struct replay_block *block, uint32_t sp, bool is_return)
{
    const struct replay_frame *top = top_frame(&thread->fiber);
    bool has_sp = thread->replay->options.has_stack_pointer;
    bool frame_is_live = top->entry_sp - sp < LIVE_FRAME_SIZE;
    bool may_be_start = !is_return && !block->function->has_entry; /* As in a JIT's code. */
    if (has_sp && frame_is_live && may_be_start)
        return jump(thread, block, sp);
    if (has_sp && frame_is_live && top->entry_sp != sp && back_into_tail_chain(thread, block))
        return false;
    if (fibers_land(thread, block, sp))
        return false;
    if (block->address == top->return_address && sp_distance(top->entry_sp, sp) < LIVE_FRAME_SIZE)
        return return_to(thread, block, sp); /* The callee has moved its caller's stack pointer. */
    if (has_sp && is_return && top->return_address && returns_with_sp(top, sp))
        return return_to(thread, block, sp); /* It has changed its return address. */
    if ((has_sp && frame_is_live && !is_return) || (may_be_start && sp_distance(top->entry_sp, sp) < MOVED_ARGUMENTS))
        return jump(thread, block, sp);
    if (!frame_is_live || (is_return && !has_sp) || !back_into_tail_chain(thread, block))
        start_afresh(thread, block, sp);
    return false;
}

/* An indirect jump, or a return that does not go back to the call. */
static bool jump_far(struct replay_thread *thread, const struct replay_block *block, uint32_t sp)
{
    struct fiber *fiber = &thread->fiber;
    const struct replay_frame *top = top_frame(fiber);
    bool is_return = fiber->last->flow == FLOW_RETURN && !in_stub(top);
    if (!is_return && block->function == top->entry->function)
        return false;
    size_t owner = owner_frame(fiber, fiber->frames.count - 1);
    uint8_t kind = fiber->frames.items[owner].kind;
    bool began_fiber = kind == FRAME_ROOT && fiber->root == STACK_WHOLE && thread->replay->options.has_stack_pointer;
    if (is_return && (kind == FRAME_INTERRUPT || began_fiber) && returns_with_sp(top, sp)) {
        replace_frame(thread, owner, block); /* The trampoline that ends a signal or a fiber. */
        return false;
    }
    if (in_stub(top) || is_stub(block) || block->function->role == ROLE_LABEL)
        return jump(thread, block, sp);
    bool is_far = sp_distance(sp, top->entry_sp) >= MOVED_ARGUMENTS;
    if (!block->starts_function && !(is_far && may_start_function(block)))
        return land(thread, block, sp, is_return);
    if (is_tail_call(fiber, block, sp, is_return))
        return jump(thread, block, sp);
    fibers_begin(thread, block, sp);
    return true;
}

static void push_callee(struct replay_thread *thread, const struct replay_block *block, uint32_t sp, bool interrupts)
{
    struct replay_frame frame = {};
    fill_callee(&frame, thread->fiber.last, thread->fiber.last_sp, block, sp);
    if (interrupts) {
        frame.kind = FRAME_INTERRUPT;
        frame.return_address = 0;
    }
    frames_append(thread, frame);
}

static bool transfer(struct replay_thread *thread, const struct replay_block *block, uint32_t sp)
{
    struct fiber *fiber = &thread->fiber;
    const struct replay_block *last = fiber->last;
    bool interrupted = fiber->interrupted;
    fiber->interrupted = false;
    if (!last) {
        struct replay_frame frame = {.entry = block, .entry_sp = sp, .kind = FRAME_ROOT};
        frames_append(thread, frame);
        return fiber->root == STACK_WHOLE && may_start_function(block);
    }
    if (interrupted) {
        push_callee(thread, block, sp, true);
        return true;
    }
    const struct replay_frame *top = top_frame(fiber);
    bool stays = block->function == last->function;
    if (stays && block->address == last->end)
        return false;
    if (last->flow == FLOW_CALL) {
        if (stays && is_stub(block)) /* A retpoline. */
            return false;
        push_callee(thread, block, sp, false);
        return true;
    }
    if (last->direct || last->flow == FLOW_NEXT || last->flow == FLOW_SYSTEM_CALL || block->address == last->end)
        return jump(thread, block, sp);
    if (block->address == top->return_address && returns_with_sp(top, sp))
        return return_to(thread, block, sp);
    return jump_far(thread, block, sp);
}

void replay_move(struct replay_thread *thread, const struct replay_block *block, uint32_t sp)
{
    struct fiber *fiber = &thread->fiber;
    if (!fiber->last || fiber->interrupted || fiber->last->leave_key != block->enter_key) {
        bool is_call = transfer(thread, block, sp);
        frames_settle(thread, is_call && !in_stub(top_frame(fiber)));
    }
    fiber->last = block;
    fiber->last_sp = sp;
}

void replay_count_block(struct replay_thread *thread, const struct replay_block *block)
{
    if (!thread->counting || !block->instruction_count)
        return;
    uint32_t cell = context_counter(thread, top_frame(&thread->fiber)->context, block->slot);
    count_cell(&thread->table, thread->table.cells.items, cell);
    thread->clock += block->instruction_count;
}

void replay_step(struct replay_thread *thread, const struct replay_block *block, uint32_t sp)
{
    replay_move(thread, block, sp);
    replay_count_block(thread, block);
}

void replay_cut_short(struct replay_thread *thread, const struct replay_block *prefix)
{
    const struct replay_block *whole = thread->fiber.last;
    thread->fiber.last = prefix;
    if (!thread->counting)
        return;
    uint32_t cell = context_counter(thread, top_frame(&thread->fiber)->context, whole->slot);
    if (thread->table.cells.items[cell] == 0) /* It ran during a pause. */
        return;
    thread->table.cells.items[cell]--;
    thread->clock -= whole->instruction_count;
    replay_count_block(thread, prefix);
}

void replay_interrupt(struct replay_thread *thread)
{
    thread->fiber.interrupted = true;
}

bool replay_leaves_handler(const struct replay_thread *thread, const struct replay_block *block, uint32_t sp)
{
    const struct fiber *fiber = &thread->fiber;
    const struct replay_block *last = fiber->last;
    if (!last || last->direct || (last->flow != FLOW_RETURN && last->flow != FLOW_JUMP))
        return false;
    return fiber->frames.items[owner_frame(fiber, fiber->frames.count - 1)].kind == FRAME_INTERRUPT &&
           !replay_can_reach(thread, block, sp);
}

bool replay_resume(struct replay_thread *thread)
{
    struct fiber *fiber = &thread->fiber;
    for (size_t index = fiber->frames.count; index-- > 0;) {
        const struct replay_frame *frame = &fiber->frames.items[index];
        if (frame->kind != FRAME_INTERRUPT)
            continue;
        fiber->last = frame->site;
        fiber->last_sp = frame->site_sp;
        frames_truncate(thread, index);
        frames_settle(thread, false);
        return true;
    }
    replay_restart(thread, STACK_BEGAN_EARLIER);
    return false;
}
