/* The inside of an unwinder, shared by the walk over stack memory and the check of ready-made chains. */
#pragma once
#include "stacks/unwind_rules.h"

enum { UNWIND_RECENT_PATHS = 16 };

/* One frame of the walk in progress. Only sp and fp are carried along; any other register is worked out from the
 * inner frames in the rare case that a rule asks for it. */
struct walk_frame {
    struct unwind_rule rule;
    uint64_t pc, sp, fp;
    bool fp_is_known;
    bool sp_is_loose;
    bool interrupted; /* Its pc is an executing address, and its scratch registers are intact. */
};

struct stack_step {
    uint32_t location, stack;
};

typedef VECTOR(struct walk_frame) frame_vector;

/* A stack that was interned lately, outermost first. The next one of that thread usually starts the same way. */
struct recent_path {
    enum stack_end end;
    VECTOR(struct stack_step) steps;
    frame_vector frames; /* Of the last walk, innermost first. */
    uint32_t layout;     /* Of its process. */
};

struct unwinder {
    struct unwind_rules rules;
    frame_vector frames;
    id_vector locations; /* Innermost first. */
    /* What clear stacks showed of leaves whose code is unknown: locations that have a frame, and calls to them. */
    struct id_map framed_leaves, seen_calls;
    struct recent_path recent[UNWIND_RECENT_PATHS];
};

static inline struct recent_path *unwinder_recent_path(struct unwinder *unwinder, struct unwind_moment moment)
{
    return &unwinder->recent[moment.thread % UNWIND_RECENT_PATHS];
}

struct rule_context unwinder_context(const struct unwinder *unwinder, struct unwind_moment moment, enum isa isa);
/* What is left of a return address without its pointer authentication code. */
uint64_t unwinder_address_mask(const struct unwinder *unwinder, const struct rule_context *context);
/* Adds the sound addresses of a chain from `first` on, which is where `callee` returns to. Gives the stack's root. */
enum stack_end unwinder_follow_chain(struct unwinder *unwinder, const struct rule_context *context,
                                     const struct call_chain *chain, size_t first, struct unwind_rule callee);
/* Interns `locations`. If there are none, the stack is just `pc`, which lies in no mapping. */
struct unwound_stack unwinder_finish(struct unwinder *unwinder, struct unwind_moment moment, uint64_t pc,
                                     enum stack_end end);
