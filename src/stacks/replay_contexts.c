/* A thread's calling contexts and their counters.
 *
 * A context is a path of edges, so two calls from different lines of one function differ. In a recursion that would
 * double the contexts at each level, so there, calls from the same inlined functions share one. */
#include "stacks/replay_internal.h"

enum activity_kind { ACTIVITY_FUNCTION, ACTIVITY_METHOD, ACTIVITY_NO_CALLER };

void context_table_init(struct context_table *table)
{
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
    id_map_deinit(&table->carries);
}

/* `from` is a caller's activity, or the complement of an enum activity_kind. */
static uint32_t find_activity(struct context_table *table, uint32_t from, uint32_t id)
{
    uint32_t activity = id_map_intern(&table->activity_ids, id_pair(from, id), (uint32_t)table->activities.count);
    if (activity == table->activities.count)
        vector_push(&table->activities, (struct activity){.merged_context = NO_ID});
    return activity;
}

static uint32_t function_activity(struct context_table *table, const struct replay_block *block)
{
    return find_activity(table, ~(uint32_t)ACTIVITY_FUNCTION, block->function->id);
}

uint32_t context_add_edge(struct context_table *table, uint64_t key, const struct replay_frame *frame)
{
    bool is_method = frame->kind == FRAME_METHOD;
    struct edge edge = {
        .site = frame->site,
        .entry = frame->entry,
        .method = is_method ? frame->method : NO_ID,
        .recursive_edge = NO_ID,
    };
    edge.callee_activity = is_method ? find_activity(table, ~(uint32_t)ACTIVITY_METHOD, frame->method)
                                     : function_activity(table, frame->entry);
    const struct replay_block *caller = is_method ? frame->entry : frame->site;
    edge.pair_activity = find_activity(table, caller ? function_activity(table, caller) : ~(uint32_t)ACTIVITY_NO_CALLER,
                                       edge.callee_activity);
    id_map_set(&table->edge_ids, key, (uint32_t)table->edges.count);
    vector_push(&table->edges, edge);
    return (uint32_t)table->edges.count - 1;
}

static void spend(struct replay_thread *thread)
{
    atomic_fetch_add_explicit(&thread->replay->contexts_used, 1, memory_order_relaxed);
}

static uint32_t add_context(struct replay_thread *thread, uint32_t parent, uint32_t edge, bool recursive)
{
    spend(thread);
    vector_push(&thread->table.contexts,
                (struct context){
                    .parent = parent, .edge = edge, .callers = NO_ID, .function_stack = NO_ID, .recursive = recursive});
    return (uint32_t)thread->table.contexts.count - 1;
}

/* Past the budget each function has one context with no callers, and each method one above that of its function. */
static uint32_t merged_context(struct replay_thread *thread, uint32_t edge_id)
{
    struct context_table *table = &thread->table;
    const struct edge edge = table->edges.items[edge_id];
    if (edge.method == NO_ID) {
        uint32_t *context = &table->activities.items[edge.callee_activity].merged_context;
        if (*context == NO_ID)
            *context = add_context(thread, STACK_CONTEXTS_MERGED, edge_id, false);
        table->has_merged = true;
        return *context;
    }
    struct replay_frame root = {.entry = edge.entry, .kind = FRAME_ROOT};
    uint32_t root_edge = id_map_find(&table->edge_ids, edge_key(&root));
    uint32_t parent =
        merged_context(thread, root_edge != NO_ID ? root_edge : context_add_edge(table, edge_key(&root), &root));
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

uint32_t context_add_child(struct replay_thread *thread, uint32_t parent, uint32_t edge_id)
{
    struct context_table *table = &thread->table;
    const struct replay *replay = thread->replay;
    if (atomic_load_explicit(&replay->contexts_used, memory_order_relaxed) >= replay->options.max_contexts)
        return merged_context(thread, edge_id);

    const struct edge *edge = &table->edges.items[edge_id];
    bool recursive = edge->site && table->activities.items[edge->callee_activity].depth > 0;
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
