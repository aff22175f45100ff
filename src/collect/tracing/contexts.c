#include "collect/tracing/session.h"

#include <assert.h>

static_assert(CONTEXT_ROOT_COUNT == STACK_ROOT_COUNT && (int)NODE_ROOT == STACK_WHOLE &&
                  (int)NODE_BEGAN_EARLIER == STACK_BEGAN_EARLIER && (int)NODE_MERGED == STACK_CONTEXTS_MERGED,
              "the roots of contexts are those of stacks");
static_assert(sizeof(struct context_node) >= NODE_SPACING, "no two nodes share a known_node");

static bool read_context(struct session *session, uint32_t id, struct context_node *node)
{
    bool is_good = shared_memory_read(&session->memory, id, node);
    session->is_damaged |= !is_good;
    return is_good;
}

static bool holds_calls(const struct context_node *node)
{
    return node->kind <= CONTEXT_IN_EDGE;
}

/* A merged call shows only its caller. */
static uint32_t merged_stack(struct session *session, struct context_node node)
{
    struct context_node tally;
    if ((node.kind != CONTEXT_EDGE && !read_context(session, node.parent, &node)) ||
        !read_context(session, node.parent, &tally) || tally.function == NO_ID)
        return NO_ID;
    uint32_t caller = profile_stack(session->profile, STACK_CONTEXTS_MERGED, code_location(session, tally.function));
    return profile_stack(session->profile, caller, code_location(session, node.function));
}

/* Climbs to a node whose stack is known, then comes down again. Depths must fall, so no loop can hold it. */
static uint32_t whole_stack(struct session *session, uint32_t id)
{
    session->path.count = 0;
    uint32_t stack = id, depth = UINT32_MAX;
    for (; id >= CONTEXT_ROOT_COUNT && !(stack = contexts_known_stack(session, id)); stack = id) {
        struct context_node node;
        if (!read_context(session, id, &node) || node.kind != CONTEXT_WHOLE || node.depth >= depth) {
            session->is_damaged = true;
            stack = STACK_BAD_FRAME;
            break;
        }
        vector_push(&session->path, (struct unknown_node){id, node.function});
        depth = node.depth;
        id = node.parent;
    }
    if (stack_is_root(stack) && stack != NODE_ROOT && stack != NODE_BEGAN_EARLIER && stack != NODE_MERGED)
        stack = STACK_BAD_FRAME;
    for (size_t i = session->path.count; i--;) {
        struct unknown_node node = session->path.items[i];
        stack = profile_stack(session->profile, stack, code_location(session, node.place));
        session_node(session, node.id)->stack = stack;
    }
    return stack;
}

uint32_t contexts_stack(struct session *session, uint32_t id)
{
    uint32_t stack = contexts_known_stack(session, id);
    if (stack)
        return stack;
    struct context_node node;
    if (!read_context(session, id, &node) || !holds_calls(&node))
        return NO_ID;
    stack = node.kind == CONTEXT_WHOLE ? whole_stack(session, id) : merged_stack(session, node);
    if (stack == NO_ID || stack_is_root(stack))
        return NO_ID;
    return session_node(session, id)->stack = stack;
}

/* One node's figures, in the profile's terms. */
struct context_row {
    uint32_t id, parent, stack;
    enum context_kind kind;
    uint64_t calls;
    int64_t self, merged_total;
    int64_t shortfall; /* By how much its own time was less than the hooks' cost. */
    struct call_extremes extremes;
};

typedef VECTOR(struct context_row) row_vector;

/* Widens the extremes to hold the mean, which is exact where single calls are not. */
static void reconcile(uint64_t *least, uint64_t *most, int64_t sum, uint64_t calls)
{
    uint64_t mean = (uint64_t)MAX(sum, 0) / calls;
    *least = calls == 1 ? mean : MIN(*least, mean);
    *most = calls == 1 ? mean : MAX(*most, mean + ((uint64_t)MAX(sum, 0) % calls != 0));
}

