/* The rules: what each step from one block to the next does to the stack. */
#include "stacks/replay_internal.h"

enum {
    /* Past this many tail calls in a row, as in a state machine, only the last two stay on the stack. */
    MAX_TAIL_CALLS = 64,
    /* How far below its entry a function's stack pointer is taken to be when it jumps to an unnamed part. */
    LIVE_FRAME_SIZE = 8192,
};

static bool is_stub(const struct replay_block *block)
{
    return block->function->role == ROLE_STUB;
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
    frames_replace(thread, dropped, NULL);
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
    bool frame_is_gone = sp == top->entry_sp;
    if (is_stub(top->entry) && (frame_is_gone || block->function->has_name || is_stub(block))) {
        replace_frame(thread, index, block);
        return true;
    }
    /* An unnamed function that a stub enters with words pushed is the dynamic linker, resolving it. */
    if (is_stub(top->entry) || block->function->role == ROLE_LABEL) {
        replace_frame(thread, index, block);
        return false;
    }
    if (block->starts_program && owner_frame(fiber, index) == 0) { /* The dynamic linker has finished. */
        frames_truncate(thread, 0);
        fiber->root = STACK_WHOLE;
        frames_append(thread, (struct replay_frame){.entry = block, .entry_sp = sp, .kind = FRAME_ROOT});
        return true;
    }
    bool is_call = block->starts_function && (frame_is_gone || block->function->has_name);
    if (is_call || is_stub(block) || !back_into_tail_chain(thread, block))
        push_tail(thread, block);
    return is_call;
}

static bool return_to(struct replay_thread *thread, const struct replay_block *block, uint32_t sp)
{
    struct fiber *fiber = &thread->fiber;
    size_t owner = owner_frame(fiber, fiber->frames.count - 1);
    fiber->last = fiber->frames.items[owner].site;
    frames_replace(thread, owner, NULL);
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

/* An indirect jump, or a return that does not go back to the call. */
static bool jump_far(struct replay_thread *thread, const struct replay_block *block, uint32_t sp)
{
    struct fiber *fiber = &thread->fiber;
    const struct replay_frame *top = top_frame(fiber);
    bool has_sp = thread->replay->options.has_stack_pointer;
    bool is_return = fiber->last->flow == FLOW_RETURN && !is_stub(top->entry);
    bool frame_is_live = top->entry_sp - sp < LIVE_FRAME_SIZE;
    size_t owner = owner_frame(fiber, fiber->frames.count - 1);
    if (!is_return && block->function == top->entry->function)
        return false;
    if (is_return && fiber->frames.items[owner].kind == FRAME_INTERRUPT && returns_with_sp(top, sp)) {
        replace_frame(thread, owner, block); /* The trampoline that ends a signal. */
        return false;
    }
    if (is_stub(top->entry) || is_stub(block) || block->function->role == ROLE_LABEL)
        return jump(thread, block, sp);
    if (block->starts_function) {
        bool is_part = frame_is_live && !block->function->has_name && !is_return;
        if (sp == top->entry_sp || is_part || (block->starts_program && owner == 0))
            return jump(thread, block, sp);
        fibers_begin(thread, block, sp);
        return true;
    }
    if (has_sp && frame_is_live && top->entry_sp != sp && back_into_tail_chain(thread, block))
        return false;
    if (fibers_land(thread, block, sp))
        return false;
    if (block->address == top->return_address && sp_distance(top->entry_sp, sp) < LIVE_FRAME_SIZE)
        return return_to(thread, block, sp); /* The callee has moved its caller's stack pointer. */
    if (frame_is_live && !is_return && (has_sp || !block->function->has_entry))
        return jump(thread, block, sp);
    if (!frame_is_live || (is_return && !has_sp) || !back_into_tail_chain(thread, block))
        start_afresh(thread, block, sp);
    return false;
}

static struct replay_frame callee_frame(const struct fiber *fiber, const struct replay_block *block, uint32_t sp)
{
    return (struct replay_frame){
        .return_address = fiber->last->end,
        .site = fiber->last,
        .entry = block,
        .entry_sp = sp,
        .site_sp = fiber->last_sp,
        .kind = FRAME_CALL,
    };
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
        return fiber->root == STACK_WHOLE && block->starts_function;
    }
    if (interrupted) {
        struct replay_frame frame = callee_frame(fiber, block, sp);
        frame.kind = FRAME_INTERRUPT;
        frame.return_address = 0;
        frames_append(thread, frame);
        return true;
    }
    const struct replay_frame *top = top_frame(fiber);
    bool stays = block->function == last->function;
    if (stays && block->address == last->end)
        return false;
    if (last->flow == FLOW_CALL) {
        if (stays && is_stub(block)) /* A retpoline. */
            return false;
        frames_append(thread, callee_frame(fiber, block, sp));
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
        frames_settle(thread, is_call && !is_stub(block));
    }
    fiber->last = block;
    fiber->last_sp = sp;
}

