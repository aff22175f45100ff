/* A thread's calling contexts and their counters.
 *
 * A context is a path of edges, so two calls from different lines of one function differ. In a recursion that would
 * double the contexts at each level, so there, calls from the same inlined functions share one. */
#include "stacks/replay_internal.h"

enum activity_kind { ACTIVITY_FUNCTION, ACTIVITY_METHOD, ACTIVITY_NO_CALLER };

/* How many frames are searched for an earlier call of the same function. */
enum { LONGEST_RECURSION = 128 };
enum { FIRST_RECENT_CALLS = 16, MAX_RECENT_CALLS = 16384 };

static void resize_recent_calls(struct context_table *table, uint32_t count)
{
    free(table->recent_calls);
    table->recent_calls = memory_zeroed(count, sizeof *table->recent_calls);
    table->recent_call_mask = count - 1;
}

void context_table_init(struct context_table *table)
{
    resize_recent_calls(table, FIRST_RECENT_CALLS);
    for (uint32_t root = 0; root < STACK_ROOT_COUNT; root++)
        vector_push(&table->contexts,
                    (struct context){.parent = NO_ID, .edge = NO_ID, .callers = root, .function_stack = root});
    vector_push(&table->cells, 0); /* So that no page is at 0. */
}

void context_table_deinit(struct context_table *table)
{
    vector_deinit(&table->contexts);
    vector_deinit(&table->edges);
    vector_deinit(&table->activities);
    vector_deinit(&table->cells);
    id_map_deinit(&table->children);
    id_map_deinit(&table->edge_ids);
    id_map_deinit(&table->recursive_edges);
    id_map_deinit(&table->activity_ids);
    id_map_deinit(&table->families);
    id_map_deinit(&table->carries);
    free(table->recent_calls);
    table->recent_calls = nullptr;
}

/* `from` is a caller's activity, or the complement of an enum activity_kind. */
static uint32_t find_activity(struct context_table *table, uint32_t from, uint32_t id)
{
    uint32_t activity = id_map_intern(&table->activity_ids, id_pair(from, id), (uint32_t)table->activities.count);
    if (activity == table->activities.count)
        vector_push(&table->activities, (struct activity){.merged_context = NO_ID, .family = NO_ID});
    return activity;
}

static uint32_t function_activity(struct context_table *table, const struct replay_block *block)
{
    return find_activity(table, ~(uint32_t)ACTIVITY_FUNCTION, block->callee_key);
}

static uint32_t function_family(struct replay_thread *thread, const struct replay_block *block)
{
    struct context_table *table = &thread->table;
    uint32_t id = function_activity(table, block), *family = &table->activities.items[id].family;
    if (*family == NO_ID)
        *family = id_map_intern(&table->families, replay_function_class(thread->replay, block), id);
    return *family;
}

static void prepare_for_totals(struct replay_thread *thread, struct edge *edge)
{
    bool is_method = edge->method != NO_ID;
    const struct replay_block *caller = is_method ? edge->entry : edge->site;
    edge->callee_family = is_method ? edge->callee_activity : function_family(thread, edge->entry);
    uint32_t from = caller ? function_family(thread, caller) : ~(uint32_t)ACTIVITY_NO_CALLER;
    edge->pair_activity = find_activity(&thread->table, from, edge->callee_family);
}

static uint32_t find_edge(struct replay_thread *thread, const struct replay_frame *frame)
{
    struct context_table *table = &thread->table;
    uint32_t id = id_map_intern(&table->edge_ids, edge_key(frame), (uint32_t)table->edges.count);
    if (id < table->edges.count)
        return id;
    bool is_method = frame->kind == FRAME_METHOD;
    struct edge edge = {
        .site = frame->site,
        .entry = frame->entry,
        .method = is_method ? frame->method : NO_ID,
        .recursive_edge = NO_ID,
    };
    edge.callee_activity = is_method ? find_activity(table, ~(uint32_t)ACTIVITY_METHOD, frame->method)
                                     : function_activity(table, frame->entry);
    if (table->keeps_totals)
        prepare_for_totals(thread, &edge);
    vector_push(&table->edges, edge);
    return id;
}

