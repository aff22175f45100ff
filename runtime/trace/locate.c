/* Hooks are not told of longjmp, of an exception under clang, or of a switch of stacks. All are found out from the
 * stack pointer: a call is over once a frame begins at or above its own, and a frame far from every open call is on
 * another stack. */
#include "runtime.h"

#include <signal.h>

enum {
    WORD = sizeof(uint64_t),
    NEAR = 512,                /* Less than a signal frame, and than any stack. */
    PLAUSIBLE = 8 << 10,       /* What code without hooks may well put between two calls that have them. */
    FARTHEST = 64 << 20,       /* On one stack. */
    LONGEST_PROLOGUE = 1024,   /* Before a function's own hook. */
    RETURN_SLOTS_CHECKED = 16, /* Of the newest frames. */
    MOST_CANDIDATES = 4,
};

#if defined(__x86_64__)
constexpr bool CALLS_PUSH_RETURN_ADDRESS = true;
#else
constexpr bool CALLS_PUSH_RETURN_ADDRESS = false;
#endif

static uint64_t word_at(uint64_t address)
{
    return *(const volatile uint64_t *)address;
}

/* The address of the first word that has this disguise, from `start` up, or 0. */
static uint64_t find_word(uint64_t start, uint64_t size, uint64_t disguised)
{
    for (uint64_t address = start & -WORD; address < start + size; address += WORD) {
        if (address % SMALLEST_PAGE == 0 && !is_readable(address))
            break;
        if (disguise(word_at(address)) == disguised)
            return address;
    }
    return 0;
}

/* The frame's extent. */

/* The return address lies right under the top frame. But an unoptimised function may keep a copy of it there. */
static bool is_called_by_top(const struct event *event)
{
    const struct trace_frame *top = event->lane->top;
    if (!CALLS_PUSH_RETURN_ADDRESS || top->sp - event->sp - 1 >= SMALLEST_PAGE ||
        word_at(top->sp - WORD) != event->call_site)
        return false;
    uint64_t framed_cfa = event->fp + 2 * WORD;
    return framed_cfa <= top->sp || framed_cfa > current_stack(event->lane)->base ||
           word_at(framed_cfa - WORD) != event->call_site;
}

/* 0 if the unwind tables do not say. */
static uint64_t cfa_from_tables(const struct event *event)
{
    const struct trace_place *place = place_of_call(event->lane, event->site, FACT_FRAME);
    if (!place || place->frame_rule == FRAME_RULE_UNKNOWN)
        return 0;
    return (place->frame_rule == FRAME_RULE_SP ? event->sp : event->fp) + (uint64_t)(int64_t)place->frame_offset;
}

static uint64_t find_cfa(const struct event *event)
{
    if (!event->function)
        return event->sp + WORD;
    const struct trace_frame *top = event->lane->top;
    if (top->sp == event->sp && top->call_site == event->call_site)
        return top->cfa;
    if (is_called_by_top(event))
        return top->sp;
    uint64_t cfa = cfa_from_tables(event);
    if (cfa)
        return cfa;
    uint64_t slot = find_word(event->sp, FARTHEST, disguise(event->call_site));
    return (slot ? slot : event->sp) + WORD;
}

/* Which stack. */

struct candidate {
    struct trace_stack *stack;
    struct trace_frame *frame; /* The newest that would be alive. */
    uint64_t distance;         /* To it, or 0 if the frame after it has the same CFA. */
};

struct candidates {
    struct candidate nearest_first[MOST_CANDIDATES];
    size_t count;
};

static struct trace_frame *newest_above(struct trace_frame *bottom, struct trace_frame *top, uint64_t address)
{
    if (top->cfa > address)
        return top;
    while (top - bottom > 1) {
        struct trace_frame *middle = bottom + (top - bottom) / 2;
        *(middle->cfa > address ? &bottom : &top) = middle;
    }
    return bottom;
}

static void add_candidate(const struct trace_lane *lane, struct trace_stack *stack, uint64_t address,
                          struct candidates *all)
{
    for (size_t i = 0; i < all->count; i++)
        if (all->nearest_first[i].stack == stack)
            return;
    if (!stack || !stack->base)
        return;
    struct trace_frame *top = stack_top(lane, stack), *frame = newest_above(stack_bottom(stack), top, address);
    uint64_t distance = frame->sp > address ? frame->sp - address : address - frame->sp;
    if (frame < top && frame[1].cfa == address)
        distance = 0;
    size_t row = all->count++;
    for (; row > 0 && all->nearest_first[row - 1].distance > distance; row--)
        all->nearest_first[row] = all->nearest_first[row - 1];
    all->nearest_first[row] = (struct candidate){stack, frame, distance};
}

