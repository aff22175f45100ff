#include "render/html/page.h"

static struct page_source *add_source(struct page *page, struct profile *profile)
{
    struct page_source *source = &page->sources[page->source_count++];
    *source = (struct page_source){
        .profile = profile,
        .node_of_stack = memory_no_ids(profile->stacks.count),
        .function_ids = memory_no_ids(profile->functions.count),
        .metric_ids = memory_no_ids(profile->metrics.count),
        .scale = 1,
    };
    return source;
}

static void add_metric(struct page *page, struct page_source *source, uint16_t metric)
{
    source->metric_ids[metric] = page->metric_count;
    page->metrics[page->metric_count++] = (struct page_metric){source, metric};
}

void page_init(struct page *page, struct profile *profile, uint16_t metric, FILE *out)
{
    *page = (struct page){.out = out, .duration = profile->run.duration};
    vector_extend(&page->functions, MADE_UP_FUNCTIONS);
    struct page_source *source = add_source(page, profile);
    for (size_t id = 0; id < MIN(profile->metrics.count, PAGE_MAX_METRICS); id++)
        add_metric(page, source, (uint16_t)(id == PAGE_MAX_METRICS - 1 ? MAX(id, metric) : id));
    page->first_shown_metric = source->metric_ids[metric];
    if (profile->metrics.count > PAGE_MAX_METRICS)
        vector_push(&page->limits,
                    arena_printf(&page->arena, "The page holds %d of %zu metrics; --metric adds another.",
                                 PAGE_MAX_METRICS, profile->metrics.count));
}

void page_init_diff(struct page *page, const struct diff *diff, FILE *out)
{
    *page = (struct page){.out = out, .diff = diff};
    vector_extend(&page->functions, MADE_UP_FUNCTIONS);
    for (int side = DIFF_AFTER; side >= DIFF_BEFORE; side--) {
        const struct diff_input *input = &diff->inputs[side];
        struct page_source *source = add_source(page, input->profile);
        source->diff_rows = diff->row_of_function[side];
        for (unsigned digits = input->profile->metrics.items[input->metric].decimals; digits < diff->decimals; digits++)
            source->scale *= 10;
        add_metric(page, source, input->metric);
    }
}

void page_deinit(struct page *page)
{
    for (size_t i = 0; i < page->source_count; i++) {
        free(page->sources[i].node_of_stack);
        free(page->sources[i].function_ids);
        free(page->sources[i].metric_ids);
    }
    vector_deinit(&page->functions);
    id_map_deinit(&page->function_of_diff_row);
    vector_deinit(&page->nodes);
    vector_deinit(&page->limits);
    arena_deinit(&page->arena);
}

uint32_t page_function_id(struct page *page, struct page_source *source, uint32_t function)
{
    uint32_t *id = &source->function_ids[function];
    if (*id != NO_ID)
        return *id;
    *id = (uint32_t)page->functions.count;
    if (source->diff_rows && source->diff_rows[function] != NO_ID)
        *id = id_map_intern(&page->function_of_diff_row, source->diff_rows[function], *id);
    if (*id == page->functions.count)
        vector_push(&page->functions, (struct page_function){source, function});
    return *id;
}
