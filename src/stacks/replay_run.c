/* The fast way through a stream: replay_step for the steps that make up nearly all of it, once their contexts and
 * counters exist. Those are steps within a function, plain calls and returns, and jumps out of stubs. */
#include "stacks/replay_internal.h"

enum { BATCH = 512, PREFETCH_BYTES = 2048 };

/* The part of the thread that changes, kept in registers. */
struct position {
    struct replay_frame *top;
    const struct replay_block *last;
    uint64_t clock;
    uint32_t context;
    /* Counters are only noted here, and counted later: a store whose address takes several loads to find holds up
     * the loads that follow. */
    uint32_t *next_cell;
};

/* Like the full rules, this keeps the totals of edges only once contexts have merged. */
ALWAYS_INLINE void leave(struct context_table *table, const struct position *at, const struct replay_frame *frame)
{
    if (UNLIKELY(table->keeps_totals))
        context_leave_edge(table, frame->edge, at->clock - frame->entry_clock);
}

/* `frame` is the top one, which is replaced, or the next. */
ALWAYS_INLINE bool enter(struct context_table *table, struct position *at, struct replay_frame *frame,
                         const struct replay_block *site, const struct replay_block *block, uint32_t parent)
{
    uint64_t key = id_pair(site->site, block->callee_key);
    const struct recent_call *call = recent_call_slot(table, parent, key);
    if (UNLIKELY(!recent_call_is(call, parent, key)))
        return false;
    if (UNLIKELY(table->keeps_totals)) {
        if (frame == at->top)
            leave(table, at, frame);
        table->edges.items[call->edge].calls += !is_stub(block);
        context_enter_edge(table, call->edge);
    }
    frame->context = at->context = call->context;
    frame->edge = call->edge;
    frame->entry_clock = at->clock;
    *at->next_cell = call->calls_cell;
    at->next_cell += !is_stub(block);
    at->top = frame;
    return true;
}

/* False, with nothing changed, for a step that needs the full rules. */
ALWAYS_INLINE bool change_stack(struct context_table *table, struct position *at, const struct replay_frame *deepest,
                                const struct replay_block *block, uint32_t sp, uint32_t last_sp)
{
    struct replay_frame *top = at->top;
    const struct replay_block *last = at->last;
    if (last->flow == FLOW_CALL) {
        if (UNLIKELY(top >= deepest || block->address == last->end || is_stub(last)) ||
            !enter(table, at, top + 1, last, block, at->context))
            return false;
        fill_callee(top + 1, last, last_sp, block, sp);
        return true;
    }
    if (last->flow == FLOW_RETURN) {
        struct replay_frame *called = top;
        while (UNLIKELY(called->kind == FRAME_TAIL))
            called--;
        if (UNLIKELY(block->address != top->return_address || called->kind != FRAME_CALL || !returns_with_sp(top, sp) ||
                     !called[-1].selected || called->site->enter_key != block->enter_key))
            return false;
        for (; top >= called; top--)
            leave(table, at, top);
        at->top = top;
        at->context = at->top->context;
        return true;
    }
    if (last->flow != FLOW_JUMP || !block->starts_function || block->address == top->return_address ||
        block->enter_key == last->enter_key || top->kind == FRAME_METHOD || top->kind == FRAME_ROOT ||
        !top[-1].selected || block->function->in_dynamic_linker || top->resolves_stub)
        return false;
    if (is_stub(last)) {
        if (!enter(table, at, top, top->site, block, top[-1].context))
            return false;
        top->entry = block;
        return true;
    }
    if (top >= deepest || sp != top->entry_sp || top->tail_calls == MAX_TAIL_CALLS || block->starts_program ||
        block->function->role == ROLE_LABEL || !enter(table, at, top + 1, last, block, at->context))
        return false;
    fill_callee(top + 1, last, top->site_sp, block, sp);
    top[1].return_address = top->return_address;
    top[1].kind = FRAME_TAIL;
    top[1].tail_calls = top->tail_calls + 1;
    return true;
}

/* Returns how many events it took. */
static size_t run_batch(struct replay_thread *thread, const struct replay_event *events, size_t count,
                        const struct replay_block *const *blocks, uint32_t mask)
{
    struct fiber *fiber = &thread->fiber;
    struct context_table *table = &thread->table;
    uint32_t noted[2 * BATCH], *cells = table->cells.items;
    struct position at = {top_frame(fiber), fiber->last, thread->clock, top_frame(fiber)->context, noted};
    bool follows_frames = thread->listener.push || thread->listener.pop;
    const struct replay_frame *deepest =
        fiber->frames.items + MIN(thread->deepest, fiber->frames.capacity) - !!thread->deepest;
    const uint32_t *directory = cells + table->contexts.items[at.context].directory;
    uint32_t page_count = table->contexts.items[at.context].page_count;
    const struct replay_event *event = events;
    bool lacks_counter = false;
    for (const struct replay_event *end = events + count; event < end; event++) {
        __builtin_prefetch((const char *)event + PREFETCH_BYTES);
        const struct replay_block *block = __atomic_load_n(&blocks[event->block & mask], __ATOMIC_ACQUIRE);
        if (UNLIKELY(!block))
            break;
        if (at.last->leave_key != block->enter_key) {
            if (follows_frames || !change_stack(table, &at, deepest, block, event->sp,
                                                LIKELY(event > events) ? event[-1].sp : fiber->last_sp))
                break;
            directory = cells + table->contexts.items[at.context].directory;
            page_count = table->contexts.items[at.context].page_count;
        }
        at.last = block;
        uint32_t slot = block->slot, page = LIKELY(slot / PAGE_SLOTS < page_count) ? directory[slot / PAGE_SLOTS] : 0;
        if (UNLIKELY(!page)) {
            lacks_counter = true;
            event++;
            break;
        }
        *at.next_cell++ = page + slot % PAGE_SLOTS;
        at.clock += block->instruction_count;
    }
    for (const uint32_t *cell = noted; cell < at.next_cell; cell++)
        count_cell(table, cells, *cell);
    thread->attached = fiber->frames.count = (size_t)(at.top - fiber->frames.items) + 1;
    thread->clock = at.clock;
    fiber->last = at.last;
    if (event > events)
        fiber->last_sp = event[-1].sp;
    if (lacks_counter)
        replay_count_block(thread, at.last);
    return (size_t)(event - events);
}

size_t replay_run(struct replay_thread *thread, const struct replay_event *events, size_t count,
                  const struct replay_block *const *blocks, uint32_t mask)
{
    size_t done = 0;
    while (done < count) {
        if (thread->counting && !thread->fiber.interrupted)
            done += run_batch(thread, events + done, MIN(count - done, BATCH), blocks, mask);
        const struct replay_block *block =
            done < count ? __atomic_load_n(&blocks[events[done].block & mask], __ATOMIC_ACQUIRE) : nullptr;
        if (!block)
            break;
        replay_step(thread, block, events[done++].sp);
    }
    return done;
}