/* A fiber's stack may be an array on another stack, so the next base up is not always the answer. */
static void find_candidates(const struct trace_lane *lane, uint64_t address, struct candidates *all)
{
    all->count = 0;
    add_candidate(lane, current_stack(lane), address, all);
    if (!lane->other_stacks)
        return;
    struct trace_stack *next = stack_above(lane, address);
    add_candidate(lane, next, address, all);
    add_candidate(lane, next ? stack_above(lane, next->base + 1) : nullptr, address, all);
    add_candidate(lane, shared_at(lane->thread_stack), address, all);
}

static struct trace_stack *stack_with_base(struct trace_lane *lane, enum trace_stack_kind kind, uint64_t base,
                                           bool began_earlier)
{
    struct trace_stack *stack = stack_above(lane, base);
    if (stack && stack->base == base && (stack->kind == STACK_OF_SIGNALS) == (kind == STACK_OF_SIGNALS))
        return stack;
    return stack_create(lane, kind, base, stack_root(began_earlier)) ?: current_stack(lane);
}

/* No gap or guard page lies between the address and the candidate's frame. */
static bool is_contiguous(const struct candidate *candidate, uint64_t address)
{
    uint64_t low = MIN(address, candidate->frame->sp), high = MAX(address, candidate->frame->sp);
    uint64_t thread_storage = (uint64_t)&this_thread; /* Which caps a thread's stack. */
    if (high - low > FARTHEST || (low < thread_storage && thread_storage < high))
        return false;
    for (uint64_t page = roundup(low, SMALLEST_PAGE); page < high; page += SMALLEST_PAGE)
        if (!is_readable(page))
            return false;
    return true;
}

/* The base of the stack that makecontext prepared, if it is within a page above the address. */
static uint64_t find_makecontext_base(const struct candidates *all, uint64_t address)
{
    uint64_t reach = SMALLEST_PAGE;
    if (all->count && all->nearest_first[0].frame->sp > address)
        reach = MIN(reach, all->nearest_first[0].distance);
    uint64_t slot = find_word(address - WORD, reach, runtime.makecontext_return);
    return slot ? slot + WORD : 0;
}

/* For a call that is not near any open one. The evidence goes from certain to likely. */
static struct trace_stack *find_distant_stack(const struct event *event, const struct candidates *all, uint64_t cfa)
{
    struct trace_lane *lane = event->lane;
    stack_t handlers;
    if (!lane->outer && system_call(SYS_sigaltstack, 0, (long)&handlers, 0, 0) == 0 && (handlers.ss_flags & SS_ONSTACK))
        return stack_with_base(lane, STACK_OF_SIGNALS, (uint64_t)handlers.ss_sp + handlers.ss_size, false);

    const struct candidate *nearest = all->nearest_first, *end = nearest + all->count;
    uint64_t context_base = find_makecontext_base(all, cfa);
    if (all->count == 1 && !context_base && nearest->distance <= PLAUSIBLE)
        return nearest->stack;
    for (const struct candidate *candidate = nearest; candidate < end; candidate++)
        if (candidate->frame->sp >= cfa && candidate->distance <= FARTHEST &&
            calls_share_function(lane, candidate->frame->site, event->call_site) && is_contiguous(candidate, cfa))
            return candidate->stack;

    struct trace_stack *own = shared_at(lane->thread_stack);
    if (!context_base) {
        if (!own->base)
            return own;
        /* Where fibers are made by other means, their stacks may lie side by side with nothing between them. */
        for (const struct candidate *candidate = nearest; candidate < end; candidate++)
            if ((candidate->stack->kind == STACK_OF_THREAD || candidate->frame->sp >= cfa) &&
                (candidate->stack->kind != STACK_OF_UNKNOWN_ORIGIN || candidate->distance <= PLAUSIBLE) &&
                candidate->stack->kind != STACK_OF_SIGNALS && is_contiguous(candidate, cfa))
                return candidate->stack;
    }
    /* A fiber that has come from another thread has left its callers there. */
    return stack_with_base(lane, context_base ? STACK_OF_MAKECONTEXT : STACK_OF_UNKNOWN_ORIGIN,
                           context_base ? context_base : cfa, call_is_from_traced_function(lane, event->call_site));
}

/* The newest of these frames whose return address, and those of its callers, are still in place. A frame that was
 * unwound can lie above a new one if its caller has since called through code without hooks. */
static struct trace_frame *newest_intact(const struct trace_stack *stack, struct trace_frame *newest)
{
    if (!CALLS_PUSH_RETURN_ADDRESS || stack->kind != STACK_OF_THREAD)
        return newest;
    struct trace_frame *frame = newest;
    for (int i = 0; i < RETURN_SLOTS_CHECKED && frame->cfa != UINT64_MAX; i++, frame--)
        if (word_at(frame->cfa - WORD) != frame->call_site)
            newest = frame - 1;
    return newest;
}

