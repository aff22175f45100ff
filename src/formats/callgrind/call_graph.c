#include "formats/callgrind/call_graph.h"

void call_graph_deinit(struct call_graph *graph)
{
    id_map_deinit(&graph->ids);
    id_map_deinit(&graph->arc_ids);
    vector_deinit(&graph->recent);
    vector_deinit(&graph->nodes);
    vector_deinit(&graph->arcs);
    for (size_t metric = 0; metric < CALLGRIND_MOST_EVENTS; metric++)
        vector_deinit(&graph->totals[metric]);
}

uint32_t call_graph_node(struct call_graph *graph, uint32_t thread, uint32_t function, uint32_t location)
{
    while (graph->recent.count <= function)
        vector_push(&graph->recent, NO_ID);
    uint32_t *id = &graph->recent.items[function];
    if (*id != NO_ID && graph->nodes.items[*id].thread == thread)
        return *id;
    *id = id_map_intern(&graph->ids, id_pair(thread, function), (uint32_t)graph->nodes.count);
    if (*id == graph->nodes.count)
        vector_push(&graph->nodes, (struct graph_node){thread, location, .next_arc = NO_ID, .cycle = NO_ID});
    return *id;
}

static inline int64_t *total_of(struct call_graph *graph, size_t metric, uint32_t node)
{
    while (UNLIKELY(graph->totals[metric].count <= node))
        vector_push(&graph->totals[metric], 0);
    return &graph->totals[metric].items[node];
}

void call_graph_add_cost(struct call_graph *graph, uint32_t node, const int64_t *costs)
{
    for (size_t metric = 0; metric < graph->profile->metrics.count; metric++) {
        int64_t *total = total_of(graph, metric, node);
        *total = cost_add(*total, costs[metric]);
    }
}

/* The rows of these calls, one for each metric. A later part of the file may have brought more metrics. */
static struct call_edge *edges_of(struct call_graph *graph, struct graph_arc arc, struct call_edge edge)
{
    struct profile *profile = graph->profile;
    uint64_t key = id_pair(edge.caller, arc.callee);
    uint32_t id = id_map_find(&graph->arc_ids, key);
    if (id != NO_ID && graph->arcs.items[id].edge_count == profile->metrics.count)
        return profile->edges.items + graph->arcs.items[id].first_edge;
    uint32_t *first_arc = &graph->nodes.items[arc.caller].next_arc;
    arc.next = *first_arc;
    arc.first_edge = (uint32_t)profile->edges.count;
    arc.edge_count = (uint32_t)profile->metrics.count;
    vector_push(&graph->arcs, arc);
    *first_arc = (uint32_t)graph->arcs.count - 1;
    id_map_set(&graph->arc_ids, key, *first_arc);
    for (size_t metric = 0; metric < profile->metrics.count; metric++)
        vector_push(&profile->edges, (struct call_edge){edge.thread, edge.caller, edge.callee, (uint16_t)metric});
    return profile->edges.items + vector_last(&graph->arcs)->first_edge;
}

void call_graph_add_call(struct call_graph *graph, uint32_t caller, uint32_t callee, bool is_recursive,
                         struct call_edge edge, const int64_t *costs)
{
    graph->nodes.items[caller].calls_made += edge.calls;
    graph->nodes.items[callee].calls += edge.calls;
    if (!is_recursive)
        call_graph_add_cost(graph, caller, costs);
    struct call_edge *edges = edges_of(graph, (struct graph_arc){caller, callee, .is_recursive = is_recursive}, edge);
    for (size_t metric = 0; metric < graph->profile->metrics.count; metric++) {
        edges[metric].calls += edge.calls;
        edges[metric].total = cost_add(edges[metric].total, costs[metric]);
    }
}

static void close_component(struct graph_node *nodes, uint32_t root, id_vector *open)
{
    bool in_cycle = *vector_last(open) != root;
    for (uint32_t member = NO_ID; member != root;) {
        member = open->items[--open->count];
        nodes[member].cycle = root;
        nodes[member].in_cycle = in_cycle;
    }
}

/* Tarjan's algorithm, with its own stack since a chain of calls may be long. */
static void find_cycles(struct call_graph *graph)
{
    struct graph_node *nodes = graph->nodes.items;
    AUTO_VECTOR id_vector path = {};
    AUTO_VECTOR id_vector open = {};
    uint32_t visits = 0;
    for (uint32_t start = 0; start < graph->nodes.count; start++) {
        if (!nodes[start].visit)
            vector_push(&path, start);
        while (path.count) {
            uint32_t id = *vector_last(&path);
            struct graph_node *node = &nodes[id];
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
            struct graph_arc arc = graph->arcs.items[node->next_arc];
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

/* A cycle costs what its members do, less their calls to each other. */
static void add_totals(struct call_graph *graph, uint16_t metric)
{
    struct profile *profile = graph->profile;
    const struct graph_node *nodes = graph->nodes.items;
    AUTO_FREE uint64_t *cycle_costs = memory_zeroed(graph->nodes.count, sizeof *cycle_costs);
    for (uint32_t id = 0; id < graph->nodes.count; id++)
        cycle_costs[nodes[id].cycle] += (uint64_t)*total_of(graph, metric, id);
    vector_for_each (arc, &graph->arcs)
        if (!arc->is_recursive && nodes[arc->caller].cycle == nodes[arc->callee].cycle && metric < arc->edge_count)
            cycle_costs[nodes[arc->caller].cycle] -= (uint64_t)profile->edges.items[arc->first_edge + metric].total;
    for (uint32_t id = 0; id < graph->nodes.count; id++) {
        const struct graph_node *node = &nodes[id];
        int64_t total = MIN(*total_of(graph, metric, id), (int64_t)cycle_costs[node->cycle]);
        if (!node->has_stated_total)
            vector_push(&profile->totals, (struct function_total){node->thread, node->location, metric, total,
                                                                  node->calls, node->calls_made});
    }
}

void call_graph_finish(struct call_graph *graph)
{
    find_cycles(graph);
    for (size_t metric = 0; metric < graph->profile->metrics.count; metric++)
        add_totals(graph, (uint16_t)metric);
    bool has_bounds = false;
    vector_for_each (node, &graph->nodes)
        has_bounds |= node->in_cycle && !node->has_stated_total;
    if (has_bounds)
        profile_add_note(graph->profile, false,
                         "Some functions call each other in a cycle. The file has no stacks, so their totals are "
                         "upper bounds.");
}
