/* What the parts of the HTML writer share. The page has its own ids for functions, modules and metrics, since it
 * lists only those in use and may show two profiles as one. web/data/report.js describes what it receives. */
#pragma once
#include "render/html.h"
#include "render/html/payload.h"

/* Functions that stand for no code, and the first nodes: each root, then the one for its stacks that a filter empties.
 */
enum { FN_ROOT, FN_TRUNCATED, FN_HIDDEN, FN_SYSTEM, FN_SMALL_CALLS, MADE_UP_FUNCTIONS };
enum { NODE_WHOLE = 0, NODE_TRUNCATED = 2, FIXED_NODES = 4 };

enum { PAGE_MAX_METRICS = 32 };

struct page_source {
    struct profile *profile;
    uint32_t *node_of_stack;
    uint32_t *function_ids; /* For each of its functions, the page's or NO_ID. */
    uint32_t *metric_ids;   /* Likewise. */
    const uint32_t *diff_rows;
    uint64_t scale; /* Brings its cost to the page's decimals. */
};

struct page_metric {
    struct page_source *source;
    uint16_t metric;
};

struct page_function {
    const struct page_source *source; /* Null for those that are made up. */
    uint32_t function;
};

struct page_node {
    uint32_t parent;
    uint32_t key; /* Twice the function, plus one if it is inlined. */
};

struct page {
    FILE *out;
    const struct diff *diff;                /* or null */
    struct page_source sources[DIFF_SIDES]; /* In a comparison, the later profile comes first. */
    size_t source_count;
    struct page_metric metrics[PAGE_MAX_METRICS];
    uint32_t metric_count, first_shown_metric;
    VECTOR(struct page_function) functions;
    struct id_map function_of_diff_row;
    VECTOR(struct page_node) nodes; /* In preorder. */
    bool is_pruned;
    uint64_t duration, timeline_start, timeline_end; /* The timeline shows only what --time left. */
    string_vector limits;                            /* Sentences on what was left out to keep the page small. */
    struct arena arena;
};

void page_init(struct page *page, struct profile *profile, uint16_t metric, FILE *out);
void page_init_diff(struct page *page, const struct diff *diff, FILE *out);
void page_deinit(struct page *page);

/* Lists the function in the page if it is not yet there. */
uint32_t page_function_id(struct page *page, struct page_source *source, uint32_t function);
/* Threads of different profiles cannot be matched, so a comparison has one. */
static inline uint32_t page_thread_id(const struct page *page, uint32_t thread)
{
    return page->diff ? 0 : thread;
}

static inline int64_t page_scaled(const struct page_source *source, int64_t value)
{
    return (int64_t)((uint64_t)value * source->scale);
}

/* In this order: each of the others needs the nodes, and the description lists the functions that they used. */
void page_write_nodes(struct page *page);
void page_write_costs(struct page *page);
void page_write_timeline(struct page *page);
void page_write_annotations(struct page *page, const struct annotator_options *options);
void page_write_description(struct page *page, const char *title);
