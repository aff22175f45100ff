#include "analysis/call_tree.h"

#include "base/progress.h"

enum { PROGRESS_STEP = 1 << 20 };

/* Most nodes have one child, and most steps repeat the one before; these two are found without hashing. Until there is
 * a child both are TREE_WHOLE, which has no key. */
struct quick_children {
    uint32_t first, latest;
};

struct builder {
    struct call_tree *tree;
    struct id_map nodes;                    /* By parent and key, but for first children. */
    VECTOR(struct quick_children) children; /* For each node. */
    VECTOR(bool) inlined;
};

static uint32_t add_node(struct builder *builder, uint32_t parent, uint32_t key)
{
    vector_push(&builder->tree->nodes, (struct call_node){.parent = parent, .key = key});
    vector_push(&builder->children, (struct quick_children){TREE_WHOLE, TREE_WHOLE});
    vector_push(&builder->inlined, parent != NO_ID);
    return (uint32_t)builder->tree->nodes.count - 1;
}

static uint32_t child_of(struct builder *builder, uint32_t parent, uint32_t key)
{
    struct call_tree *tree = builder->tree;
    struct quick_children *quick = &builder->children.items[parent];
    if (tree->nodes.items[quick->latest].key == key)
        return quick->latest;
    if (tree->nodes.items[quick->first].key == key)
        return quick->first;
    bool merges_neighbours = tree->keys.grouping == GROUP_MODULE || tree->keys.grouping == GROUP_FILE;
    if (merges_neighbours && tree->nodes.items[parent].key == key)
        return parent;
    uint32_t child = (uint32_t)tree->nodes.count;
    if (quick->first == TREE_WHOLE)
        quick->first = child;
    else
        child = id_map_intern(&builder->nodes, id_pair(parent, key), child);
    quick->latest = child;
    return child == tree->nodes.count ? add_node(builder, parent, key) : child;
}

static uint32_t descend(struct builder *builder, uint32_t node, uint32_t location)
{
    struct keyed_frames frames = frame_keys_of(&builder->tree->keys, location);
    vector_for_each (frame, &frames) {
        node = child_of(builder, node, frame->key);
        builder->inlined.items[node] &= frame->inlined;
    }
    return node;
}

static void build_nodes(struct call_tree *tree)
{
    const struct profile *profile = tree->profile;
    struct builder builder = {tree};
    for (int root = 0; root < TREE_ROOT_COUNT; root++)
        add_node(&builder, NO_ID, NO_ID);
    tree->node_of_stack = memory_resize(nullptr, profile->stacks.count, sizeof *tree->node_of_stack);
    for (uint32_t id = 0; id < profile->stacks.count; id++) {
        struct stack stack = profile->stacks.items[id];
        if (stack_is_root(id))
            tree->node_of_stack[id] = id == STACK_WHOLE ? TREE_WHOLE : TREE_TRUNCATED;
        else
            tree->node_of_stack[id] = descend(&builder, tree->node_of_stack[stack.parent], stack.location);
        if (id % PROGRESS_STEP == PROGRESS_STEP - 1)
            progress_report("Adding up", id, profile->stacks.count);
    }
    tree->inlined = builder.inlined.items;
    id_map_deinit(&builder.nodes);
    vector_deinit(&builder.children);
}

static void add_costs(struct call_tree *tree)
{
    struct call_node *nodes = tree->nodes.items;
    vector_for_each (cost, &tree->profile->costs) {
        if (cost->metric != tree->metric)
            continue;
        struct call_node *node = &nodes[tree->node_of_stack[cost->stack]];
        node->total = node->self = cost_add(node->self, cost->value);
        tree->samples += cost->samples;
    }
    for (size_t id = tree->nodes.count - 1; id >= TREE_ROOT_COUNT; id--)
        nodes[nodes[id].parent].total = cost_add(nodes[nodes[id].parent].total, nodes[id].total);
    tree->total = cost_add(nodes[TREE_WHOLE].total, nodes[TREE_TRUNCATED].total);
}

static void add_calls(struct call_tree *tree)
{
    const struct profile *profile = tree->profile;
    tree->calls = memory_zeroed(tree->nodes.count, sizeof *tree->calls);
    vector_for_each (row, &profile->call_counts) {
        if (row->calls == 0)
            continue;
        struct node_calls *callee = &tree->calls[tree->node_of_stack[row->stack]];
        call_extremes_merge(&callee->extremes, callee->calls, &row->extremes);
        callee->calls += row->calls;
        /* A call from inlined code is made by the function that holds that code. */
        uint32_t caller = tree->node_of_stack[profile->stacks.items[row->stack].parent];
        while (tree->inlined[caller])
            caller = tree->nodes.items[caller].parent;
        tree->calls[caller].calls_made += row->calls;
    }
}

void call_tree_init(struct call_tree *tree, struct profile *profile, uint16_t metric, enum grouping grouping)
{
    *tree = (struct call_tree){.profile = profile, .metric = metric};
    if (grouping >= GROUP_FILE)
        profile_expand_runs(profile);
    tree->has_callers = profile_has_callers(profile);
    frame_keys_init(&tree->keys, profile, grouping);
    build_nodes(tree);
    add_costs(tree);
    if (profile->call_counts.count && grouping < GROUP_FILE)
        add_calls(tree);
}

void call_tree_deinit(struct call_tree *tree)
{
    vector_deinit(&tree->nodes);
    frame_keys_deinit(&tree->keys);
    free(tree->node_of_stack);
    free(tree->inlined);
    free(tree->calls);
    free(tree->first_child);
    free(tree->next_sibling);
    *tree = (struct call_tree){};
}

static int compare_by_falling_total(const void *a, const void *b, void *context)
{
    const struct call_node *nodes = context;
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    return nodes[left].total != nodes[right].total ? COMPARE(nodes[right].total, nodes[left].total)
                                                   : COMPARE(left, right);
}

static void sort_children(struct call_tree *tree, uint32_t parent, id_vector *scratch)
{
    scratch->count = 0;
    for (uint32_t child = tree->first_child[parent]; child != NO_ID; child = tree->next_sibling[child])
        vector_push(scratch, child);
    if (scratch->count < 2)
        return;
    qsort_r(scratch->items, scratch->count, sizeof *scratch->items, compare_by_falling_total, tree->nodes.items);
    uint32_t *link = &tree->first_child[parent];
    vector_for_each (child, scratch) {
        *link = *child;
        link = &tree->next_sibling[*child];
    }
    *link = NO_ID;
}

void call_tree_order_children(struct call_tree *tree, bool by_cost)
{
    if (!tree->first_child) {
        tree->first_child = memory_no_ids(tree->nodes.count);
        tree->next_sibling = memory_no_ids(tree->nodes.count);
        for (uint32_t id = (uint32_t)tree->nodes.count - 1; id >= TREE_ROOT_COUNT; id--) {
            const struct call_node *node = &tree->nodes.items[id];
            if (node->self == 0 && tree->first_child[id] == NO_ID && !(tree->calls && tree->calls[id].calls))
                continue;
            tree->next_sibling[id] = tree->first_child[node->parent];
            tree->first_child[node->parent] = id;
        }
    }
    AUTO_VECTOR id_vector scratch = {};
    for (uint32_t id = 0; by_cost && id < tree->nodes.count; id++)
        sort_children(tree, id, &scratch);
}