static void spend(struct replay_thread *thread)
{
    atomic_fetch_add_explicit(&thread->replay->contexts_used, 1, memory_order_relaxed);
}

static uint32_t add_context(struct replay_thread *thread, uint32_t parent, uint32_t edge, bool recursive)
{
    spend(thread);
    vector_push(&thread->table.contexts, (struct context){.calls_cell = (uint32_t)thread->table.cells.count,
                                                          .parent = parent,
                                                          .edge = edge,
                                                          .callers = NO_ID,
                                                          .function_stack = NO_ID,
                                                          .recursive = recursive});
    vector_push(&thread->table.cells, 0);
    return (uint32_t)thread->table.contexts.count - 1;
}

/* Past the budget each function has one context with no callers, and each method one above that of its function. */
static uint32_t merged_context(struct replay_thread *thread, uint32_t edge_id)
{
    struct context_table *table = &thread->table;
    const struct edge edge = table->edges.items[edge_id];
    context_keep_totals(thread);
    if (edge.method == NO_ID) {
        uint32_t *context = &table->activities.items[edge.callee_activity].merged_context;
        if (*context == NO_ID)
            *context = add_context(thread, STACK_CONTEXTS_MERGED, edge_id, false);
        return *context;
    }
    struct replay_frame root = {.entry = edge.entry, .kind = FRAME_ROOT};
    uint32_t parent = merged_context(thread, find_edge(thread, &root));
    uint32_t context = id_map_intern(&table->children, id_pair(parent, edge_id), (uint32_t)table->contexts.count);
    return context == table->contexts.count ? add_context(thread, parent, edge_id, false) : context;
}

static uint32_t recursive_edge(struct replay_thread *thread, uint32_t edge_id)
{
    struct edge *edge = &thread->table.edges.items[edge_id];
    if (edge->recursive_edge == NO_ID) {
        uint64_t key = hash_pair(replay_site_class(thread->replay, edge->site), edge->callee_activity);
        edge->recursive_edge = id_map_intern(&thread->table.recursive_edges, key, edge_id);
    }
    return edge->recursive_edge;
}

static bool is_recursion(const struct replay_thread *thread, const struct replay_function *callee)
{
    for (size_t i = 1; i <= MIN(thread->attached, LONGEST_RECURSION); i++)
        if (thread->fiber.frames.items[thread->attached - i].entry->enter_key == callee->id)
            return true;
    return false;
}

static uint32_t add_child(struct replay_thread *thread, uint32_t parent, uint32_t edge_id)
{
    struct context_table *table = &thread->table;
    const struct replay *replay = thread->replay;
    if (atomic_load_explicit(&replay->contexts_used, memory_order_relaxed) >= replay->options.max_contexts)
        return merged_context(thread, edge_id);

    const struct edge *edge = &table->edges.items[edge_id];
    bool recursive = edge->site && is_recursion(thread, edge->entry->function);
    uint32_t context = (uint32_t)table->contexts.count;
    if (recursive) /* The complement keeps these keys apart from those of single edges. */
        context = id_map_intern(&table->children, id_pair(parent, ~recursive_edge(thread, edge_id)), context);
    if (context == table->contexts.count)
        add_context(thread, parent, edge_id, recursive);
    else
        table->contexts.items[context].has_several_sites = true;
    id_map_set(&table->children, id_pair(parent, edge_id), context);
    return context;
}

const struct recent_call *context_find(struct replay_thread *thread, const struct replay_frame *frame, uint32_t parent)
{
    struct context_table *table = &thread->table;
    struct recent_call *call = recent_call_slot(table, parent, edge_key(frame));
    if (recent_call_is(call, parent, edge_key(frame)))
        return call;
    uint32_t edge = find_edge(thread, frame), context = id_map_find(&table->children, id_pair(parent, edge));
    if (context == NO_ID)
        context = add_child(thread, parent, edge);
    if (table->recent_call_mask < MIN(2 * table->children.count, MAX_RECENT_CALLS - 1))
        resize_recent_calls(table, 4 * (table->recent_call_mask + 1));
    call = recent_call_slot(table, parent, edge_key(frame));
    *call = (struct recent_call){edge_key(frame), parent + 1, context, edge, table->contexts.items[context].calls_cell};
    return call;
}

