/* The page's timeline. All cost is summed into equal slots of time, so a range of whole slots has exact figures
 * however many events there were. Single calls are kept beside that, as many as fit. */
#include "render/html/budget.h"
#include "render/html/cost_rows.h"
#include "render/html/page.h"
#include "render/text.h"

enum {
    LEAST_FINE_SLOTS = 2000,
    LEAST_COARSE_SLOTS = 150,
    ROW_BUDGET = 250000,        /* Past this, slots double in length. */
    MOST_SLOT_VISITS = 4000000, /* A stretch is charged to each slot that it covers. */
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
static uint64_t finest_step(uint64_t duration)
{
    uint64_t step = 1;
    while (step <= duration / LEAST_FINE_SLOTS / 10)
        step *= 10;
    return step;
}

static void keep_within_budget(struct slots *slots)
{
    while (UNLIKELY(slots->sums.rows.count > ROW_BUDGET) && slots->duration / slots->step / 2 >= LEAST_COARSE_SLOTS) {
        CLEANUP(cost_rows_deinit) struct cost_rows fine = slots->sums;
        slots->sums = (struct cost_rows){};
        slots->step *= 2;
        vector_for_each (row, &fine.rows) {
            row->slot /= 2;
            cost_rows_add(&slots->sums, row);
        }
    }
}

/* Time that is charged to a node so many times over. */
struct stretch {
    uint64_t start, end;
    uint32_t thread, node;
    int64_t times;
};

typedef VECTOR(struct stretch) stretch_vector;

static void charge_stretch(struct slots *slots, struct stretch stretch)
{
    for (uint64_t time = stretch.start, length; time < stretch.end; time += length) {
        length = MIN(stretch.end - time, slots->step - time % slots->step);
        cost_rows_add(&slots->sums, &(struct cost_row){time / slots->step, 0, stretch.thread, stretch.node,
                                                       (int64_t)(length * (uint64_t)stretch.times)});
    }
    keep_within_budget(slots);
}

/* As under --time: time in a call is time that its caller does not spend itself. Returns how many it filled. */
static size_t split_span(const struct page_source *source, const struct span *span, struct stretch parts[2])
{
    uint32_t caller = source->profile->stacks.items[span->stack].parent;
    parts[0] = (struct stretch){start_of(span), span->end_time, span->thread, source->node_of_stack[span->stack], 1};
    parts[1] = (struct stretch){start_of(span), span->end_time, span->thread, source->node_of_stack[caller], -1};
    return stack_is_root(caller) ? 1 : 2;
}

static int compare_starts(const void *a, const void *b)
{
    const struct stretch *left = a, *right = b;
    int order = COMPARE(id_pair(left->thread, left->node), id_pair(right->thread, right->node));
    return order ? order : COMPARE(left->start, right->start);
}

/* The long calls of a deep stack cover every slot many times over, and nearly all of that cancels out. */
static void net_long_spans(const struct page_source *source, uint64_t longest_short, stretch_vector *net)
{
    /* At first each is a change that lasts from its start for ever. */
    vector_for_each (span, &source->profile->spans) {
        struct stretch parts[2];
        for (size_t i = span->duration > longest_short ? split_span(source, span, parts) : 0; i--;) {
            vector_push(net, parts[i]);
            vector_push(net, (struct stretch){parts[i].end, 0, parts[i].thread, parts[i].node, -parts[i].times});
        }
    }
    vector_sort(net, compare_starts);
    for (size_t i = 1; i < net->count; i++) {
        net->items[i].times += net->items[i - 1].times;
        net->items[i - 1].end = net->items[i].start;
    }
    vector_keep_if(stretch, net, stretch->times && stretch->start < stretch->end);
}

static void charge_spans(struct slots *slots, const struct page_source *source)
{
    uint64_t longest_short = 4 * slots->step;
    AUTO_VECTOR stretch_vector net = {};
    net_long_spans(source, longest_short, &net);
    double covered = 0;
    vector_for_each (stretch, &net)
        covered += (double)(stretch->end - stretch->start);
    while (slots->step <= slots->duration / 10 && covered / (double)slots->step > MOST_SLOT_VISITS)
        slots->step *= 10;
    vector_for_each (span, &source->profile->spans) {
        struct stretch parts[2];
        for (size_t i = span->duration <= longest_short ? split_span(source, span, parts) : 0; i--;)
            charge_stretch(slots, parts[i]);
    }
    vector_for_each (stretch, &net)
        charge_stretch(slots, *stretch);
}

static void write_slots(const struct page *page)
{
    const struct page_source *source = &page->sources[0];
    const struct profile *profile = source->profile;
    uint64_t duration = page->timeline_end - page->timeline_start;
    struct slots slots = {.step = finest_step(duration), .duration = duration};
    charge_spans(&slots, source);
    vector_for_each (sample, &profile->samples) {
        if (source->metric_ids[sample->metric] == NO_ID)
            continue;
        cost_rows_add(&slots.sums, &(struct cost_row){sample->time / slots.step, source->metric_ids[sample->metric],
                                                      sample->thread, source->node_of_stack[sample->stack],
                                                      sample->weight, !profile->metrics.items[sample->metric].exact});
        keep_within_budget(&slots);
    }
    AUTO_VECTOR struct buffer block = {};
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
    struct budget budget = {};
    vector_for_each (span, &profile->spans)
        budget_add(&budget, (float)span->duration, 1);
    float shortest = budget_threshold(&budget, SPAN_BUDGET);
    AUTO_VECTOR VECTOR(struct span) kept = {};
    vector_for_each (span, &profile->spans)
        if ((float)span->duration >= shortest)
            vector_push(&kept, *span);
    vector_sort(&kept, compare_spans);

    AUTO_VECTOR struct buffer block = {};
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