static void settle_on_caller(struct event *event, const struct candidates *all, uint64_t cfa)
{
    struct trace_lane *lane = event->lane;
    struct trace_stack *stack;
    if (disguise(event->call_site) == runtime.makecontext_return)
        stack = stack_with_base(lane, STACK_OF_MAKECONTEXT, cfa, false);
    else if (all->count && all->nearest_first[0].distance <= NEAR)
        stack = all->nearest_first[0].stack;
    else
        stack = find_distant_stack(event, all, cfa);
    stack_switch(event, stack);
    if (stack->base < cfa)
        stack_set_base(lane, stack, cfa);
    frames_unwind(event, newest_intact(stack, newest_above(stack_bottom(stack), lane->top, cfa)));
}

/* Whether the hook lies in the function that has the machine's frame, and not at the start of the one that it names.
 * It lies in whichever of the two starts last before it. */
static bool is_inlined_in(const struct event *event, const struct trace_frame *container)
{
    uint64_t start = container->function ? container->function : container->site;
    if (!event->function || event->call_site != container->call_site || event->site == container->site)
        return false;
    return event->site - event->function > LONGEST_PROLOGUE || (event->function <= start && start <= event->site);
}

uint64_t locate_caller(struct event *event)
{
    struct trace_lane *lane = event->lane;
    uint64_t cfa = find_cfa(event);
    struct candidates all;
    find_candidates(lane, cfa, &all);
    const struct candidate *nearest = all.nearest_first;
    const struct trace_frame *top = all.count ? stack_top(lane, nearest->stack) : nullptr;
    if (!top || nearest->frame == top || nearest->frame[1].cfa != cfa || !is_inlined_in(event, nearest->frame + 1)) {
        settle_on_caller(event, &all, cfa);
        return cfa;
    }
    /* One hook cannot be open twice in one frame. */
    const struct trace_frame *caller = nearest->frame + 1;
    while (caller < top && caller[1].cfa == cfa && caller[1].site != event->site)
        caller++;
    stack_switch(event, nearest->stack);
    frames_unwind(event, caller);
    return cfa;
}

void locate_requester(struct event *event)
{
    struct candidates all;
    find_candidates(event->lane, event->sp, &all);
    event->call_site = event->site;
    settle_on_caller(event, &all, event->sp);
}

/* Returns. */

static struct trace_frame *returning_frame(const struct event *event, const struct candidate *candidate)
{
    struct trace_frame *frame = candidate->frame;
    if (event->site == event->call_site) { /* The frame has gone already. */
        bool has_next = frame < stack_top(event->lane, candidate->stack);
        if (has_next && frame[1].function == event->function && event->sp - frame[1].cfa <= NEAR)
            return frame + 1;
    }
    for (uint64_t cfa = frame->cfa; frame->cfa == cfa && cfa != UINT64_MAX; frame--)
        if (frame->function == event->function && (event->function || frame->sp == event->sp))
            return frame;
    return nullptr;
}

struct trace_frame *locate_returning(struct event *event)
{
    struct candidates all;
    find_candidates(event->lane, event->sp, &all);
    for (const struct candidate *candidate = all.nearest_first; candidate < all.nearest_first + all.count;
         candidate++) {
        struct trace_frame *frame = returning_frame(event, candidate);
        if (!frame)
            continue;
        /* Either alloca has moved the stack pointer, or this is the same function on another stack. */
        if (frame <= candidate->frame && candidate->distance > PLAUSIBLE) {
            uint64_t cfa = cfa_from_tables(event);
            if (cfa && cfa != frame->cfa)
                continue;
        }
        stack_switch(event, candidate->stack);
        return frame;
    }
    return nullptr;
}

/* A function that calls setjmp is never inlined. For one that catches, the debug information tells. */
static const struct trace_frame *without_dead_inlined_calls(const struct event *event, const struct trace_frame *newest,
                                                            bool is_catch)
{
    const struct trace_frame *frame = newest;
    size_t calls = 0;
    for (; frame->cfa == newest->cfa; frame--)
        calls += !(frame->context.flags & FRAME_ZONE);
    if (calls <= 1)
        return newest;
    size_t alive = 1;
    if (is_catch) {
        const struct trace_place *place = place_of_call(event->lane, event->site, FACT_INLINING);
        alive = place && place->inline_depth ? place->inline_depth : calls;
    }
    for (; frame < newest && ((frame[1].context.flags & FRAME_ZONE) || alive-- > 0); frame++)
        continue;
    return frame;
}

void locate_landing(struct event *event, bool is_catch)
{
    struct candidates all;
    find_candidates(event->lane, event->sp, &all);
    const struct candidate *nearest = all.nearest_first;
    if (!all.count || nearest->distance > PLAUSIBLE)
        return;
    const struct trace_frame *survivor = nearest->frame;
    bool lands_in_it = survivor->cfa != UINT64_MAX && survivor->sp <= event->sp;
    stack_switch(event, nearest->stack);
    frames_unwind(event, lands_in_it ? without_dead_inlined_calls(event, survivor, is_catch) : survivor);
}
