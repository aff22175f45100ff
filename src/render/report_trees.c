#include "render/report_trees.h"

#include "analysis/cost_math.h"

#include <math.h>

/* Turning a deep recursion upside down takes time in proportion to the levels shown. */
enum { USUAL_CALLER_LEVELS = 1000, FEWEST_COMPACTED_ROUNDS = 3, LONGEST_COMPACTED_CYCLE = 32 };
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
    report_columns_add_grouped(table, &filler.scope, tree->keys.grouping);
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
        report_set_name(table, row, "[truncated]");
    else
        report_set_identity(table, row, &filler->tree->keys, key);
    return row;
}

static bool is_shallow_enough(const struct tree_filler *filler, uint32_t depth)
{
    return !filler->options->max_depth || depth < filler->options->max_depth;
}

/* A parent costs at least as much as its child, so it stays too. */
static void keep_costliest(struct table *table, size_t count)
{
    if (count == 0)
        return;
    AUTO_FREE uint64_t *weights = memory_resize(nullptr, table->order.count, sizeof *weights);
    for (size_t row = 0; row < table->order.count; row++)
        weights[row] = cost_distance(table_cell(table, row, REPORT_TOTAL)->number, 0);
    table_keep_heaviest(table, weights, count);
}

/* The node's child if only one is shown, and otherwise NO_ID. */
static uint32_t only_child(const struct tree_filler *filler, uint32_t node)
{
    const struct call_tree *tree = filler->tree;
    uint32_t child = tree->first_child[node];
    if (child == NO_ID)
        return NO_ID;
    uint32_t other = tree->next_sibling[child];
    bool alone = other == NO_ID || !is_large_enough(filler, tree->nodes.items[other].total);
    return alone && is_large_enough(filler, tree->nodes.items[child].total) ? child : NO_ID;
}

/* An unbroken chain of nodes that goes round the same keys. */
struct cycle {
    uint32_t length, rounds;
};

static struct cycle cycle_at(const struct tree_filler *filler, uint32_t node)
{
    const struct call_node *nodes = filler->tree->nodes.items;
    uint32_t ahead = filler->options->compact ? only_child(filler, node) : NO_ID;
    for (uint32_t length = 1; ahead != NO_ID && length <= LONGEST_COMPACTED_CYCLE; length++) {
        uint32_t count = length;
        for (uint32_t a = node, b = ahead; b != NO_ID && nodes[a].key == nodes[b].key; count++) {
            a = only_child(filler, a);
            b = only_child(filler, b);
        }
        if (count / length >= FEWEST_COMPACTED_ROUNDS)
            return (struct cycle){length, count / length};
        ahead = only_child(filler, ahead);
    }
    return (struct cycle){1, 1};
}

static void mark_repeats(struct table *table, size_t row, size_t count)
{
    table_set_text(table, row, REPORT_NAME,
                   arena_printf(&table->arena, "%s ×%zu", table_cell(table, row, REPORT_NAME)->text, count));
}

struct visit {
    uint32_t node, depth;
};

/* Adds a row for the node, or one for each step of the cycle that starts there. Returns what follows below. */
static struct visit add_node_rows(const struct tree_filler *filler, struct visit visit)
{
    const struct call_tree *tree = filler->tree;
    struct cycle cycle = cycle_at(filler, visit.node);
    struct flat_row steps[LONGEST_COMPACTED_CYCLE];
    uint32_t keys[LONGEST_COMPACTED_CYCLE], id = visit.node;
    for (uint32_t i = 0; i < cycle.length * cycle.rounds; i++, id = tree->first_child[id]) {
        const struct call_node *node = &tree->nodes.items[id];
        struct flat_row *step = &steps[i % cycle.length];
        if (i < cycle.length) {
            *step = (struct flat_row){.total = node->total, .only_inlined = tree->inlined[id]};
            keys[i] = node->key;
        }
        step->self = cost_add(step->self, node->self);
        step->sum_of_calls = cost_add(step->sum_of_calls, node->total);
        if (tree->calls)
            node_calls_add(&step->calls, &tree->calls[id]);
    }
    for (uint32_t i = 0; i < cycle.length && is_shallow_enough(filler, visit.depth + i); i++) {
        size_t row = add_row(filler, keys[i], visit.depth + i);
        report_set_figures(filler->table, row, &filler->scope, &steps[i]);
        if (cycle.rounds > 1)
            mark_repeats(filler->table, row, cycle.rounds);
    }
    return (struct visit){id, visit.depth + cycle.length};
}

static void add_subtrees(const struct tree_filler *filler, struct visit first)
{
    const struct call_tree *tree = filler->tree;
    AUTO_VECTOR VECTOR(struct visit) pending = {};
    vector_push(&pending, first);
    while (pending.count) {
        struct visit visit = pending.items[--pending.count];
        if (visit.node == NO_ID)
            continue;
        if (visit.node != TREE_TRUNCATED)
            vector_push(&pending, (struct visit){tree->next_sibling[visit.node], visit.depth});
        if (!is_large_enough(filler, tree->nodes.items[visit.node].total))
            continue;
        struct visit below = add_node_rows(filler, visit);
        if (is_shallow_enough(filler, below.depth))
            vector_push(&pending, below);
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
    table->columns.items[REPORT_SELF].spec.audience = FOR_SCRIPTS;
    AUTO_VECTOR VECTOR(struct climber) climbers = {};
    for (uint32_t id = TREE_ROOT_COUNT; id < tree->nodes.count; id++)
        if (tree->nodes.items[id].self)
            vector_push(&climbers, (struct climber){id, tree->nodes.items[id].key, tree->nodes.items[id].self});
    AUTO_VECTOR party_vector pending = {};
    if (climbers.count)
        push_parties(&filler, (struct party){climbers.items, climbers.count}, &pending);

    uint64_t levels = options->max_depth ? options->max_depth : USUAL_CALLER_LEVELS;
    while (pending.count) {
        struct party party = pending.items[--pending.count];
        uint32_t key = party.first->key;
        size_t row = add_row(&filler, key, party.depth), siblings = pending.count, repeats = 1;
        report_set_total(table, row, &filler.scope, party.weight);
        if (party.depth == 0)
            table_set_number(table, row, REPORT_SELF, party.weight);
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
    keep_costliest(table, options->max_rows);
}
