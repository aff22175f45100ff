/* Turns the threads' contexts and counters into rows of the profile. */
#include "profile/naming.h"
#include "stacks/replay_runs.h"

#include <assert.h>

static const struct context *context_at(const struct replay_thread *thread, uint32_t id)
{
    return &thread->table.contexts.items[id];
}

static const struct edge *edge_of(const struct replay_thread *thread, uint32_t context)
{
    return &thread->table.edges.items[context_at(thread, context)->edge];
}

static bool is_method(const struct replay_thread *thread, uint32_t context)
{
    return !stack_is_root(context) && edge_of(thread, context)->method != NO_ID;
}

static uint32_t callee_location(struct replay *replay, const struct edge *edge)
{
    return edge->method != NO_ID ? edge->method : replay_entry_location(replay, edge->entry);
}

/* The stack for a location in the context's function. The context must have its `callers`. */
static uint32_t stack_in(struct replay_thread *thread, uint32_t context, uint32_t location)
{
    struct profile *profile = thread->replay->profile;
    uint32_t stack = profile_stack(profile, context_at(thread, context)->callers, location);
    if (thread->replay->options.methods_beneath)
        return stack;
    AUTO_VECTOR id_vector methods = {};
    for (; is_method(thread, context); context = context_at(thread, context)->parent)
        vector_push(&methods, edge_of(thread, context)->method);
    while (methods.count)
        stack = profile_stack(profile, stack, methods.items[--methods.count]);
    return stack;
}

/* The parent must have its own. Until the end, another site may yet join a recursive context. */
static uint32_t make_callers(struct replay_thread *thread, uint32_t id, bool is_final)
{
    struct replay *replay = thread->replay;
    const struct context *context = context_at(thread, id);
    const struct edge *edge = edge_of(thread, id);
    uint32_t parent_callers = context_at(thread, context->parent)->callers;
    if (edge->method != NO_ID && replay->options.methods_beneath)
        return profile_stack(replay->profile, parent_callers, edge->method);
    if (edge->method != NO_ID || stack_is_root(context->parent))
        return parent_callers;
    bool lineless = is_final ? context->has_several_sites : context->recursive;
    return stack_in(thread, context->parent,
                    lineless ? replay_lineless_location(replay, edge->site) : replay_site_location(replay, edge->site));
}

static uint32_t make_function_stack(struct replay_thread *thread, uint32_t id)
{
    return profile_stack(thread->replay->profile, context_at(thread, context_at(thread, id)->parent)->function_stack,
                         callee_location(thread->replay, edge_of(thread, id)));
}

static uint32_t *stack_field(struct replay_thread *thread, uint32_t id, bool of_functions)
{
    struct context *context = &thread->table.contexts.items[id];
    return of_functions ? &context->function_stack : &context->callers;
}

/* Fills in one of the two stacks of the current context, and of its ancestors. */
static uint32_t current_context(struct replay_thread *thread, bool of_functions)
{
    assert(thread->attached > 0);
    uint32_t current = thread->fiber.frames.items[thread->attached - 1].context;
    if (*stack_field(thread, current, of_functions) != NO_ID)
        return current;
    AUTO_VECTOR id_vector path = {};
    for (uint32_t id = current; *stack_field(thread, id, of_functions) == NO_ID; id = context_at(thread, id)->parent)
        vector_push(&path, id);
    replay_lock(thread->replay);
    while (path.count) {
        uint32_t id = path.items[--path.count];
        *stack_field(thread, id, of_functions) =
            of_functions ? make_function_stack(thread, id) : make_callers(thread, id, false);
    }
    replay_unlock(thread->replay);
    return current;
}

uint32_t replay_stack(struct replay_thread *thread, uint32_t location)
{
    uint32_t context = current_context(thread, false);
    replay_lock(thread->replay);
    uint32_t stack = stack_in(thread, context, location);
    replay_unlock(thread->replay);
    return stack;
}

uint32_t replay_function_stack(struct replay_thread *thread)
{
    return context_at(thread, current_context(thread, true))->function_stack;
}

/* Each edge's two locations, made before naming. */
static void add_edge_locations(struct replay_thread *thread, id_vector *callees)
{
    vector_for_each (edge, &thread->table.edges) {
        if (edge->site)
            replay_site_location(thread->replay, edge->site);
        vector_push(callees, callee_location(thread->replay, edge));
    }
}

static uint32_t method_call_stack(struct replay_thread *thread, uint32_t id)
{
    if (thread->replay->options.methods_beneath)
        return context_at(thread, id)->callers;
    return stack_in(thread, id, replay_entry_location(thread->replay, edge_of(thread, id)->entry));
}

