#include "analysis/owner_costs.h"

struct owner_finder {
    const struct profile *profile;
    enum figure_owner kind;
    struct id_map first_segment; /* By module and process. */
    uint32_t *next_segment;
};

static uint32_t find_segment(const struct owner_finder *finder, uint32_t process, const struct location *location)
{
    const struct profile *profile = finder->profile;
    const uint32_t processes[] = {process, NO_ID};
    for (size_t i = 0; i < ARRAY_COUNT(processes) && location->kind != LOCATION_SOURCE; i++)
        for (uint32_t id = id_map_find(&finder->first_segment, id_pair(location->module, processes[i])); id != NO_ID;
             id = finder->next_segment[id])
            if (location->offset - profile->segments.items[id].offset < profile->segments.items[id].size)
                return id;
    return (uint32_t)profile->segments.count;
}

static uint32_t find_owner(const struct owner_finder *finder, uint32_t thread, uint32_t location)
{
    uint32_t process = finder->profile->threads.items[thread].process;
    if (finder->kind == OWNER_SEGMENT)
        return find_segment(finder, process, &finder->profile->locations.items[location]);
    return finder->kind == OWNER_THREAD ? thread : process;
}

static void count_calls(struct flat_profile *flat, const struct owner_finder *finder, uint16_t metric)
{
    const struct profile *profile = finder->profile;
    vector_for_each (total, &profile->totals)
        if (total->metric == metric)
            flat->rows[find_owner(finder, total->thread, total->location)].calls.calls += total->calls;
    if (profile->totals.count)
        return;
    vector_for_each (row, &profile->call_counts)
        flat->rows[find_owner(finder, row->thread, profile->stacks.items[row->stack].location)].calls.calls +=
            row->calls;
}

/* Where one thread stands for all, each real one's cost is known only as a figure. */
static void use_thread_figures(struct flat_profile *flat, const struct profile *profile)
{
    AUTO_FREE bool *process_is_summed = memory_zeroed(profile->processes.count, sizeof *process_is_summed);
    for (size_t id = 0; id < profile->threads.count; id++) {
        if (profile->threads.items[id].stands_for_all) {
            process_is_summed[profile->threads.items[id].process] = true;
            flat->rows[id] = (struct flat_row){};
        }
    }
    vector_for_each (figure, &profile->figures)
        if (figure->owner_kind == OWNER_THREAD && process_is_summed[profile->threads.items[figure->owner].process] &&
            strcmp(profile_text(profile, figure->name), FIGURE_PROFILED_TIME) == 0)
            flat->rows[figure->owner].self = flat->rows[figure->owner].total = figure->value;
}

void owner_costs_init(struct flat_profile *flat, const struct profile *profile, uint16_t metric, enum figure_owner kind)
{
    size_t count = kind == OWNER_THREAD    ? profile->threads.count
                   : kind == OWNER_PROCESS ? profile->processes.count
                                           : profile->segments.count + 1;
    *flat = (struct flat_profile){memory_zeroed(count, sizeof *flat->rows), count, .has_totals = kind != OWNER_SEGMENT,
                                  .has_calls = profile->run.has_calls};
    AUTO_FREE uint32_t *next_segment = memory_no_ids(profile->segments.count);
    struct owner_finder finder = {profile, kind, .next_segment = next_segment};
    for (uint32_t id = (uint32_t)profile->segments.count; id-- > 0;) {
        uint64_t key = id_pair(profile->segments.items[id].module, profile->segments.items[id].process);
        next_segment[id] = id_map_find(&finder.first_segment, key);
        id_map_set(&finder.first_segment, key, id);
    }

    vector_for_each (cost, &profile->costs) {
        if (cost->metric != metric)
            continue;
        struct flat_row *row =
            &flat->rows[find_owner(&finder, cost->thread, profile->stacks.items[cost->stack].location)];
        row->total = row->self = cost_add(row->self, cost->value);
        row->samples += cost->samples;
    }
    count_calls(flat, &finder, metric);
    if (kind == OWNER_THREAD && metric == 0)
        use_thread_figures(flat, profile);
    id_map_deinit(&finder.first_segment);
    for (size_t id = 0; id < count; id++)
        flat->rows[id].present = flat->rows[id].self || flat->rows[id].samples || flat->rows[id].calls.calls;
    vector_for_each (figure, &profile->figures)
        if (figure->owner_kind == kind)
            flat->rows[figure->owner].present = true;
}
