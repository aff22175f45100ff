/* Threads, and the editing of their stacks. An edit is followed by frames_settle. */
#include "stacks/replay_internal.h"

struct replay_thread *replay_thread_create(struct replay *replay, enum stack_end root)
{
    struct replay_thread *thread = memory_zeroed(1, sizeof *thread);
    thread->replay = replay;
    thread->fiber.root = root;
    thread->profile_thread = NO_ID;
    context_table_init(&thread->table);
    replay_lock(replay);
    vector_push(&replay->threads, thread);
    replay_unlock(replay);
    return thread;
}

static struct fiber copy_fiber(const struct fiber *fiber)
{
    struct fiber copy = *fiber;
    memset(&copy.frames, 0, sizeof copy.frames);
    vector_for_each (frame, &fiber->frames)
        vector_push(&copy.frames, *frame);
    return copy;
}

struct replay_thread *replay_thread_fork(const struct replay_thread *parent, bool innermost_only)
{
    struct replay_thread *child = replay_thread_create(parent->replay, STACK_WHOLE);
    child->clock = parent->clock;
    child->paused = parent->paused;
    if (!innermost_only) {
        child->fiber = copy_fiber(&parent->fiber);
        vector_for_each (fiber, &parent->suspended)
            vector_push(&child->suspended, copy_fiber(fiber));
        vector_for_each (index, &parent->suspended_order)
            vector_push(&child->suspended_order, *index);
    } else if (parent->fiber.last) {
        child->fiber.last = parent->fiber.last;
        frames_append(child, (struct replay_frame){.entry = parent->fiber.last, .kind = FRAME_ROOT});
    }
    return child;
}

void replay_thread_start(struct replay_thread *thread, uint32_t profile_thread, const struct replay_listener *listener)
{
    thread->profile_thread = profile_thread;
    if (listener)
        thread->listener = *listener;
    frames_settle(thread, false);
}

void replay_restart(struct replay_thread *thread, enum stack_end root)
{
    frames_detach(thread, 0);
    fibers_deinit(thread);
    thread->fiber = (struct fiber){.root = root};
    thread->counting = false;
}

/* Gives the first frame that has no context its own. */
static void attach_frame(struct replay_thread *thread, struct replay_frame *frame, uint32_t parent, bool is_call)
{
    struct context_table *table = &thread->table;
    const struct recent_call *call = context_find(thread, frame, parent);
    frame->context = call->context;
    frame->edge = call->edge;
    frame->entry_clock = thread->clock;
    if (is_call)
        count_cell(table, table->cells.items, call->calls_cell);
    if (table->keeps_totals) {
        table->edges.items[frame->edge].calls += is_call;
        context_enter_edge(table, frame->edge);
    }
    if (++thread->attached > thread->deepest && !is_stub(frame->entry))
        thread->deepest = thread->attached;
    if (thread->listener.push)
        thread->listener.push(thread->listener.context, frame, thread->attached - 1, is_call);
}

static void detach_frame(struct replay_thread *thread, const struct replay_frame *frame)
{
    if (thread->listener.pop)
        thread->listener.pop(thread->listener.context, frame, thread->attached - 1);
    if (thread->table.keeps_totals)
        context_leave_edge(&thread->table, frame->edge, thread->clock - frame->entry_clock);
    thread->attached--;
}

void frames_settle(struct replay_thread *thread, bool is_call)
{
    struct fiber *fiber = &thread->fiber;
    thread->counting =
        !thread->paused && thread->profile_thread != NO_ID && fiber->frames.count && top_frame(fiber)->selected;
    while (thread->counting && thread->attached < fiber->frames.count) {
        struct replay_frame *frame = &fiber->frames.items[thread->attached];
        attach_frame(thread, frame, thread->attached ? frame[-1].context : fiber->root,
                     is_call && frame == top_frame(fiber));
    }
}

void frames_detach(struct replay_thread *thread, size_t depth)
{
    while (thread->attached > depth)
        detach_frame(thread, &thread->fiber.frames.items[thread->attached - 1]);
}

void frames_append(struct replay_thread *thread, struct replay_frame frame)
{
    struct fiber *fiber = &thread->fiber;
    if (frame.kind == FRAME_METHOD) { /* It stands in for the native frame beneath. */
        uint32_t method = frame.method;
        frame = *top_frame(fiber);
        frame.kind = FRAME_METHOD;
        frame.method = method;
        frame.site = nullptr;
    }
    frame.selected = frame.entry->function->selected || (fiber->frames.count && top_frame(fiber)->selected);
    vector_push(&fiber->frames, frame);
}

void frames_truncate(struct replay_thread *thread, size_t depth)
{
    frames_detach(thread, depth);
    thread->fiber.frames.count = depth;
}

void frames_replace(struct replay_thread *thread, size_t depth, const struct replay_frame *replacement)
{
    size_t count = thread->fiber.frames.count;
    frames_truncate(thread, depth);
    if (replacement)
        frames_append(thread, *replacement);
    for (size_t i = depth + 1; i < count; i++)
        if (thread->fiber.frames.items[i].kind == FRAME_METHOD)
            frames_append(thread, thread->fiber.frames.items[i]);
}

void replay_begin_method(struct replay_thread *thread, uint32_t location)
{
    if (!thread->fiber.frames.count)
        return;
    frames_append(thread, (struct replay_frame){.kind = FRAME_METHOD, .method = location});
    frames_settle(thread, true);
}

void replay_end_method(struct replay_thread *thread, uint32_t location)
{
    const struct replay_frame *frames = thread->fiber.frames.items;
    size_t count = thread->fiber.frames.count, above = count;
    while (above &&
           (frames[above - 1].kind != FRAME_METHOD || (location != NO_ID && frames[above - 1].method != location)))
        above--;
    if (!above)
        return;
    frames_truncate(thread, above - 1);
    for (size_t i = above; i < count; i++)
        if (frames[i].kind != FRAME_METHOD)
            frames_append(thread, frames[i]);
    frames_settle(thread, false);
}

void replay_pause(struct replay_thread *thread, bool paused)
{
    thread->paused = paused;
    frames_settle(thread, false);
}

uint64_t replay_clock(const struct replay_thread *thread)
{
    return thread->clock;
}

void replay_advance(struct replay_thread *thread, uint64_t amount)
{
    thread->clock += amount;
    if (thread->counting)
        thread->table.contexts.items[top_frame(&thread->fiber)->context].advanced += amount;
}

const struct replay_block *replay_last_block(const struct replay_thread *thread, uint32_t *sp)
{
    if (sp)
        *sp = thread->fiber.last_sp;
    return thread->fiber.last;
}

const struct replay_frame *replay_frames(const struct replay_thread *thread, size_t *count)
{
    *count = thread->fiber.frames.count;
    return thread->fiber.frames.items;
}