static void set_times(struct session *session, const struct trace_node *node, struct context_row *row)
{
    const struct trace_times *times = &node->times;
    row->self = (int64_t)session_duration_ns(session, times->self);
    row->shortfall = (int64_t)session_duration_ns(session, (int64_t)-(uint64_t)times->self);
    row->merged_total = (int64_t)session_duration_ns(session, node->context.total);
    row->extremes = (struct call_extremes){
        .total_min = session_duration_ns(session, times->total_min),
        .total_max = session_duration_ns(session, times->total_max),
        .self_min = session_duration_ns(session, times->self_min),
        .self_max = session_duration_ns(session, times->self_max),
    };
}

static void add_row(struct session *session, uint32_t id, row_vector *rows)
{
    struct trace_node node = {};
    bool is_good = shared_memory_copy(&session->memory, id, &node, trace_node_size(&session->memory.settings));
    const struct context_node *context = &node.context;
    bool is_unused_edge = context->kind != CONTEXT_WHOLE && !context->calls && !context->total && !node.times.self;
    uint32_t stack = is_good && holds_calls(context) && !is_unused_edge ? contexts_stack(session, id) : NO_ID;
    if (stack == NO_ID)
        return;
    struct context_row row = {id, context->parent, stack, context->kind, context->calls & INT64_MAX};
    row.self = (int64_t)row.calls;
    row.merged_total = context->total;
    if (session->memory.settings.timed)
        set_times(session, &node, &row);
    vector_push(rows, row);
}

/* Parents come before their children. */
static void read_rows(struct session *session, const struct context_tree *tree, row_vector *rows)
{
    uint32_t node_size = trace_node_size(&session->memory.settings);
    CLEANUP(id_map_deinit) struct id_map visited = {};
    struct context_block block;
    vector_reserve(rows, MIN(tree->node_count, session->touched_bytes / node_size));
    for (uint32_t id = tree->first_block; id; id = block.next) {
        if (!shared_memory_read(&session->memory, id, &block) || block.count > CONTEXT_LARGEST_BLOCK / node_size ||
            id_map_find(&visited, id) != NO_ID) {
            session->is_damaged = true;
            return;
        }
        id_map_set(&visited, id, 0);
        for (uint32_t i = 0; i < block.count; i++)
            add_row(session, context_block_node(id, i, node_size), rows);
    }
}

/* The inclusive cost of each row, and the row of each whole context's parent. */
struct tree_sums {
    int64_t *totals;
    uint32_t *parents;
};

static void tree_sums_deinit(struct tree_sums *sums)
{
    free(sums->totals);
    free(sums->parents);
}

/* The hooks' cost is better known as a whole than in its parts inside and outside a call. What could not be taken out
 * of a callee must be in its caller. */
static void pass_on_shortfalls(row_vector *rows, const uint32_t *parents)
{
    for (size_t i = 0; i < rows->count; i++) {
        if (parents[i] == NO_ID)
            continue;
        int64_t passed = MIN(rows->items[i].shortfall, rows->items[parents[i]].self);
        rows->items[i].shortfall -= passed;
        rows->items[parents[i]].self -= passed;
    }
}

static struct tree_sums sum_rows(const struct session *session, row_vector *rows)
{
    struct tree_sums sums = {memory_zeroed(rows->count, sizeof *sums.totals), memory_no_ids(rows->count)};
    for (uint32_t i = 0; i < rows->count; i++) {
        const struct context_row *row = &rows->items[i];
        if (row->kind != CONTEXT_WHOLE)
            continue;
        const struct known_node *parent = session_node(session, row->parent);
        if (parent && parent->row < i && rows->items[parent->row].id == row->parent &&
            rows->items[parent->row].kind == CONTEXT_WHOLE)
            sums.parents[i] = parent->row;
        session_node(session, row->id)->row = i;
    }
    pass_on_shortfalls(rows, sums.parents);
    for (size_t i = rows->count; i--;) {
        const struct context_row *row = &rows->items[i];
        sums.totals[i] =
            cost_add(sums.totals[i], cost_add(row->merged_total, row->kind == CONTEXT_WHOLE ? row->self : 0));
        if (sums.parents[i] != NO_ID)
            sums.totals[sums.parents[i]] = cost_add(sums.totals[sums.parents[i]], sums.totals[i]);
    }
    return sums;
}

