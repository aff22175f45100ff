#include "render/report_trees.h"

#include <math.h>

/* Turning a deep recursion upside down takes time in proportion to the levels shown. */
enum { USUAL_CALLER_LEVELS = 1000, SHORTEST_COMPACTED_CHAIN = 3 };
enum { TREE_DEPTH = REPORT_INLINED + 1 };

struct tree_filler {
    struct table *table;
    const struct call_tree *tree;
    const struct tree_options *options;
    struct report_scope scope;
    double least_total;
};

static struct tree_filler begin_table(struct table *table, const struct call_tree *tree,
                                      const struct tree_options *options)
{
    const struct run_facts *run = &tree->profile->run;
    struct tree_filler filler = {table, tree, options, {tree->profile, tree->metric, tree->total, .has_totals = true}};
    filler.scope.has_calls = tree->calls;
    filler.scope.has_call_extremes = tree->calls && run->has_call_extremes && tree->metric == 0;
    filler.least_total = options->min_share * fabs((double)tree->total);
    report_columns_add_for_tree(table, &filler.scope, tree);
    table->columns.items[REPORT_NAME].spec.kind = COLUMN_SYMBOL;
    table->columns.items[REPORT_MODULE].spec.optional = true;
    table->columns.items[REPORT_SELF].spec.optional = true;
    table_add_column(table, (struct column){"depth", "Depth", COLUMN_INTEGER, .audience = FOR_SCRIPTS});
    return filler;
}

static bool is_large_enough(const struct tree_filler *filler, int64_t total)
{
    return fabs((double)total) >= filler->least_total;
}

static size_t add_row(const struct tree_filler *filler, uint32_t key, uint32_t depth)
{
    struct table *table = filler->table;
    size_t row = table_add_row(table);
    vector_push(&table->depths, depth);
    table_set_number(table, row, TREE_DEPTH, depth);
    if (key == NO_ID)
        table_set_text(table, row, REPORT_NAME, "[truncated]");
    else
        report_set_identity(table, row, filler->tree, key);
    return row;
}

static bool has_room_below(const struct tree_filler *filler, uint32_t depth)
{
    return !filler->options->max_depth || depth + 1 < filler->options->max_depth;
}

static int compare_falling(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)b, *(const int64_t *)a);
}

/* Keeps the costliest rows, in their order. A parent costs at least as much as its child, so it stays too. */
static void keep_costliest(struct table *table, size_t count)
{
    if (count == 0 || table->order.count <= count)
        return;
    const struct cell *totals = table->columns.items[REPORT_TOTAL].cells.items;
    AUTO_FREE int64_t *sorted = memory_resize(NULL, table->order.count, sizeof *sorted);
    for (size_t row = 0; row < table->order.count; row++)
        sorted[row] = totals[row].number;
    qsort(sorted, table->order.count, sizeof *sorted, compare_falling);
    size_t ties = 0;
    while (ties < count && sorted[count - 1 - ties] == sorted[count - 1])
        ties++;
    vector_keep_if(row, &table->order,
                   totals[*row].number > sorted[count - 1] ||
                       (totals[*row].number == sorted[count - 1] && ties && ties--));
}

/* The node's one child that is shown, if that is a call to itself. */
static uint32_t recursive_child(const struct tree_filler *filler, uint32_t node)
{
    const struct call_tree *tree = filler->tree;
    uint32_t child = tree->first_child[node];
    if (!filler->options->compact || child == NO_ID || tree->nodes.items[child].key != tree->nodes.items[node].key)
        return NO_ID;
    uint32_t other = tree->next_sibling[child];
    bool alone = other == NO_ID || !is_large_enough(filler, tree->nodes.items[other].total);
    return alone && is_large_enough(filler, tree->nodes.items[child].total) ? child : NO_ID;
}

static void mark_repeats(struct table *table, size_t row, size_t count)
{
    table_set_text(table, row, REPORT_NAME,
                   arena_printf(&table->arena, "%s ×%zu", table_cell(table, row, REPORT_NAME)->text, count));
}

/* Returns the last node that the row stands for. */
static uint32_t add_node_row(const struct tree_filler *filler, uint32_t id, uint32_t depth)
{
    const struct call_tree *tree = filler->tree;
    const struct call_node *node = &tree->nodes.items[id];
    size_t row = add_row(filler, node->key, depth), length = 0;
    struct flat_row chain = {.total = node->total, .only_inlined = tree->inlined[id]};
    uint32_t last = id;
    for (uint32_t link = id; link != NO_ID; link = recursive_child(filler, link), length++)
        last = link;
    if (length < SHORTEST_COMPACTED_CHAIN)
        last = id;
    else
        mark_repeats(filler->table, row, length);
    for (uint32_t link = last; link != node->parent; link = tree->nodes.items[link].parent) {
        chain.self = cost_add(chain.self, tree->nodes.items[link].self);
        chain.sum_of_calls = cost_add(chain.sum_of_calls, tree->nodes.items[link].total);
        if (tree->calls)
            node_calls_add(&chain.calls, &tree->calls[link]);
    }
    report_set_figures(filler->table, row, &filler->scope, &chain);
    return last;
}

struct visit {
    uint32_t node, depth;
};

