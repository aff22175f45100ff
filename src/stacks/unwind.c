#include "stacks/unwind_state.h"

struct unwinder *unwinder_create(struct process_table *processes)
{
    struct unwinder *unwinder = memory_zeroed(1, sizeof *unwinder);
    unwind_rules_init(&unwinder->rules, processes);
    return unwinder;
}

void unwinder_destroy(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    unwind_rules_deinit(&unwinder->rules);
    vector_deinit(&unwinder->frames);
    vector_deinit(&unwinder->locations);
    id_map_deinit(&unwinder->framed_leaves);
    id_map_deinit(&unwinder->seen_calls);
    for (size_t i = 0; i < UNWIND_RECENT_PATHS; i++) {
        vector_deinit(&unwinder->recent[i].steps);
        vector_deinit(&unwinder->recent[i].frames);
    }
    free(unwinder);
}

void unwinder_forget_stacks(struct unwinder *unwinder)
{
    for (size_t i = 0; i < UNWIND_RECENT_PATHS; i++)
        unwinder->recent[i].steps.count = 0;
}

struct rule_context unwinder_context(const struct unwinder *unwinder, struct unwind_moment moment, enum isa isa)
{
    const struct process_table *processes = unwinder->rules.processes;
    uint32_t process = processes->profile->threads.items[moment.thread].process;
    return (struct rule_context){unwind_cpu_of(isa), process, processes->states.items[process].layout, moment.time};
}

uint64_t unwinder_address_mask(const struct unwinder *unwinder, const struct rule_context *context)
{
    /* The code fills the bits above the kernel's address width, and no code lies above the highest mapping. */
    uint64_t end = address_space_end(&unwinder->rules.processes->states.items[context->process].space);
    return context->cpu && context->cpu->isa == ISA_AARCH64 && end ? UINT64_MAX >> __builtin_clzll(end) : UINT64_MAX;
}

struct unwound_stack unwinder_finish(struct unwinder *unwinder, struct unwind_moment moment, uint64_t pc,
                                     enum stack_end end)
{
    struct process_table *processes = unwinder->rules.processes;
    struct profile *profile = processes->profile;
    id_vector *locations = &unwinder->locations;
    if (locations->count == 0) {
        uint32_t process = profile->threads.items[moment.thread].process;
        vector_push(locations, process_table_locate(processes, process, pc, LOCATION_EXECUTING, moment.time));
    }

    struct recent_path *recent = unwinder_recent_path(unwinder, moment);
    size_t count = locations->count, shared = 0;
    size_t comparable = recent->end == end ? MIN(count, recent->steps.count) : 0;
    while (shared < comparable && recent->steps.items[shared].location == locations->items[count - 1 - shared])
        shared++;
    recent->end = end;
    recent->steps.count = shared;
    uint32_t stack = shared ? recent->steps.items[shared - 1].stack : end;
    for (size_t i = count - shared; i-- > 0;) {
        stack = profile_stack(profile, stack, locations->items[i]);
        vector_push(&recent->steps, (struct stack_step){locations->items[i], stack});
    }
    return (struct unwound_stack){stack, end};
}

/* Adds the address's location, unless no caller can have left it. */
static const struct unwind_rule *accept_address(struct unwinder *unwinder, const struct rule_context *context,
                                                uint64_t runtime_addr, bool is_return, uint8_t refused_flags)
{
    const struct unwind_rule *rule = unwind_rules_find(&unwinder->rules, context, runtime_addr, is_return);
    if (!rule || rule->flags & refused_flags)
        return nullptr;
    vector_push(&unwinder->locations, rule->location);
    return rule;
}

static void insert_gap(struct unwinder *unwinder)
{
    uint32_t caller = *vector_last(&unwinder->locations);
    *vector_last(&unwinder->locations) =
        profile_named_location(unwinder->rules.processes->profile, "", MODULE_UNKNOWN, "[missing frames]");
    vector_push(&unwinder->locations, caller);
}

enum stack_end unwinder_follow_chain(struct unwinder *unwinder, const struct rule_context *context,
                                     const struct call_chain *chain, size_t first, struct unwind_rule callee)
{
    uint64_t mask = unwinder_address_mask(unwinder, context);
    uint8_t refused = chain->from_frame_pointers ? RULE_NOT_AFTER_CALL : 0;
    enum stack_end end = chain->end_if_open;
    bool has_gap = false, at_base = false;
    for (size_t i = first; i < chain->count && !(at_base && chain->from_frame_pointers); i++) {
        bool skips = chain->from_frame_pointers && callee.flags & RULE_OFF_FP_CHAIN;
        const struct unwind_rule *rule;
        if (i == 1 && skips && chain->link_register && callee.kind == RULE_FROM_SP && !callee.return_offset &&
            (rule = accept_address(unwinder, context, chain->link_register & mask, true, refused)))
            skips = rule->flags & RULE_OFF_FP_CHAIN;
        bool is_return = i > 0 && (skips || !(callee.flags & RULE_INTERRUPTS));
        rule = accept_address(unwinder, context, chain->runtime_addrs[i] & mask, is_return,
                              refused | (skips ? RULE_PLANTED : 0));
        if (!rule) {
            if (end != STACK_NOT_RECORDED)
                end = chain->from_frame_pointers ? STACK_CHAIN_ENDED : STACK_BAD_FRAME;
            break;
        }
        callee = *rule;
        at_base = rule->kind == RULE_STOP && rule->end == STACK_WHOLE && !(rule->flags & RULE_NOT_AFTER_CALL);
        if (skips)
            insert_gap(unwinder);
        has_gap |= skips;
    }
    if (at_base && end != STACK_NOT_RECORDED)
        end = has_gap ? STACK_CHAIN_ENDED : STACK_WHOLE;
    return end;
}

struct unwound_stack unwinder_check_chain(struct unwinder *unwinder, struct unwind_moment moment,
                                          const struct call_chain *chain)
{
    struct rule_context context = unwinder_context(unwinder, moment, chain->isa);
    unwinder->locations.count = 0;
    enum stack_end end = unwinder_follow_chain(unwinder, &context, chain, 0, (struct unwind_rule){});
    return unwinder_finish(unwinder, moment, chain->runtime_addrs[0], end);
}
