/* The page's timeline. All cost is summed into equal slots of time, so a range of whole slots has exact figures
 * however many events there were. Single calls are kept beside that, as many as fit. */
#include "render/html/budget.h"
#include "render/html/cost_rows.h"
#include "render/html/page.h"
#include "render/text.h"

enum {
    LEAST_FINE_SLOTS = 2000,
    LEAST_COARSE_SLOTS = 150,
    ROW_BUDGET = 250000,         /* Past this, slots double in length. */
    SPAN_SLOT_VISITS = 16000000, /* A span is charged to each slot that it covers. */
    SPAN_BUDGET = 400000,
};

struct slots {
    struct cost_rows sums;
    uint64_t step, duration;
};

static uint64_t start_of(const struct span *span)
{
    return span->end_time - MIN(span->duration, span->end_time);
}

/* A power of ten, so that the ends of a range read well. */
static uint64_t first_step(const struct profile *profile, uint64_t duration)
{
    double covered = 0;
    vector_for_each (span, &profile->spans)
        covered += (double)(span->end_time - start_of(span));
    uint64_t step = 1;
    while (step <= duration / LEAST_FINE_SLOTS / 10 ||
           (step <= duration / 10 && covered / (double)step > SPAN_SLOT_VISITS))
        step *= 10;
    return step;
}

static void keep_within_budget(struct slots *slots)
{
    while (UNLIKELY(slots->sums.rows.count > ROW_BUDGET) && slots->duration / slots->step / 2 >= LEAST_COARSE_SLOTS) {
        CLEANUP(cost_rows_deinit) struct cost_rows fine = slots->sums;
        slots->sums = (struct cost_rows){0};
        slots->step *= 2;
        vector_for_each (row, &fine.rows) {
            row->slot /= 2;
            cost_rows_add(&slots->sums, *row);
        }
    }
}

/* As under --time: time in a call is time that its caller does not spend itself. */
static void charge_span(struct slots *slots, const struct page_source *source, const struct span *span)
{
    uint32_t caller = source->profile->stacks.items[span->stack].parent;
    for (uint64_t time = start_of(span); time < span->end_time;) {
        uint64_t length = MIN(span->end_time - time, slots->step - time % slots->step);
        struct cost_row row = {time / slots->step, 0, span->thread, source->node_of_stack[span->stack],
                               (int64_t)(length & INT64_MAX)};
        cost_rows_add(&slots->sums, row);
        row.node = source->node_of_stack[caller];
        row.value = -row.value;
        if (!stack_is_root(caller))
            cost_rows_add(&slots->sums, row);
        time += length;
    }
}

static void write_slots(const struct page *page)
{
    const struct page_source *source = &page->sources[0];
    const struct profile *profile = source->profile;
    uint64_t duration = page->timeline_end - page->timeline_start;
    struct slots slots = {.step = first_step(profile, duration), .duration = duration};
    vector_for_each (sample, &profile->samples) {
        if (source->metric_ids[sample->metric] == NO_ID)
            continue;
        cost_rows_add(&slots.sums, (struct cost_row){sample->time / slots.step, source->metric_ids[sample->metric],
                                                     sample->thread, source->node_of_stack[sample->stack],
                                                     sample->weight, !profile->metrics.items[sample->metric].exact});
        keep_within_budget(&slots);
    }
    vector_for_each (span, &profile->spans) {
        charge_span(&slots, source, span);
        keep_within_budget(&slots);
    }
    AUTO_VECTOR struct buffer block = {0};
    struct column_writer step = column_begin(&block, "step", 1, AS_VALUES);
    column_add(&step, (int64_t)slots.step);
    cost_rows_write(&slots.sums, &block);
    cost_rows_deinit(&slots.sums);
    payload_write_block(page->out, "timed", buffer_bytes(&block));
}

/* By thread and start; a caller comes before a callee that starts with it. */
static int compare_spans(const void *a, const void *b)
{
    const struct span *left = a, *right = b;
    if (left->thread != right->thread)
        return COMPARE(left->thread, right->thread);
    if (start_of(left) != start_of(right))
        return COMPARE(start_of(left), start_of(right));
    return left->duration != right->duration ? COMPARE(right->duration, left->duration)
                                             : COMPARE(left->stack, right->stack);
}

/* The longest calls stay, and so the callers of each one do. */
static void write_spans(struct page *page)
{
    const struct page_source *source = &page->sources[0];
    const struct profile *profile = source->profile;
    struct budget budget = {0};
    vector_for_each (span, &profile->spans)
        budget_add(&budget, (float)span->duration, 1);
    float shortest = budget_threshold(&budget, SPAN_BUDGET);
    AUTO_VECTOR VECTOR(struct span) kept = {0};
    vector_for_each (span, &profile->spans)
        if ((float)span->duration >= shortest)
            vector_push(&kept, *span);
    vector_sort(&kept, compare_spans);

    AUTO_VECTOR struct buffer block = {0};
    struct column_writer dropped = column_begin(&block, "dropped", 2, AS_VALUES);
    column_add(&dropped, (int64_t)(profile->spans.count - kept.count));
    column_add(&dropped, (int64_t)MIN(shortest, 1e18F));
    column_of(&block, "thread", AS_DIFFERENCES, span, &kept, span->thread);
    column_of(&block, "start", AS_DIFFERENCES, span, &kept, start_of(span));
    column_of(&block, "duration", AS_VALUES, span, &kept, span->end_time - start_of(span));
    column_of(&block, "node", AS_DIFFERENCES, span, &kept, source->node_of_stack[span->stack]);
    payload_write_block(page->out, "spans", buffer_bytes(&block));
}

void page_write_timeline(struct page *page)
{
    const struct profile *profile = page->sources[0].profile;
    uint64_t last = 0;
    vector_for_each (sample, &profile->samples)
        last = MAX(last, sample->time);
    vector_for_each (span, &profile->spans)
        last = MAX(last, span->end_time);
    if (last == 0)
        return;
    vector_for_each (mark, &profile->marks)
        last = MAX(last, mark->time);
    page->duration = MAX(page->duration, last);
    page->timeline_start = profile->window.active ? profile->window.start : 0;
    page->timeline_end = profile->window.active ? MIN(profile->window.end, page->duration) : page->duration;
    write_slots(page);
    if (profile->spans.count)
        write_spans(page);
}