static struct call_extremes extremes_of(const struct context_row *row, int64_t total)
{
    struct call_extremes extremes = row->extremes;
    if (row->calls) {
        reconcile(&extremes.self_min, &extremes.self_max, row->self, row->calls);
        reconcile(&extremes.total_min, &extremes.total_max, total, row->calls);
        extremes.total_max = MAX(extremes.total_max, extremes.self_max);
        extremes.self_min = MIN(extremes.self_min, extremes.total_min);
    }
    return extremes;
}

bool contexts_add_tree(struct session *session, struct traced_thread *thread, const struct context_tree *tree)
{
    AUTO_VECTOR row_vector rows = {};
    read_rows(session, tree, &rows);
    bool timed = session->memory.settings.timed, has_merged = false;
    CLEANUP(tree_sums_deinit) struct tree_sums sums = timed ? sum_rows(session, &rows) : (struct tree_sums){};
    vector_for_each (row, &rows) {
        has_merged |= row->kind != CONTEXT_WHOLE;
        thread->calls += row->calls;
        thread->cost = cost_add(thread->cost, row->self);
        thread->overhead_ns = cost_add(thread->overhead_ns, -row->shortfall);
        if (row->self)
            profile_add_cost(session->profile,
                             (struct cost){thread->profile_thread, row->stack, session->metric, .value = row->self});
        struct call_count count = {thread->profile_thread, row->stack, row->calls};
        if (timed)
            count.extremes = extremes_of(row, sums.totals[row - rows.items]);
        if (row->calls)
            vector_push(&session->profile->call_counts, count);
    }
    return has_merged;
}

/* Totals. */

struct totals {
    struct profile *profile;
    uint32_t thread;
    uint16_t metric;
    struct id_map function_rows, edge_rows;
    /* How often each is on the stack, by its row after the first. */
    id_vector functions_active, edges_active;
    uint32_t first_function, first_edge;
};

static uint32_t function_row(struct totals *totals, uint32_t location)
{
    struct profile *profile = totals->profile;
    uint32_t row = id_map_intern(&totals->function_rows, location, (uint32_t)profile->totals.count);
    if (row == profile->totals.count) {
        vector_push(&profile->totals, (struct function_total){totals->thread, location, totals->metric});
        vector_push(&totals->functions_active, 0);
    }
    return row;
}

/* NO_ID for an outermost call. */
static uint32_t edge_row(struct totals *totals, uint32_t stack)
{
    struct profile *profile = totals->profile;
    struct stack call = profile->stacks.items[stack];
    if (stack_is_root(call.parent))
        return NO_ID;
    uint32_t caller = profile->stacks.items[call.parent].location;
    uint32_t row = id_map_intern(&totals->edge_rows, id_pair(caller, call.location), (uint32_t)profile->edges.count);
    if (row == profile->edges.count) {
        vector_push(&profile->edges, (struct call_edge){totals->thread, caller, call.location, totals->metric});
        vector_push(&totals->edges_active, 0);
    }
    return row;
}

/* Counts a whole context as on the stack, or no longer, and returns the kind that it would have if merged. */
static enum context_kind count_active(struct totals *totals, uint32_t stack, int32_t change)
{
    uint32_t function = function_row(totals, totals->profile->stacks.items[stack].location) - totals->first_function;
    uint32_t edge = edge_row(totals, stack);
    bool in_function = (totals->functions_active.items[function] += (uint32_t)change) > 1;
    bool in_edge = edge != NO_ID && (totals->edges_active.items[edge - totals->first_edge] += (uint32_t)change) > 1;
    return in_edge ? CONTEXT_IN_EDGE : in_function ? CONTEXT_IN_FUNCTION : CONTEXT_EDGE;
}

