/* Each stack has its own open calls and its own clock, which stands still while another stack runs. */
#include "runtime.h"

enum { FIRST_FRAMES_SIZE = 1024 };

/* The treap. A stack's priority is a hash of its id. */

static struct trace_stack *stack_at(uint32_t id)
{
    return shared_at(id);
}

static uint32_t priority_of(uint32_t id)
{
    uint64_t hash = id * 0x9e3779b97f4a7c15;
    return (uint32_t)((hash ^ hash >> 32) * 0xd6e8feb86659fd93 >> 32);
}

static bool is_lower(uint32_t id, uint32_t other)
{
    return stack_at(id)->base != stack_at(other)->base ? stack_at(id)->base < stack_at(other)->base : id < other;
}

static void treap_insert(uint32_t *link, uint32_t id)
{
    while (*link && priority_of(*link) > priority_of(id))
        link = is_lower(id, *link) ? &stack_at(*link)->lower : &stack_at(*link)->higher;
    uint32_t rest = *link, *lower = &stack_at(id)->lower, *higher = &stack_at(id)->higher;
    *link = id;
    while (rest) {
        if (is_lower(rest, id)) {
            *lower = rest;
            rest = *(lower = &stack_at(rest)->higher);
        } else {
            *higher = rest;
            rest = *(higher = &stack_at(rest)->lower);
        }
    }
    *lower = *higher = 0;
}

static void treap_remove(uint32_t *link, uint32_t id)
{
    while (*link != id)
        link = is_lower(id, *link) ? &stack_at(*link)->lower : &stack_at(*link)->higher;
    uint32_t lower = stack_at(id)->lower, higher = stack_at(id)->higher;
    while (lower && higher) {
        if (priority_of(lower) > priority_of(higher)) {
            *link = lower;
            lower = *(link = &stack_at(lower)->higher);
        } else {
            *link = higher;
            higher = *(link = &stack_at(higher)->lower);
        }
    }
    *link = lower ? lower : higher;
}

struct trace_stack *stack_above(const struct trace_lane *lane, uint64_t address)
{
    struct trace_stack *found = nullptr;
    for (uint32_t id = lane->other_stacks; id;) {
        struct trace_stack *stack = stack_at(id);
        found = stack->base >= address ? stack : found;
        id = stack->base >= address ? stack->lower : stack->higher;
    }
    return found;
}

/* Changes to the treap are guarded, since a hook that was abandoned halfway would leave it broken. */
struct treap_change {
    struct trace_lane *lane;
    struct trace_stack *stack;
    bool is_in;
    uint64_t new_base; /* 0 takes it out. */
};

static void change_treap(void *context)
{
    const struct treap_change *change = context;
    if (change->is_in)
        treap_remove(&change->lane->other_stacks, shared_id(change->stack));
    change->stack->base = change->new_base;
    if (change->new_base)
        treap_insert(&change->lane->other_stacks, shared_id(change->stack));
}

uint32_t stack_root(bool began_earlier)
{
    return runtime.settings->has_only ? NODE_OUTSIDE : began_earlier ? NODE_BEGAN_EARLIER : NODE_ROOT;
}

struct trace_stack *stack_create(struct trace_lane *lane, enum trace_stack_kind kind, uint64_t base, uint32_t root)
{
    struct trace_frame *frames = shared_allocate_unzeroed(FIRST_FRAMES_SIZE);
    struct trace_stack *stack = frames ? shared_allocate(sizeof *stack) : nullptr;
    if (!stack)
        return nullptr;
    /* No function lies at 1, so no return matches the first frame. */
    frames[0] = (struct trace_frame){.sp = base, .cfa = UINT64_MAX, .function = 1, .context = {root}};
    stack->frames = shared_id(frames);
    stack->capacity = FIRST_FRAMES_SIZE / sizeof *frames;
    stack->kind = kind;
    stack->base = base;
    if (kind != STACK_OF_THREAD)
        run_guarded(change_treap, &(struct treap_change){lane, stack, false, base});
    return stack;
}

void stack_set_base(struct trace_lane *lane, struct trace_stack *stack, uint64_t base)
{
    if (stack->kind == STACK_OF_THREAD)
        stack->base = base;
    else
        run_guarded(change_treap, &(struct treap_change){lane, stack, true, base});
    const struct trace_frame *top = stack_top(lane, stack);
    for (struct trace_frame *frame = stack_bottom(stack); frame <= top && frame->cfa == UINT64_MAX; frame++)
        frame->sp = base;
}

