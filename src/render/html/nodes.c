/* The page's tree of calling contexts. Unlike a call_tree it serves every metric and both sides of a comparison, and
 * keeps inlined frames apart from real ones, so that the page can hide them exactly. */
#include "render/html/budget.h"
#include "render/html/page.h"
#include "render/text.h"

#include <math.h>

/* Weights are roughly bytes of the page. */
enum { NODE_WEIGHT = 1, COST_WEIGHT = 2, CALLS_WEIGHT = 6, TREE_BUDGET = 4000000 };
enum { IS_USED = 1, HAS_COST = 2, HAS_CALLS = 4 };

struct draft {
    VECTOR(struct page_node) nodes; /* A parent's id is below its children's. */
    struct id_map ids;
    uint8_t *uses;
    float *shares; /* Of the node's subtree, in the metric where that is largest. */
};

static uint32_t child_of(struct draft *draft, uint32_t parent, uint32_t function, bool inlined)
{
    struct page_node node = {parent, function * 2 + inlined};
    uint32_t id = id_map_intern(&draft->ids, id_pair(parent, node.key), (uint32_t)draft->nodes.count);
    if (id == draft->nodes.count)
        vector_push(&draft->nodes, node);
    return id;
}

/* For each stack, what refers to it or to a deeper one. A selection leaves many that nothing does. */
static uint8_t *find_stack_uses(const struct page *page, const struct page_source *source)
{
    const struct profile *profile = source->profile;
    uint8_t *uses = memory_zeroed(profile->stacks.count, 1);
    vector_for_each (cost, &profile->costs)
        if (source->metric_ids[cost->metric] != NO_ID)
            uses[cost->stack] |= HAS_COST;
    for (size_t i = 0; !page->diff && i < profile->call_counts.count; i++)
        uses[profile->call_counts.items[i].stack] |= HAS_CALLS;
    vector_for_each (span, &profile->spans)
        uses[span->stack] |= IS_USED;
    for (size_t id = profile->stacks.count - 1; id >= STACK_ROOT_COUNT; id--)
        if (uses[id])
            uses[profile->stacks.items[id].parent] |= IS_USED;
    return uses;
}

static void add_stacks(struct page *page, struct draft *draft, struct page_source *source)
{
    const struct profile *profile = source->profile;
    AUTO_FREE uint8_t *uses = find_stack_uses(page, source);
    size_t known = draft->uses ? draft->nodes.count : 0;
    for (uint32_t id = 0; id < STACK_ROOT_COUNT; id++)
        source->node_of_stack[id] = id == STACK_WHOLE || id == STACK_NOT_RECORDED ? NODE_WHOLE : NODE_TRUNCATED;
    if (profile_has_callers(profile))
        source->node_of_stack[STACK_NOT_RECORDED] = NODE_TRUNCATED;
    for (uint32_t id = STACK_ROOT_COUNT; id < profile->stacks.count; id++) {
        if (!uses[id])
            continue;
        const struct location *location = &profile->locations.items[profile->stacks.items[id].location];
        const struct frame *frames = profile_frames_of(profile, location);
        uint32_t node = source->node_of_stack[profile->stacks.items[id].parent];
        for (uint32_t i = 0; i < location->frame_count; i++)
            node = child_of(draft, node, page_function_id(page, source, frames[i].function), frames[i].inlined);
        source->node_of_stack[id] = node;
    }
    draft->uses = memory_resize(draft->uses, draft->nodes.count, 1);
    memset(draft->uses + known, 0, draft->nodes.count - known);
    for (uint32_t id = STACK_ROOT_COUNT; id < profile->stacks.count; id++)
        if (uses[id])
            draft->uses[source->node_of_stack[id]] |= uses[id];
}

static uint64_t weight_of(const struct draft *draft, size_t node)
{
    return NODE_WEIGHT + (draft->uses[node] & HAS_COST ? COST_WEIGHT : 0) +
           (draft->uses[node] & HAS_CALLS ? CALLS_WEIGHT : 0);
}

static void measure_shares(struct draft *draft, const struct page_metric *metric)
{
    AUTO_FREE double *totals = memory_zeroed(draft->nodes.count, sizeof *totals);
    vector_for_each (cost, &metric->source->profile->costs)
        if (cost->metric == metric->metric)
            totals[metric->source->node_of_stack[cost->stack]] += fabs((double)cost->value);
    for (size_t id = draft->nodes.count - 1; id > 0; id--)
        totals[draft->nodes.items[id].parent] += totals[id];
    for (size_t id = 0; totals[0] > 0 && id < draft->nodes.count; id++)
        draft->shares[id] = fmaxf(draft->shares[id], (float)(totals[id] / totals[0]));
}

