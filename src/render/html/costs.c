/* The page's figures: cost and calls for each node, and for each function where the nodes cannot give them. */
#include "analysis/flat_profile.h"
#include "render/html/cost_rows.h"
#include "render/html/page.h"

static void write_node_costs(const struct page *page)
{
    CLEANUP(cost_rows_deinit) struct cost_rows sums = {};
    for (const struct page_source *source = page->sources; source < page->sources + page->source_count; source++)
        vector_for_each (cost, &source->profile->costs)
            if (source->metric_ids[cost->metric] != NO_ID)
                cost_rows_add(&sums,
                              &(struct cost_row){0, source->metric_ids[cost->metric],
                                                 page_thread_id(page, cost->thread), source->node_of_stack[cost->stack],
                                                 page_scaled(source, cost->value), cost->samples});
    AUTO_VECTOR struct buffer block = {};
    cost_rows_write(&sums, &block);
    payload_write_block(page->out, "costs", buffer_bytes(&block));
}

/* For rows whose `calls` is a struct node_calls. */
#define CALL_COLUMNS(block, rows) \
    do { \
        column_of(block, "calls", AS_VALUES, row, rows, row->calls.calls); \
        column_of(block, "totalMin", AS_VALUES, row, rows, row->calls.extremes.total_min); \
        column_of(block, "totalMax", AS_VALUES, row, rows, row->calls.extremes.total_max); \
        column_of(block, "selfMin", AS_VALUES, row, rows, row->calls.extremes.self_min); \
        column_of(block, "selfMax", AS_VALUES, row, rows, row->calls.extremes.self_max); \
    } while (0)

struct call_row {
    uint32_t thread, node;
    struct node_calls calls;
};

static int compare_call_rows(const void *a, const void *b)
{
    const struct call_row *left = a, *right = b;
    return COMPARE(id_pair(left->thread, left->node), id_pair(right->thread, right->node));
}

static void write_node_calls(const struct page *page)
{
    const struct page_source *source = &page->sources[0];
    AUTO_VECTOR VECTOR(struct call_row) rows = {};
    CLEANUP(id_map_deinit) struct id_map ids = {};
    vector_for_each (count, &source->profile->call_counts) {
        uint32_t node = source->node_of_stack[count->stack];
        if (count->calls == 0 || node < FIXED_NODES)
            continue;
        uint32_t id = id_map_intern(&ids, id_pair(count->thread, node), (uint32_t)rows.count);
        if (id == rows.count)
            vector_push(&rows, (struct call_row){count->thread, node});
        struct node_calls *sum = &rows.items[id].calls;
        call_extremes_merge(&sum->extremes, sum->calls, &count->extremes);
        sum->calls += count->calls;
    }
    vector_sort(&rows, compare_call_rows);
    AUTO_VECTOR struct buffer block = {};
    column_of(&block, "thread", AS_DIFFERENCES, row, &rows, row->thread);
    column_of(&block, "node", AS_DIFFERENCES, row, &rows, row->node);
    CALL_COLUMNS(&block, &rows);
    payload_write_block(page->out, "calls", buffer_bytes(&block));
}

/* A row for all threads has the thread -1. */
struct stated_row {
    int64_t thread;
    uint32_t metric, function;
    int64_t self, total, sum_of_calls;
    struct node_calls calls;
    bool only_inlined;
};

struct stated_edge {
    int64_t thread;
    uint32_t metric;
    struct flat_edge edge;
};

struct stated {
    VECTOR(struct stated_row) rows;
    VECTOR(struct stated_edge) edges;
    bool has_totals;
};

static void collect_stated(struct page *page, uint32_t metric, struct stated *stated)
{
    struct page_source *source = page->metrics[metric].source;
    CLEANUP(flat_profile_deinit) struct flat_profile flat = {};
    AUTO_VECTOR flat_edge_vector edges = {};
    flat_profile_init(&flat, source->profile, page->metrics[metric].metric, GROUP_FUNCTION);
    flat_edges_collect(&flat, NO_ID, &edges);
    stated->has_totals |= flat.has_totals;
    for (uint32_t id = 0; id < flat.count; id++) {
        const struct flat_row *row = &flat.rows[id];
        if (row->present)
            vector_push(&stated->rows,
                        (struct stated_row){-1, metric, page_function_id(page, source, id),
                                            page_scaled(source, row->self), page_scaled(source, row->total),
                                            row->sum_of_calls, row->calls, row->only_inlined});
    }
    vector_for_each (edge, &edges) {
        edge->caller = page_function_id(page, source, edge->caller);
        edge->callee = page_function_id(page, source, edge->callee);
        edge->total = page_scaled(source, edge->total);
        vector_push(&stated->edges, (struct stated_edge){-1, metric, *edge});
    }
}