static void add_subtrees(const struct tree_filler *filler, struct visit first)
{
    const struct call_tree *tree = filler->tree;
    AUTO_VECTOR VECTOR(struct visit) pending = {0};
    vector_push(&pending, first);
    while (pending.count) {
        struct visit visit = pending.items[--pending.count];
        if (visit.node == NO_ID)
            continue;
        if (visit.node != TREE_TRUNCATED)
            vector_push(&pending, (struct visit){tree->next_sibling[visit.node], visit.depth});
        if (!is_large_enough(filler, tree->nodes.items[visit.node].total))
            continue;
        uint32_t last = add_node_row(filler, visit.node, visit.depth);
        if (has_room_below(filler, visit.depth))
            vector_push(&pending, (struct visit){tree->first_child[last], visit.depth + 1});
    }
}

void report_tree_fill(struct table *table, struct call_tree *tree, const struct tree_options *options)
{
    struct tree_filler filler = begin_table(table, tree, options);
    call_tree_order_children(tree, true);
    add_subtrees(&filler, (struct visit){tree->first_child[TREE_WHOLE]});
    if (tree->first_child[TREE_TRUNCATED] != NO_ID)
        add_subtrees(&filler, (struct visit){TREE_TRUNCATED});
    keep_costliest(table, options->max_rows);
}

/* Some self cost, and how far out along its stack it has been followed. */
struct climber {
    uint32_t node, key;
    int64_t weight;
};

/* Climbers that have passed the same keys: one row of the inverted tree. */
struct party {
    struct climber *first;
    size_t count;
    int64_t weight;
    uint32_t depth;
};

typedef VECTOR(struct party) party_vector;

static int compare_climbers(const void *a, const void *b)
{
    const struct climber *left = a, *right = b;
    return left->key != right->key ? COMPARE(left->key, right->key)
                                   : COMPARE(left->node == TREE_WHOLE, right->node == TREE_WHOLE);
}

static int compare_parties(const void *a, const void *b)
{
    const struct party *left = a, *right = b;
    return left->weight != right->weight ? COMPARE(left->weight, right->weight) : COMPARE(right->first, left->first);
}

/* Splits the climbers by key and pushes the parties that are worth a row, the costliest last. */
static void push_parties(const struct tree_filler *filler, struct party all, party_vector *pending)
{
    bool mixed = false;
    for (size_t i = 1; i < all.count && !mixed; i++)
        mixed = compare_climbers(all.first, all.first + i);
    if (mixed)
        qsort(all.first, all.count, sizeof *all.first, compare_climbers);
    size_t before = pending->count;
    for (struct climber *next = all.first, *end = all.first + all.count; next < end;) {
        struct party party = {next, .depth = all.depth};
        for (; next < end && compare_climbers(next, party.first) == 0; next++, party.count++)
            party.weight = cost_add(party.weight, next->weight);
        if (party.first->node != TREE_WHOLE && is_large_enough(filler, party.weight))
            vector_push(pending, party);
    }
    if (pending->count > before + 1)
        qsort(pending->items + before, pending->count - before, sizeof *pending->items, compare_parties);
}

static void climb(const struct tree_filler *filler, struct party party, party_vector *pending)
{
    const struct call_node *nodes = filler->tree->nodes.items;
    for (struct climber *climber = party.first; climber < party.first + party.count; climber++) {
        climber->node = nodes[climber->node].parent;
        climber->key = nodes[climber->node].key;
    }
    party.depth++;
    push_parties(filler, party, pending);
}

void report_tree_fill_callers(struct table *table, const struct call_tree *tree, const struct tree_options *options)
{
    struct tree_filler filler = begin_table(table, tree, options);
    AUTO_VECTOR VECTOR(struct climber) climbers = {0};
    for (uint32_t id = TREE_ROOT_COUNT; id < tree->nodes.count; id++)
        if (tree->nodes.items[id].self)
            vector_push(&climbers, (struct climber){id, tree->nodes.items[id].key, tree->nodes.items[id].self});
    AUTO_VECTOR party_vector pending = {0};
    if (climbers.count)
        push_parties(&filler, (struct party){climbers.items, climbers.count}, &pending);

    uint64_t levels = options->max_depth ? options->max_depth : USUAL_CALLER_LEVELS;
    while (pending.count) {
        struct party party = pending.items[--pending.count];
        uint32_t key = party.first->key;
        size_t row = add_row(&filler, key, party.depth), siblings = pending.count, repeats = 1;
        report_set_total(table, row, &filler.scope, party.weight);
        if (party.depth == 0)
            report_set_self(table, row, &filler.scope, party.weight);
        if (key == NO_ID || party.depth + 1 >= levels)
            continue;
        climb(&filler, party, &pending);
        for (; options->compact && pending.count == siblings + 1 && vector_last(&pending)->first->key == key &&
               repeats < MAX(levels, USUAL_CALLER_LEVELS);
             repeats++) {
            struct party same = pending.items[--pending.count];
            same.depth--;
            climb(&filler, same, &pending);
        }
        if (repeats > 1)
            mark_repeats(table, row, repeats);
    }
    table->columns.items[REPORT_SELF].spec.audience = FOR_SCRIPTS;
    table->columns.items[REPORT_SELF_SHARE].cells.count = 0;
    keep_costliest(table, options->max_rows);
}