static void add_to_totals(struct totals *totals, const struct context_row *row, int64_t total, enum context_kind kind)
{
    struct profile *profile = totals->profile;
    uint32_t callee = function_row(totals, profile->stacks.items[row->stack].location);
    struct function_total *function = &profile->totals.items[callee];
    struct call_extremes extremes = extremes_of(row, total);
    if (row->calls)
        call_extremes_merge(&function->extremes, function->calls, &extremes);
    function->calls += row->calls;
    function->total = cost_add(function->total, kind == CONTEXT_EDGE ? total : 0);

    uint32_t edge_id = edge_row(totals, row->stack);
    if (edge_id == NO_ID)
        return;
    struct call_edge *edge = &profile->edges.items[edge_id];
    edge->calls += row->calls;
    edge->total = cost_add(edge->total, kind != CONTEXT_IN_EDGE ? total : 0);
    uint32_t caller = function_row(totals, edge->caller);
    profile->totals.items[caller].calls_made += row->calls;
}

/* Recursion counts once, so this must know what lies above each context. */
static void add_subtree(struct totals *totals, const row_vector *rows, const struct tree_sums *sums,
                        uint32_t *next_child, const uint32_t *next_sibling, uint32_t root)
{
    for (uint32_t row = root; row != NO_ID;) {
        const struct context_row *context = &rows->items[row];
        add_to_totals(totals, context, sums->totals[row], count_active(totals, context->stack, 1));
        while (row != NO_ID && next_child[row] == NO_ID) {
            count_active(totals, rows->items[row].stack, -1);
            row = sums->parents[row];
        }
        if (row != NO_ID) {
            uint32_t child = next_child[row];
            next_child[row] = next_sibling[child];
            row = child;
        }
    }
}

void contexts_add_totals(struct session *session, const struct traced_thread *thread, const struct context_tree *tree)
{
    AUTO_VECTOR row_vector rows = {};
    read_rows(session, tree, &rows);
    CLEANUP(tree_sums_deinit) struct tree_sums sums = sum_rows(session, &rows);
    AUTO_FREE uint32_t *first_child = memory_no_ids(rows.count);
    AUTO_FREE uint32_t *next_sibling = memory_no_ids(rows.count);
    for (uint32_t row = 0; row < rows.count; row++) {
        if (sums.parents[row] == NO_ID)
            continue;
        next_sibling[row] = first_child[sums.parents[row]];
        first_child[sums.parents[row]] = row;
    }

    struct profile *profile = session->profile;
    struct totals totals = {profile, thread->profile_thread, session->metric,
                            .first_function = (uint32_t)profile->totals.count,
                            .first_edge = (uint32_t)profile->edges.count};
    for (uint32_t row = 0; row < rows.count; row++) {
        if (rows.items[row].kind != CONTEXT_WHOLE)
            add_to_totals(&totals, &rows.items[row], sums.totals[row], rows.items[row].kind);
        else if (sums.parents[row] == NO_ID)
            add_subtree(&totals, &rows, &sums, first_child, next_sibling, row);
    }
    /* Times below zero were raised to it one by one, which can make a part exceed the whole. */
    for (size_t row = totals.first_function; row < profile->totals.count; row++)
        profile->totals.items[row].total = MIN(profile->totals.items[row].total, thread->cost);
    for (size_t row = totals.first_edge; row < profile->edges.count; row++)
        profile->edges.items[row].total = MIN(profile->edges.items[row].total, thread->cost);
    id_map_deinit(&totals.function_rows);
    id_map_deinit(&totals.edge_rows);
    vector_deinit(&totals.functions_active);
    vector_deinit(&totals.edges_active);
}