static void stack_destroy(struct trace_lane *lane, struct trace_stack *stack)
{
    run_guarded(change_treap, &(struct treap_change){lane, stack, true, 0});
    shared_free(stack_bottom(stack), stack->capacity * sizeof(struct trace_frame));
    shared_free(stack, sizeof *stack);
}

void stack_mend(struct trace_lane *lane)
{
    const struct trace_stack *stack = current_stack(lane);
    lane->limit = stack_bottom(stack) + stack->capacity;
    if (lane->top < stack_bottom(stack) || lane->top >= lane->limit)
        lane->top = stack_bottom(stack) + stack->top;
}

static void make_current(struct trace_lane *lane, struct trace_stack *stack)
{
    struct trace_stack *old = current_stack(lane);
    old->top = (uint32_t)(lane->top - stack_bottom(old));
    KEEP_ORDER();
    lane->stack = shared_id(stack);
    KEEP_ORDER();
    stack_mend(lane);
}

/* Merged frames are the topmost of those that are traced. */
static struct trace_frame *first_merged(const struct trace_lane *lane)
{
    struct trace_frame *bottom = stack_bottom(current_stack(lane)), *frame = lane->top;
    while (frame > bottom && (frame->context.flags & FRAME_MERGED || frame->context.node == NODE_LEFT_OUT))
        frame--;
    return frame + 1;
}

/* On the timeline a call that is put aside ends, and begins again later, so that a thread's spans still nest. */
static void put_aside(struct event *event)
{
    struct trace_lane *lane = event->lane;
    struct trace_stack *stack = current_stack(lane);
    for (const struct trace_frame *frame = first_merged(lane); frame <= lane->top; frame++)
        if (frame->context.flags & FRAME_MERGED)
            context_tree_leave(&runtime.memory, frame->context.node);
    for (const struct trace_frame *frame = lane->top; lane->spans && frame > stack_bottom(stack); frame--)
        frames_add_span(event, frame, event->left.wall);
    stack->stopped_at = event->left.on_lane;
}

static void take_up(struct event *event)
{
    struct trace_lane *lane = event->lane;
    struct trace_stack *stack = current_stack(lane);
    for (const struct trace_frame *frame = first_merged(lane); frame <= lane->top; frame++)
        if (frame->context.flags & FRAME_MERGED)
            context_tree_resume(&lane->tree, &runtime.memory, frame[-1].context.node, frame->context.node);
    for (struct trace_frame *frame = lane->top; lane->spans && frame > stack_bottom(stack); frame--)
        frame->wall_start = event->left.wall;
    uint64_t shift = event->left.on_lane - stack->stopped_at;
    lane->deducted += shift;
    lane->shifted += shift;
    event->left.on_lane -= shift;
    event->now.on_lane -= shift;
}

/* A handler on its own stack is still a call from the frame that it interrupted, and runs on the same clock. */
static void begin_handler(struct event *event, struct trace_stack *handlers)
{
    struct trace_lane *lane = event->lane;
    struct trace_context *root = &stack_bottom(handlers)->context;
    *root = lane->top->context;
    root->flags &= FRAME_MERGED;
    stack_bottom(handlers)->children = 0;
    handlers->interrupted = lane->stack;
    make_current(lane, handlers);
}

static void end_handler(struct event *event)
{
    struct trace_lane *lane = event->lane;
    struct trace_stack *handlers = current_stack(lane);
    frames_unwind(event, stack_bottom(handlers));
    make_current(lane, stack_at(handlers->interrupted));
    lane->top->children += stack_bottom(handlers)->children;
    stack_destroy(lane, handlers);
}

void stack_switch(struct event *event, struct trace_stack *stack)
{
    struct trace_lane *lane = event->lane;
    if (stack == current_stack(lane))
        return;
    lane->stack_switches++;
    if (current_stack(lane)->kind == STACK_OF_SIGNALS)
        end_handler(event);
    struct trace_stack *old = current_stack(lane);
    if (stack->kind == STACK_OF_SIGNALS) {
        begin_handler(event, stack);
    } else if (stack != old) {
        put_aside(event);
        make_current(lane, stack);
        take_up(event);
        if (old->top == 0 && old->kind != STACK_OF_THREAD)
            stack_destroy(lane, old);
    }
}

void stacks_close_all(struct event *event)
{
    struct trace_lane *lane = event->lane;
    uint64_t switches = lane->stack_switches;
    do {
        while (lane->top > stack_bottom(current_stack(lane)))
            frames_pop(event, event->left);
        struct trace_stack *next = stack_above(lane, 0);
        stack_switch(event, next && next != current_stack(lane) ? next : stack_at(lane->thread_stack));
    } while (lane->other_stacks || lane->top > stack_bottom(current_stack(lane)));
    lane->stack_switches = switches;
}
