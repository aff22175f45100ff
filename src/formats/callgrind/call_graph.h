/* Works out each function's total from its self cost and its calls, as a file gives them.
 *
 * A total is the self cost and that of the calls to other functions, which counts direct recursion once. Where
 * functions call each other in a cycle that sum can repeat cost, and the graph cannot tell how much. The cost of
 * the whole cycle, which is exact, then bounds it. */
#pragma once
#include "formats/callgrind/callgrind.h"

/* A function in one thread. */
struct graph_node {
    uint32_t thread;
    uint32_t location; /* Any in the function. */
    uint32_t next_arc; /* The first of its arcs that the search for cycles has not followed. */
    uint64_t calls, calls_made;
    uint32_t visit, lowest_reached;
    uint32_t cycle; /* The node that stands for its strongly connected component. */
    bool in_cycle, has_stated_total;
};

/* All calls from one place to one function. */
struct graph_arc {
    uint32_t caller, callee, next;
    bool is_recursive;               /* Its cost is already in the caller's total. */
    uint32_t first_edge, edge_count; /* Its rows in the profile, one for each metric. */
};

/* Zero-initialise it and set `profile`. */
struct call_graph {
    struct profile *profile;
    struct id_map ids;
    id_vector recent; /* For each function, its node in the thread last asked about. */
    VECTOR(struct graph_node) nodes;
    VECTOR(struct graph_arc) arcs;
    struct id_map arc_ids;                         /* By call site and callee. */
    VECTOR(int64_t) totals[CALLGRIND_MOST_EVENTS]; /* By metric and node. */
};

void call_graph_deinit(struct call_graph *graph);
uint32_t call_graph_node(struct call_graph *graph, uint32_t thread, uint32_t function, uint32_t location);
/* `costs` has a value for each metric of the profile. */
void call_graph_add_cost(struct call_graph *graph, uint32_t node, const int64_t *costs);
/* Also adds `edge` to the profile's edges. */
void call_graph_add_call(struct call_graph *graph, uint32_t caller, uint32_t callee, bool is_recursive,
                         struct call_edge edge, const int64_t *costs);
/* Adds a total to the profile for each node that has no stated one. */
void call_graph_finish(struct call_graph *graph);
