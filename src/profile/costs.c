/* The part of profile.h that takes in cost: samples, spans and untimed rows. */
#include "profile/profile.h"

#include <assert.h>

static uint64_t cost_hash(const struct cost *cost)
{
    return hash_u64(id_pair(cost->thread ^ ((uint32_t)cost->metric << 20), cost->stack));
}

static void sum_row(struct profile *profile, struct cost cost)
{
    assert(!stack_is_root(cost.stack));
    struct profile_indexes *indexes = &profile->indexes;
    for (size_t *row = &indexes->cost_rows; UNLIKELY(*row < profile->costs.count); ++*row)
        hash_index_add(&indexes->costs, cost_hash(&profile->costs.items[*row]), (uint32_t)*row);
    struct hash_probe probe = hash_probe_start(&indexes->costs, cost_hash(&cost));
    for (uint32_t id; (id = hash_probe_next(&probe)) != NO_ID;) {
        struct cost *known = &profile->costs.items[id];
        if (known->stack == cost.stack && known->thread == cost.thread && known->metric == cost.metric &&
            known->from_samples == cost.from_samples) {
            known->value = cost_add(known->value, cost.value);
            known->samples += cost.samples;
            return;
        }
    }
    hash_probe_insert(&probe, (uint32_t)indexes->cost_rows++);
    vector_push(&profile->costs, cost);
}

void profile_add_cost(struct profile *profile, struct cost cost)
{
    assert(!stack_is_root(cost.stack));
    if (!profile->window.active)
        vector_push(&profile->costs, cost);
}

void profile_sum_cost(struct profile *profile, struct cost cost)
{
    if (!profile->window.active)
        sum_row(profile, cost);
}

void profile_add_sample(struct profile *profile, const struct sample *sample)
{
    profile->samples_seen++;
    profile->run.duration = MAX(profile->run.duration, sample->time);
    const struct time_window *window = &profile->window;
    if (window->active && (sample->time < window->start || sample->time >= window->end))
        return;
    sum_row(profile, (struct cost){sample->thread, sample->stack, sample->metric, true, sample->weight,
                                   !profile->metrics.items[sample->metric].exact});
    if (profile->keep_events)
        vector_push(&profile->samples, *sample);
    if (profile->listener.sample)
        profile->listener.sample(profile->listener.context, sample);
}

/* Clips the span to the window and charges what is left: time in a call is time that its caller does not spend
 * itself. False when nothing is left. */
static bool charge_windowed_span(struct profile *profile, struct span *span)
{
    uint64_t start = MAX(span->end_time - MIN(span->duration, span->end_time), profile->window.start);
    uint64_t end = MIN(span->end_time, profile->window.end);
    if (start >= end)
        return false;
    span->end_time = end;
    span->duration = end - start;
    int64_t value = (int64_t)(span->duration & INT64_MAX);
    sum_row(profile, (struct cost){.thread = span->thread, .stack = span->stack, .value = value});
    uint32_t caller = profile->stacks.items[span->stack].parent;
    if (!stack_is_root(caller))
        sum_row(profile, (struct cost){.thread = span->thread, .stack = caller, .value = -value});
    return true;
}

void profile_add_span(struct profile *profile, const struct span *span)
{
    profile->spans_seen++;
    struct span kept = *span;
    if (profile->window.active && !charge_windowed_span(profile, &kept))
        return;
    if (profile->keep_events)
        vector_push(&profile->spans, kept);
    if (profile->listener.span)
        profile->listener.span(profile->listener.context, &kept);
}

void profile_expand_runs(struct profile *profile)
{
    if (profile->run_parts.count == 0)
        return;
    size_t count = profile->costs.count;
    for (size_t i = 0; i < count; i++) {
        struct cost cost = profile->costs.items[i];
        struct stack stack = profile->stacks.items[cost.stack];
        const struct location *run = &profile->locations.items[stack.location];
        if (run->kind != LOCATION_RUN || run->part_count == 0)
            continue;
        int64_t remainder = cost.value % run->part_count;
        cost.value /= run->part_count;
        for (uint32_t part = 0; part < run->part_count; part++) {
            cost.stack = profile_add_stack(profile, stack.parent, profile->run_parts.items[run->first_part + part]);
            if (part == 0) {
                profile->costs.items[i] = cost;
                profile->costs.items[i].value += remainder;
                cost.samples = 0;
            } else {
                vector_push(&profile->costs, cost);
            }
        }
    }
    profile_forget_indexes(profile);
}