static void add_context_rows(struct replay_thread *thread, uint32_t id, struct run_maker *runs, const uint32_t *callees)
{
    struct profile *profile = thread->replay->profile;
    const struct context_table *table = &thread->table;
    const struct context *context = context_at(thread, id);
    uint64_t calls = context_cell_value(table, context->calls_cell);
    if (calls && !profile->window.active) {
        uint32_t stack = is_method(thread, id) ? method_call_stack(thread, id)
                                               : profile_add_stack(profile, context->callers, callees[context->edge]);
        vector_push(&profile->call_counts, (struct call_count){thread->profile_thread, stack, calls});
    }
    run_maker_find_costs(runs, table, context);
    bool is_plain = !is_method(thread, id) || thread->replay->options.methods_beneath;
    vector_for_each (cost, &runs->costs) {
        uint32_t stack = is_plain ? profile_add_stack(profile, context->callers, cost->location)
                                  : stack_in(thread, id, cost->location);
        profile_add_cost(profile, (struct cost){thread->profile_thread, stack, thread->replay->options.metric,
                                                .value = (int64_t)cost->value});
    }
}

static void add_edges_and_totals(struct replay_thread *thread, const uint32_t *callees)
{
    struct replay *replay = thread->replay;
    struct profile *profile = replay->profile;
    context_keep_totals(thread);
    struct function_total key = {.thread = thread->profile_thread, .metric = replay->options.metric};
    vector_for_each (edge, &thread->table.edges) {
        struct activity *activity = &thread->table.activities.items[edge->callee_activity];
        struct function_total called = key, calling = key;
        called.location = *callees++;
        called.calls = edge->calls;
        called.total = (int64_t)activity->total;
        activity->total = 0; /* The function's first edge carries all of it. */
        vector_push(&profile->totals, called);
        if (!edge->site && edge->method == NO_ID)
            continue;
        calling.location =
            edge->site ? replay_site_location(replay, edge->site) : replay_entry_location(replay, edge->entry);
        calling.calls_made = edge->calls;
        vector_push(&profile->totals, calling);
        vector_push(&profile->edges, (struct call_edge){key.thread, calling.location, called.location, key.metric,
                                                        edge->calls, (int64_t)edge->total});
    }
}

bool replay_name_ahead(struct replay *replay)
{
    replay_lock(replay);
    bool is_time = replay->blocks.count == replay->blocks_at_last_look && replay->located_blocks < replay->blocks.count;
    replay->blocks_at_last_look = replay->blocks.count;
    if (is_time) {
        replay_locate_instructions(replay);
        profile_name_locations(replay->profile);
    }
    replay_unlock(replay);
    return is_time;
}

void replay_finish(struct replay *replay)
{
    struct profile *profile = replay->profile;
    AUTO_VECTOR VECTOR(struct replay_thread *) threads = {};
    AUTO_VECTOR id_vector callees = {};
    bool has_counts = false, has_merged = false;
    vector_for_each (thread, &replay->threads) {
        if ((*thread)->profile_thread == NO_ID)
            continue;
        replay_restart(*thread, STACK_WHOLE);
        add_edge_locations(*thread, &callees);
        vector_push(&threads, *thread);
        has_counts |= (*thread)->table.cells.count > 1 + (*thread)->table.contexts.count - STACK_ROOT_COUNT;
        has_merged |= (*thread)->table.keeps_totals;
        profile_add_figure(profile, OWNER_THREAD, (*thread)->profile_thread, "deepest_stack_frames", "count",
                           (int64_t)(*thread)->deepest, true);
    }

    CLEANUP(run_maker_deinit) struct run_maker runs = {};
    if (has_counts || replay->options.lists_never_ran)
        replay_locate_instructions(replay);
    profile_name_locations(profile);
    if (replay->options.lists_never_ran)
        replay_list_never_ran(profile);
    if (has_counts)
        run_maker_init(&runs, replay);

    /* Callers come first, so that the far more numerous leaves need no hashing. */
    vector_for_each (thread, &threads)
        for (uint32_t id = STACK_ROOT_COUNT; id < (*thread)->table.contexts.count; id++)
            if (context_at(*thread, id)->callers == NO_ID)
                (*thread)->table.contexts.items[id].callers = make_callers(*thread, id, true);
    size_t first_callee = 0;
    vector_for_each (thread, &threads) {
        for (uint32_t id = STACK_ROOT_COUNT; id < (*thread)->table.contexts.count; id++)
            add_context_rows(*thread, id, &runs, callees.items + first_callee);
        if (has_merged && !profile->window.active && (*thread)->table.edges.count)
            add_edges_and_totals(*thread, callees.items + first_callee);
        first_callee += (*thread)->table.edges.count;
        context_table_deinit(&(*thread)->table);
    }
}
