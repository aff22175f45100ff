/* The part of timeline.h that puts one thread in order. Calls give events, from which steps follow; samples and
 * costs give steps, from which events follow. */
#include "formats/timelines/timeline.h"

#include "formats/interchange.h"

struct step_maker {
    timeline_step_vector *steps;
    id_vector open;
    struct timeline_event last;
};

static void end_step(void *context, const struct timeline_event *event)
{
    struct step_maker *maker = context;
    struct timeline_event last = maker->last;
    if (maker->open.count && event->thread_time > last.thread_time)
        vector_push(maker->steps, (struct timeline_step){last.time, event->time - last.time,
                                                         (int64_t)(event->thread_time - last.thread_time),
                                                         *vector_last(&maker->open)});
    if (event->opens)
        vector_push(&maker->open, event->node);
    else
        maker->open.count--;
    maker->last = *event;
}

static void list_call_steps(const struct timeline *timeline, const struct timeline_thread *thread,
                            timeline_step_vector *steps)
{
    struct step_maker maker = {steps};
    timeline_visit_calls(timeline, thread, end_step, &maker);
    vector_deinit(&maker.open);
}

static int compare_steps(const void *left, const void *right)
{
    const struct timeline_step *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->node, b->node);
}

static uint64_t median_gap(const timeline_step_vector *steps)
{
    AUTO_VECTOR VECTOR(uint64_t) gaps = {};
    for (size_t i = 1; i < steps->count; i++)
        vector_push(&gaps, steps->items[i].time - steps->items[i - 1].time);
    vector_sort(&gaps, compare_u64);
    return gaps.count ? MAX(gaps.items[gaps.count / 2], 1) : NS_PER_MS;
}

/* A sample of time lasts for its weight, so that a viewer's totals are Sonde's. Any other lasts until the next, but
 * no longer than is usual. Gaps shorter than a sample are only jitter, and are closed. */
static void list_sample_steps(const struct timeline *timeline, const struct timeline_thread *thread,
                              timeline_step_vector *steps)
{
    for (size_t i = 0; i < thread->row_count; i++) {
        const struct sample *sample = &timeline->profile->samples.items[timeline->rows[thread->first_row + i]];
        if (sample->weight > 0)
            vector_push(steps, (struct timeline_step){MIN(sample->time, INT64_MAX), (uint64_t)sample->weight,
                                                      sample->weight, timeline->tree.node_of_stack[sample->stack]});
    }
    vector_sort(steps, compare_steps);
    uint64_t usual = timeline->weights_are_times ? 0 : median_gap(steps), end = 0;
    vector_for_each (step, steps) {
        if (usual)
            step->duration = step == vector_last(steps) || (step[1].time - step->time) / 2 >= usual
                                 ? usual
                                 : step[1].time - step->time;
        if (step != steps->items && step->time < time_after(end, usual ? 0 : step->duration))
            step->time = end;
        end = time_after(step->time, step->duration);
    }
}

static void list_untimed_steps(const struct timeline *timeline, const struct timeline_thread *thread,
                               timeline_step_vector *steps)
{
    struct id_map step_of_node = {};
    for (size_t i = 0; i < thread->row_count; i++) {
        const struct cost *cost = &timeline->profile->costs.items[timeline->rows[thread->first_row + i]];
        uint32_t node = timeline->tree.node_of_stack[cost->stack];
        uint32_t id = id_map_intern(&step_of_node, node, (uint32_t)steps->count);
        if (id == steps->count)
            vector_push(steps, (struct timeline_step){.node = node});
        steps->items[id].weight = cost_add(steps->items[id].weight, cost->value);
    }
    id_map_deinit(&step_of_node);
    vector_keep_if(step, steps, step->weight > 0);
    vector_sort(steps, compare_steps);
    uint64_t end = 0;
    vector_for_each (step, steps) {
        step->time = end;
        step->duration = timeline->weights_are_times ? (uint64_t)step->weight : NS_PER_MS;
        end = time_after(end, step->duration);
    }
}

void timeline_list_steps(const struct timeline *timeline, const struct timeline_thread *thread,
                         timeline_step_vector *steps)
{
    steps->count = 0;
    if (timeline->source == TIMELINE_CALLS)
        list_call_steps(timeline, thread, steps);
    else if (timeline->source == TIMELINE_SAMPLES)
        list_sample_steps(timeline, thread, steps);
    else
        list_untimed_steps(timeline, thread, steps);
}

struct step_player {
    const struct timeline *timeline;
    timeline_visitor *visit;
    void *context;
    uint32_t node; /* The innermost that is open, or NO_ID. */
    id_vector opening;
    uint64_t thread_time;
};

/* Callers have lower ids, so stepping up from whichever node is higher meets at the common caller. */
static void move_to(struct step_player *player, uint32_t target, uint64_t time)
{
    uint32_t from = player->node, to = target;
    while (from != to) {
        if (to == NO_ID || (from != NO_ID && from > to)) {
            player->visit(player->context, &(struct timeline_event){time, from, false, player->thread_time});
            from = timeline_caller(player->timeline, from);
        } else {
            vector_push(&player->opening, to);
            to = timeline_caller(player->timeline, to);
        }
    }
    for (; player->opening.count; player->opening.count--)
        player->visit(player->context,
                      &(struct timeline_event){time, *vector_last(&player->opening), true, player->thread_time});
    player->node = target;
}

void timeline_visit_events(const struct timeline *timeline, const struct timeline_thread *thread,
                           timeline_visitor *visit, void *context)
{
    if (timeline->source == TIMELINE_CALLS) {
        timeline_visit_calls(timeline, thread, visit, context);
        return;
    }
    AUTO_VECTOR timeline_step_vector steps = {};
    timeline_list_steps(timeline, thread, &steps);
    struct step_player player = {timeline, visit, context, NO_ID};
    uint64_t end = 0;
    vector_for_each (step, &steps) {
        if (step->time > end)
            move_to(&player, NO_ID, end);
        move_to(&player, step->node, step->time);
        player.thread_time = time_after(player.thread_time, step->duration);
        end = time_after(step->time, step->duration);
    }
    move_to(&player, NO_ID, end);
    vector_deinit(&player.opening);
}
