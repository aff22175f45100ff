#include "analysis/flat_profile.h"

static void sum_tree(struct flat_profile *flat, const struct call_tree *tree, uint32_t root, uint32_t *times_on_stack)
{
    for (struct tree_walk walk = tree_walk_start(tree, root); tree_walk_next(&walk);) {
        const struct call_node *node = &tree->nodes.items[walk.node];
        if (!walk.entering) {
            times_on_stack[node->key]--;
            continue;
        }
        struct flat_row *row = &flat->rows[node->key];
        row->only_inlined = tree->inlined[walk.node] && (row->only_inlined || !row->present);
        row->present = true;
        row->self = cost_add(row->self, node->self);
        if (times_on_stack[node->key]++ == 0)
            row->total = cost_add(row->total, node->total);
        if (tree->calls) {
            node_calls_add(&row->calls, &tree->calls[walk.node]);
            row->sum_of_calls = cost_add(row->sum_of_calls, tree->calls[walk.node].calls ? node->total : 0);
        }
    }
}

static uint32_t key_of_function(const struct call_tree *tree, uint32_t function)
{
    return tree->grouping == GROUP_FUNCTION ? function : tree->profile->functions.items[function].module;
}

static void use_stated_totals(struct flat_profile *flat, const struct call_tree *tree)
{
    const struct profile *profile = tree->profile;
    AUTO_FREE struct flat_row *stated = memory_zeroed(flat->count, sizeof *stated);
    vector_for_each (total, &profile->totals) {
        if (total->metric != tree->metric)
            continue;
        struct flat_row *row =
            &stated[key_of_function(tree, profile_outermost_frame(profile, total->location)->function)];
        row->present = true;
        row->total = cost_add(row->total, total->total);
        node_calls_add(&row->calls, &(struct node_calls){total->calls, total->calls_made, total->extremes});
    }
    for (size_t key = 0; key < flat->count; key++) {
        struct flat_row *row = &flat->rows[key];
        if (!stated[key].present)
            continue;
        row->present |= stated[key].total || stated[key].calls.calls || stated[key].calls.calls_made;
        row->only_inlined = false;
        row->calls = stated[key].calls;
        /* A module's functions call each other, so their totals do not add up to the module's. The stacks may know
         * more than is stated: of a function's inlined copies. */
        if (tree->grouping == GROUP_FUNCTION)
            row->total = tree->has_callers ? MAX(row->total, stated[key].total) : stated[key].total;
        row->sum_of_calls = MAX(row->sum_of_calls, stated[key].total);
    }
    flat->has_totals |= tree->grouping == GROUP_FUNCTION;
}

void flat_profile_init(struct flat_profile *flat, struct call_tree *tree)
{
    const struct profile *profile = tree->profile;
    bool has_calls = profile->run.has_calls && tree->grouping < GROUP_FILE;
    *flat = (struct flat_profile){
        .rows = memory_zeroed(tree->key_count, sizeof *flat->rows),
        .count = tree->key_count,
        .has_totals = tree->has_callers,
        .has_calls = has_calls,
        .has_call_extremes = has_calls && profile->run.has_call_extremes && tree->metric == 0,
    };
    call_tree_order_children(tree, false);
    AUTO_FREE uint32_t *times_on_stack = memory_zeroed(tree->key_count, sizeof *times_on_stack);
    for (uint32_t root = 0; root < TREE_ROOT_COUNT; root++)
        sum_tree(flat, tree, root, times_on_stack);
    for (size_t i = 0; tree->samples && i < profile->costs.count; i++) {
        const struct cost *cost = &profile->costs.items[i];
        if (cost->metric == tree->metric)
            flat->rows[tree->nodes.items[tree->node_of_stack[cost->stack]].key].samples += cost->samples;
    }
    if (profile->totals.count && tree->grouping < GROUP_FILE)
        use_stated_totals(flat, tree);
}

void flat_profile_deinit(struct flat_profile *flat)
{
    free(flat->rows);
    *flat = (struct flat_profile){0};
}

struct edge_set {
    flat_edge_vector *edges;
    struct id_map ids;
};

static uint32_t edge_between(struct edge_set *set, uint32_t caller, uint32_t callee)
{
    uint32_t id = id_map_intern(&set->ids, id_pair(caller, callee), (uint32_t)set->edges->count);
    if (id == set->edges->count)
        vector_push(set->edges, (struct flat_edge){.caller = caller, .callee = callee});
    return id;
}

static void collect_from_tree(struct edge_set *set, const struct call_tree *tree, uint32_t root)
{
    AUTO_VECTOR id_vector times_on_stack = {0};
    AUTO_VECTOR id_vector path = {0};
    for (struct tree_walk walk = tree_walk_start(tree, root); tree_walk_next(&walk);) {
        if (walk.depth == 1)
            continue;
        if (!walk.entering) {
            times_on_stack.items[path.items[--path.count]]--;
            continue;
        }
        const struct call_node *node = &tree->nodes.items[walk.node];
        uint32_t id = edge_between(set, tree->nodes.items[node->parent].key, node->key);
        while (times_on_stack.count <= id)
            vector_push(&times_on_stack, 0);
        vector_push(&path, id);
        struct flat_edge *edge = &set->edges->items[id];
        if (times_on_stack.items[id]++ == 0)
            edge->total = cost_add(edge->total, node->total);
        edge->calls += tree->calls ? tree->calls[walk.node].calls : 0;
    }
}

static void collect_stated(struct edge_set *set, const struct call_tree *tree)
{
    const struct profile *profile = tree->profile;
    vector_for_each (stated, &profile->edges) {
        if (stated->metric != tree->metric)
            continue;
        uint32_t id =
            edge_between(set, key_of_function(tree, profile_innermost_frame(profile, stated->caller)->function),
                         key_of_function(tree, profile_outermost_frame(profile, stated->callee)->function));
        struct flat_edge *edge = &set->edges->items[id];
        edge->total = cost_add(edge->total, stated->total);
        edge->calls += stated->calls;
    }
}

static int compare_edges(const void *a, const void *b)
{
    const struct flat_edge *left = a, *right = b;
    return left->total != right->total
               ? COMPARE(right->total, left->total)
               : COMPARE(id_pair(left->caller, left->callee), id_pair(right->caller, right->callee));
}

void flat_edges_collect(struct call_tree *tree, flat_edge_vector *edges)
{
    struct edge_set set = {edges};
    if (tree->profile->edges.count && tree->grouping < GROUP_FILE) {
        collect_stated(&set, tree);
    } else {
        call_tree_order_children(tree, false);
        for (uint32_t root = 0; root < TREE_ROOT_COUNT; root++)
            collect_from_tree(&set, tree, root);
    }
    id_map_deinit(&set.ids);
    vector_sort(edges, compare_edges);
}