/* With no stacks, only these can give one thread's totals and calls. */
static void collect_stated_by_thread(struct page *page, struct stated *stated)
{
    struct page_source *source = &page->sources[0];
    const struct profile *profile = source->profile;
    vector_for_each (total, &profile->totals) {
        uint32_t metric = source->metric_ids[total->metric];
        uint32_t function = page_function_id(page, source, profile_outermost_frame(profile, total->location)->function);
        struct node_calls calls = {total->calls, total->calls_made, total->extremes};
        if (metric != NO_ID && (total->total || total->calls || total->calls_made))
            vector_push(&stated->rows,
                        (struct stated_row){total->thread, metric, function, 0, total->total, total->total, calls});
    }
    vector_for_each (edge, &profile->edges) {
        struct flat_edge flat = {
            page_function_id(page, source, profile_innermost_frame(profile, edge->caller)->function),
            page_function_id(page, source, profile_outermost_frame(profile, edge->callee)->function), edge->total,
            edge->calls};
        if (source->metric_ids[edge->metric] != NO_ID)
            vector_push(&stated->edges, (struct stated_edge){edge->thread, source->metric_ids[edge->metric], flat});
    }
}

static void write_stated(struct page *page)
{
    struct stated stated = {};
    for (uint32_t metric = 0; metric < page->metric_count; metric++)
        collect_stated(page, metric, &stated);
    const struct profile *profile = page->sources[0].profile;
    if (!page->diff && profile->threads.count > 1 && !profile_has_callers(profile))
        collect_stated_by_thread(page, &stated);
    AUTO_VECTOR struct buffer block = {};
    struct column_writer has_totals = column_begin(&block, "hasTotals", 1, AS_VALUES);
    column_add(&has_totals, stated.has_totals);
    column_of(&block, "thread", AS_VALUES, row, &stated.rows, row->thread);
    column_of(&block, "metric", AS_VALUES, row, &stated.rows, row->metric);
    column_of(&block, "fn", AS_DIFFERENCES, row, &stated.rows, row->function);
    column_of(&block, "self", AS_VALUES, row, &stated.rows, row->self);
    column_of(&block, "total", AS_VALUES, row, &stated.rows, row->total);
    column_of(&block, "sumOfCalls", AS_VALUES, row, &stated.rows, row->sum_of_calls);
    column_of(&block, "onlyInlined", AS_VALUES, row, &stated.rows, row->only_inlined);
    column_of(&block, "callsMade", AS_VALUES, row, &stated.rows, row->calls.calls_made);
    CALL_COLUMNS(&block, &stated.rows);
    column_of(&block, "edgeThread", AS_VALUES, row, &stated.edges, row->thread);
    column_of(&block, "edgeMetric", AS_VALUES, row, &stated.edges, row->metric);
    column_of(&block, "caller", AS_VALUES, row, &stated.edges, row->edge.caller);
    column_of(&block, "callee", AS_VALUES, row, &stated.edges, row->edge.callee);
    column_of(&block, "edgeTotal", AS_VALUES, row, &stated.edges, row->edge.total);
    column_of(&block, "edgeCalls", AS_VALUES, row, &stated.edges, row->edge.calls);
    payload_write_block(page->out, "stated", buffer_bytes(&block));
    vector_deinit(&stated.rows);
    vector_deinit(&stated.edges);
}

void page_write_costs(struct page *page)
{
    write_node_costs(page);
    if (!page->diff && page->sources[0].profile->call_counts.count)
        write_node_calls(page);
    bool needs_stated = page->is_pruned;
    for (size_t i = 0; i < page->source_count; i++)
        needs_stated |= page->sources[i].profile->totals.count || page->sources[i].profile->edges.count;
    if (needs_stated)
        write_stated(page);
}