static void count_block(struct replay_thread *thread, const struct replay_block *block)
{
    if (!thread->counting || !block->instruction_count)
        return;
    uint32_t cell = context_counter(thread, top_frame(&thread->fiber)->context, block->slot);
    if (++thread->table.cells.items[cell] == 0)
        context_carry(&thread->table, cell);
    thread->clock += block->instruction_count;
}

void replay_step(struct replay_thread *thread, const struct replay_block *block, uint32_t sp)
{
    replay_move(thread, block, sp);
    count_block(thread, block);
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
    count_block(thread, prefix);
}

/* A plain call or return while counting, which is nearly every step that changes the stack. False for any other. */
static inline bool call_or_return(struct replay_thread *thread, const struct replay_block *block, uint32_t sp)
{
    struct fiber *fiber = &thread->fiber;
    const struct replay_block *last = fiber->last;
    struct replay_frame *top = top_frame(fiber);
    if (last->flow == FLOW_CALL) {
        if (block->address == last->end || is_stub(block) || fiber->frames.count == fiber->frames.capacity)
            return false;
        top[1] = callee_frame(fiber, block, sp);
        top[1].selected = true;
        fiber->frames.count++;
        frame_attach(thread, top + 1, top->context, true);
        return true;
    }
    if (last->flow != FLOW_RETURN || block->address != top->return_address || top->kind != FRAME_CALL ||
        !returns_with_sp(top, sp) || !top[-1].selected || top->site->enter_key != block->enter_key)
        return false;
    frame_detach(thread, top);
    fiber->frames.count--;
    return true;
}

/* Takes events while they need only a counter that exists, or call_or_return. */
static size_t run_counting(struct replay_thread *thread, const struct replay_event *events, size_t count,
                           const struct replay_block *const *blocks, uint32_t mask)
{
    struct fiber *fiber = &thread->fiber;
    const struct replay_block *last = fiber->last;
    const struct context *context = &thread->table.contexts.items[top_frame(fiber)->context];
    uint32_t *cells = thread->table.cells.items, *directory = cells + context->directory;
    uint32_t page_count = context->page_count;
    uint64_t clock = thread->clock;
    size_t done = 0;
    for (; done < count; done++) {
        const struct replay_block *block = __atomic_load_n(&blocks[events[done].block & mask], __ATOMIC_ACQUIRE);
        if (UNLIKELY(!block))
            break;
        if (last->leave_key != block->enter_key) {
            fiber->last = last;
            if (LIKELY(done))
                fiber->last_sp = events[done - 1].sp;
            thread->clock = clock;
            if (!call_or_return(thread, block, events[done].sp)) {
                replay_move(thread, block, events[done].sp);
                if (!thread->counting)
                    return done + 1;
            }
            context = &thread->table.contexts.items[top_frame(fiber)->context];
            directory = cells + context->directory;
            page_count = context->page_count;
        }
        last = block;
        uint32_t page = block->slot / PAGE_SLOTS < page_count ? directory[block->slot / PAGE_SLOTS] : 0;
        uint32_t *counter = &cells[page + block->slot % PAGE_SLOTS];
        if (UNLIKELY(!page || *counter == UINT32_MAX)) {
            fiber->last = block;
            fiber->last_sp = events[done].sp;
            thread->clock = clock;
            count_block(thread, block);
            return done + 1;
        }
        ++*counter;
        clock += block->instruction_count;
    }
    fiber->last = last;
    if (done)
        fiber->last_sp = events[done - 1].sp;
    thread->clock = clock;
    return done;
}

size_t replay_run(struct replay_thread *thread, const struct replay_event *events, size_t count,
                  const struct replay_block *const *blocks, uint32_t mask)
{
    size_t done = 0;
    while (done < count) {
        const struct replay_block *block = __atomic_load_n(&blocks[events[done].block & mask], __ATOMIC_ACQUIRE);
        if (!block)
            break;
        if (thread->counting && !thread->fiber.interrupted)
            done += run_counting(thread, events + done, count - done, blocks, mask);
        else
            replay_step(thread, block, events[done++].sp);
    }
    return done;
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
