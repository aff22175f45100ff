/* A function's total is its self cost and that of its calls to other functions, which counts direct recursion once.
 * Where functions call each other in a cycle that sum can repeat cost, and the graph cannot tell how much. The cost
 * of the whole cycle, which is exact, then bounds it. */
#include "formats/callgrind/callgrind.h"

struct node {
    uint32_t thread, function;
    uint64_t calls, calls_made;
    uint32_t next_arc; /* The first of its arcs that the search has not followed. */
    uint32_t visit, lowest_reached;
    uint32_t cycle; /* The node that stands for its strongly connected component. */
    bool in_cycle, has_total;
};

struct arc {
    uint32_t callee, next;
};

struct sums {
    int64_t total, cycle_total;
};

struct graph {
    struct profile *profile;
    struct id_map ids;
    VECTOR(struct node) nodes;
    VECTOR(struct arc) arcs;
    VECTOR(struct sums) sums; /* A row of metrics for each node. */
};

/* Rows come in runs about one place, so each loop remembers its last answer. */
struct recent_node {
    uint32_t thread, location, node;
};

#define NO_RECENT_NODE \
    { \
        NO_ID, NO_ID, NO_ID \
    }

static uint32_t node_at(struct graph *graph, struct recent_node *recent, uint32_t thread, uint32_t location)
{
    if (recent->thread == thread && recent->location == location)
        return recent->node;
    uint32_t function = profile_outermost_frame(graph->profile, location)->function;
    uint32_t id = id_map_intern(&graph->ids, id_pair(thread, function), (uint32_t)graph->nodes.count);
    if (id == graph->nodes.count) {
        vector_push(&graph->nodes, (struct node){thread, function, .next_arc = NO_ID, .cycle = NO_ID});
        vector_extend(&graph->sums, graph->profile->metrics.count);
    }
    *recent = (struct recent_node){thread, location, id};
    return id;
}

static struct sums *sums_of(const struct graph *graph, uint32_t node, size_t metric)
{
    return &graph->sums.items[node * graph->profile->metrics.count + metric];
}

static void build_graph(struct graph *graph)
{
    const struct profile *profile = graph->profile;
    struct recent_node recent = NO_RECENT_NODE, recent_callee = NO_RECENT_NODE;
    vector_for_each (cost, &profile->costs) {
        uint32_t node = node_at(graph, &recent, cost->thread, profile->stacks.items[cost->stack].location);
        struct sums *sums = sums_of(graph, node, cost->metric);
        sums->total = cost_add(sums->total, cost->value);
    }
    vector_for_each (edge, &profile->edges) {
        if (edge->metric != 0)
            continue;
        uint32_t caller = node_at(graph, &recent, edge->thread, edge->caller);
        uint32_t callee = node_at(graph, &recent_callee, edge->thread, edge->callee);
        struct node *nodes = graph->nodes.items;
        nodes[caller].calls_made += edge->calls;
        nodes[callee].calls += edge->calls;
        vector_push(&graph->arcs, (struct arc){callee, nodes[caller].next_arc});
        nodes[caller].next_arc = (uint32_t)graph->arcs.count - 1;
    }
    vector_for_each (total, &profile->totals) {
        uint32_t node = node_at(graph, &recent, total->thread, total->location);
        graph->nodes.items[node].has_total = true;
    }
}

static void close_component(struct node *nodes, uint32_t root, id_vector *open)
{
    bool in_cycle = *vector_last(open) != root;
    for (uint32_t member = NO_ID; member != root;) {
        member = open->items[--open->count];
        nodes[member].cycle = root;
        nodes[member].in_cycle = in_cycle;
    }
}

/* Tarjan's algorithm, with its own stack since a chain of calls may be long. */
static void find_cycles(struct graph *graph)
{
    struct node *nodes = graph->nodes.items;
    AUTO_VECTOR id_vector path = {0};
    AUTO_VECTOR id_vector open = {0};
    uint32_t visits = 0;
    for (uint32_t start = 0; start < graph->nodes.count; start++) {
        if (!nodes[start].visit)
            vector_push(&path, start);
        while (path.count) {
            uint32_t id = *vector_last(&path);
            struct node *node = &nodes[id];
            if (!node->visit) {
                node->visit = node->lowest_reached = ++visits;
                vector_push(&open, id);
            }
            if (node->next_arc == NO_ID) {
                if (node->lowest_reached == node->visit)
                    close_component(nodes, id, &open);
                path.count--;
                continue;
            }
            struct arc arc = graph->arcs.items[node->next_arc];
            if (!nodes[arc.callee].visit) {
                vector_push(&path, arc.callee);
                continue;
            }
            if (nodes[arc.callee].cycle == NO_ID)
                node->lowest_reached = MIN(node->lowest_reached, nodes[arc.callee].lowest_reached);
            node->next_arc = arc.next;
        }
    }
}

static void add_to_cycle(struct graph *graph, uint32_t node, size_t metric, int64_t value)
{
    struct sums *sums = sums_of(graph, graph->nodes.items[node].cycle, metric);
    sums->cycle_total = cost_add(sums->cycle_total, value);
}

static void sum_calls(struct graph *graph)
{
    for (uint32_t node = 0; node < graph->nodes.count; node++)
        for (size_t metric = 0; metric < graph->profile->metrics.count; metric++)
            add_to_cycle(graph, node, metric, sums_of(graph, node, metric)->total);
    struct recent_node recent = NO_RECENT_NODE, recent_callee = NO_RECENT_NODE;
    vector_for_each (edge, &graph->profile->edges) {
        uint32_t caller = node_at(graph, &recent, edge->thread, edge->caller);
        uint32_t callee = node_at(graph, &recent_callee, edge->thread, edge->callee);
        struct sums *sums = sums_of(graph, caller, edge->metric);
        if (caller != callee)
            sums->total = cost_add(sums->total, edge->total);
        if (graph->nodes.items[caller].cycle != graph->nodes.items[callee].cycle)
            add_to_cycle(graph, caller, edge->metric, edge->total);
    }
}

static void add_totals(struct graph *graph)
{
    struct profile *profile = graph->profile;
    bool has_bounds = false;
    for (uint32_t id = 0; id < graph->nodes.count; id++) {
        const struct node *node = &graph->nodes.items[id];
        if (node->has_total)
            continue;
        has_bounds |= node->in_cycle;
        uint32_t location =
            profile_source_location(profile, node->function, profile->functions.items[node->function].file, 0);
        for (size_t metric = 0; metric < profile->metrics.count; metric++) {
            int64_t total = MIN(sums_of(graph, id, metric)->total, sums_of(graph, node->cycle, metric)->cycle_total);
            vector_push(&profile->totals, (struct function_total){node->thread, location, (uint16_t)metric, total,
                                                                  node->calls, node->calls_made});
        }
    }
    if (has_bounds)
        profile_add_note(profile, false,
                         "Some functions call each other in a cycle. The file has no stacks, so their totals are "
                         "upper bounds.");
}

void callgrind_derive_totals(struct profile *profile)
{
    struct graph graph = {.profile = profile};
    build_graph(&graph);
    find_cycles(&graph);
    sum_calls(&graph);
    add_totals(&graph);
    id_map_deinit(&graph.ids);
    vector_deinit(&graph.nodes);
    vector_deinit(&graph.arcs);
    vector_deinit(&graph.sums);
}