uint32_t context_counter(struct replay_thread *thread, uint32_t context_id, uint32_t slot)
{
    struct context_table *table = &thread->table;
    struct context *context = &table->contexts.items[context_id];
    uint32_t page = slot / PAGE_SLOTS;
    if (page >= context->page_count) {
        uint32_t page_count = MAX(page + 1, 2 * context->page_count), directory = (uint32_t)table->cells.count;
        uint32_t *entries = vector_extend(&table->cells, page_count);
        memcpy(entries, table->cells.items + context->directory, context->page_count * sizeof *entries);
        context->directory = directory;
        context->page_count = page_count;
    }
    if (!table->cells.items[context->directory + page]) {
        spend(thread);
        table->cells.items[context->directory + page] = (uint32_t)table->cells.count;
        (void)vector_extend(&table->cells, PAGE_SLOTS);
    }
    return table->cells.items[context->directory + page] + slot % PAGE_SLOTS;
}

void context_carry(struct context_table *table, uint32_t cell)
{
    id_map_set(&table->carries, cell, id_map_intern(&table->carries, cell, 0) + 1);
}

/* Needs the lock, for the function's blocks. */
static uint64_t own_cost(const struct replay *replay, const struct context_table *table, const struct context *context)
{
    const struct replay_function *function = table->edges.items[context->edge].entry->function;
    uint64_t cost = context->advanced;
    for (uint32_t page = 0; page < context->page_count; page++) {
        uint32_t first = table->cells.items[context->directory + page];
        for (uint32_t i = 0; first && i < PAGE_SLOTS; i++) {
            uint64_t count = context_cell_value(table, first + i);
            if (count)
                cost += count * replay->blocks.items[function->blocks.items[page * PAGE_SLOTS + i]]->instruction_count;
        }
    }
    return cost;
}

void context_keep_totals(struct replay_thread *thread)
{
    struct context_table *table = &thread->table;
    if (table->keeps_totals)
        return;
    table->keeps_totals = true;
    vector_for_each (edge, &table->edges)
        prepare_for_totals(thread, edge);
    const struct context *contexts = table->contexts.items;
    size_t count = table->contexts.count;
    AUTO_FREE uint64_t *totals = memory_zeroed(count, sizeof *totals);
    AUTO_FREE uint32_t *first_child = memory_no_ids(count), *next_sibling = memory_no_ids(count);
    replay_lock(thread->replay);
    for (size_t id = count - 1; id >= STACK_ROOT_COUNT; id--) {
        const struct context *context = &contexts[id];
        totals[context->parent] += totals[id] += own_cost(thread->replay, table, context);
        table->edges.items[context->edge].calls += context_cell_value(table, context->calls_cell);
        next_sibling[id] = first_child[context->parent];
        first_child[context->parent] = (uint32_t)id;
    }
    replay_unlock(thread->replay);

    /* A walk of the tree enters and leaves each context as one long call. */
    for (uint32_t root = 0; root < STACK_ROOT_COUNT; root++) {
        for (uint32_t id = root; id != NO_ID;) {
            uint32_t child = first_child[id];
            if (child != NO_ID) {
                first_child[id] = next_sibling[child];
                context_enter_edge(table, contexts[child].edge);
            } else if (id != root) {
                context_leave_edge(table, contexts[id].edge, totals[id]);
            }
            id = child != NO_ID ? child : contexts[id].parent;
        }
    }
    /* The open frames will add all their time when they end, so what the tree has of it is taken back. */
    const struct replay_frame *frames = thread->fiber.frames.items;
    for (size_t i = 0; i < thread->attached; i++) {
        context_enter_edge(table, frames[i].edge);
        context_leave_edge(table, frames[i].edge, frames[i].entry_clock - thread->clock);
        context_enter_edge(table, frames[i].edge);
    }
}