/* The share below which contexts are left out; 0 if the whole tree fits. */
static float find_threshold(const struct page *page, struct draft *draft)
{
    uint64_t weight = 0;
    for (size_t id = 0; id < draft->nodes.count; id++)
        weight += weight_of(draft, id);
    if (weight <= TREE_BUDGET)
        return 0;
    draft->shares = memory_zeroed(draft->nodes.count, sizeof *draft->shares);
    for (uint32_t i = 0; i < page->metric_count; i++)
        measure_shares(draft, &page->metrics[i]);
    struct budget budget = {};
    for (size_t id = 0; id < draft->nodes.count; id++)
        budget_add(&budget, draft->shares[id], weight_of(draft, id));
    return budget_threshold(&budget, TREE_BUDGET);
}

/* For each node, the one that stands for it: itself, or the small calls of its nearest ancestor that stays. */
static uint32_t *prune(struct page *page, struct draft *draft)
{
    float threshold = find_threshold(page, draft);
    size_t count = draft->nodes.count;
    uint32_t *heirs = memory_no_ids(count);
    double merged = 0;
    for (uint32_t id = 0; id < count; id++) {
        uint32_t parent = draft->nodes.items[id].parent;
        if (threshold == 0 || id < FIXED_NODES || draft->shares[id] >= threshold) {
            heirs[id] = id;
        } else if (heirs[parent] == parent) {
            heirs[id] = child_of(draft, parent, FN_SMALL_CALLS, false);
            merged += draft->shares[id];
        } else {
            heirs[id] = heirs[parent];
        }
    }
    page->is_pruned = threshold > 0;
    if (page->is_pruned)
        vector_push(&page->limits,
                    arena_printf(&page->arena,
                                 "To keep the page small, the least costly calling contexts, %s of the total, are "
                                 "merged into [small calls]. Figures for functions are exact while no filter is on.",
                                 format_share(MIN(merged, 1)).text));
    return heirs;
}

/* Fills the page's nodes, and returns the new id of each of the draft's that stays. */
static uint32_t *put_in_preorder(struct page *page, const struct draft *draft, const uint32_t *heirs, size_t heir_count)
{
    size_t count = draft->nodes.count;
    /* At first the size of a node's subtree; once it is placed, the id for its next child. */
    AUTO_FREE uint32_t *extents = memory_zeroed(count, sizeof *extents);
    for (size_t id = count - 1; id > 0; id--)
        if (id >= heir_count || heirs[id] == id)
            extents[draft->nodes.items[id].parent] += ++extents[id];
    uint32_t *placed = memory_no_ids(count);
    size_t kept = extents[0] + 1;
    vector_extend(&page->nodes, kept);
    placed[0] = 0;
    extents[0] = 1;
    for (size_t id = 1; id < count; id++) {
        struct page_node node = draft->nodes.items[id];
        if (!extents[id])
            continue;
        placed[id] = extents[node.parent];
        extents[node.parent] += extents[id];
        extents[id] = placed[id] + 1;
        page->nodes.items[placed[id]] = (struct page_node){placed[node.parent], node.key};
    }
    return placed;
}

static void write_nodes(const struct page *page)
{
    AUTO_VECTOR struct buffer block = {};
    struct column_writer rises = column_begin(&block, "rise", page->nodes.count, AS_VALUES);
    for (uint32_t id = 0; id < page->nodes.count; id++) {
        int64_t rise = 0; /* The steps from the node before up to this one's parent. */
        for (uint32_t above = id - 1; id > 0 && above != page->nodes.items[id].parent; rise++)
            above = page->nodes.items[above].parent;
        column_add(&rises, rise);
    }
    column_of(&block, "key", AS_VALUES, node, &page->nodes, node->key);
    payload_write_block(page->out, "nodes", buffer_bytes(&block));
}

void page_write_nodes(struct page *page)
{
    struct draft draft = {};
    vector_push(&draft.nodes, (struct page_node){NO_ID, FN_ROOT});
    child_of(&draft, NODE_WHOLE, FN_HIDDEN, false);
    child_of(&draft, NODE_WHOLE, FN_TRUNCATED, false);
    child_of(&draft, NODE_TRUNCATED, FN_HIDDEN, false);
    for (size_t i = 0; i < page->source_count; i++)
        add_stacks(page, &draft, &page->sources[i]);

    size_t heir_count = draft.nodes.count;
    AUTO_FREE uint32_t *heirs = prune(page, &draft);
    AUTO_FREE uint32_t *placed = put_in_preorder(page, &draft, heirs, heir_count);
    for (size_t i = 0; i < page->source_count; i++) {
        uint32_t *node_of_stack = page->sources[i].node_of_stack;
        for (size_t id = 0; id < page->sources[i].profile->stacks.count; id++)
            if (node_of_stack[id] != NO_ID)
                node_of_stack[id] = placed[heirs[node_of_stack[id]]];
    }
    vector_deinit(&draft.nodes);
    id_map_deinit(&draft.ids);
    free(draft.uses);
    free(draft.shares);
    write_nodes(page);
}
