#include "analysis/flat_profile.h"

#include "analysis/cost_math.h"
#include "analysis/stack_walk.h"

struct summing {
    struct flat_profile *flat;
    const struct profile *profile;
    bool splits_runs;
    struct location_sum {
        int64_t self;
        uint64_t samples;
    } *locations;
    bool *is_used;   /* For each location. */
    struct key_sum { /* Apart from the rows, to be kinder to the cache. */
        int64_t total;
        uint32_t times_on_stack;
    } *keys;
    bool *is_call; /* For each stack; null unless calls were timed. */
};

static bool counts_calls_in_context(const struct frame_keys *keys)
{
    return keys->profile->call_counts.count && keys->grouping < GROUP_FILE;
}

/* Chooses the stacks that have cost or calls. */
static void start_walk(struct stack_walk *walk, const struct flat_profile *flat)
{
    const struct profile *profile = flat->keys.profile;
    stack_walk_init(walk, profile);
    vector_for_each (cost, &profile->costs)
        if (cost->metric == flat->metric && cost->value)
            stack_walk_add(walk, cost->stack, cost->value);
    if (counts_calls_in_context(&flat->keys))
        vector_for_each (count, &profile->call_counts)
            if (count->calls)
                stack_walk_add(walk, count->stack, 0);
}

/* A call from inlined code is made by the function that holds that code. For each stack, its key or NO_ID. */
static uint32_t *find_holders(const struct frame_keys *keys)
{
    uint32_t *holders = memory_no_ids(keys->profile->stacks.count);
    for (size_t id = STACK_ROOT_COUNT; id < keys->profile->stacks.count; id++) {
        struct stack stack = keys->profile->stacks.items[id];
        holders[id] = holders[stack.parent];
        struct keyed_frames frames = frame_keys_of(keys, stack.location);
        vector_for_each (frame, &frames)
            holders[id] = frame->inlined ? holders[id] : frame->key;
    }
    return holders;
}

static void sum_calls(struct summing *summing)
{
    struct flat_profile *flat = summing->flat;
    AUTO_FREE uint32_t *holders = find_holders(&flat->keys);
    if (flat->has_call_extremes)
        summing->is_call = memory_zeroed(summing->profile->stacks.count, sizeof *summing->is_call);
    vector_for_each (count, &summing->profile->call_counts) {
        struct stack stack = summing->profile->stacks.items[count->stack];
        node_calls_add(&flat->rows[frame_keys_innermost(&flat->keys, stack.location)].calls,
                       &(struct node_calls){count->calls, 0, count->extremes});
        if (holders[stack.parent] != NO_ID)
            flat->rows[holders[stack.parent]].calls.calls_made += count->calls;
        if (summing->is_call && count->calls)
            summing->is_call[count->stack] = true;
    }
}

/* The instructions that share a location's cost: a run's if the grouping tells them apart, and otherwise none. */
struct parts {
    const uint32_t *locations;
    uint32_t count;
    int64_t each, first; /* The first takes what does not divide. */
};

static inline struct parts parts_of(const struct summing *summing, uint32_t location, int64_t cost)
{
    const struct location *run = &summing->profile->locations.items[location];
    if (!summing->splits_runs || run->kind != LOCATION_RUN || run->part_count == 0)
        return (struct parts){};
    int64_t each = cost / run->part_count;
    return (struct parts){summing->profile->run_parts.items + run->first_part, run->part_count, each,
                          each + cost % run->part_count};
}

static inline void enter_location(struct summing *summing, uint32_t location)
{
    struct keyed_frames frames = frame_keys_of(&summing->flat->keys, location);
    vector_for_each (frame, &frames)
        summing->keys[frame->key].times_on_stack++;
}

static inline void leave_location(struct summing *summing, uint32_t location, int64_t total)
{
    struct keyed_frames frames = frame_keys_of(&summing->flat->keys, location);
    vector_for_each (frame, &frames) {
        struct key_sum *sum = &summing->keys[frame->key];
        sum->total = cost_add(sum->total, --sum->times_on_stack ? 0 : total);
    }
}

/* Returns how much of the cost went to parts. */
static inline int64_t share_among_parts(struct summing *summing, uint32_t location, int64_t cost)
{
    struct parts parts = parts_of(summing, location, cost);
    for (uint32_t i = 0; i < parts.count; i++) {
        enter_location(summing, parts.locations[i]);
        leave_location(summing, parts.locations[i], i ? parts.each : parts.first);
    }
    return parts.count ? cost : 0;
}

static void sum_totals(struct summing *summing)
{
    struct flat_profile *flat = summing->flat;
    AUTO_VECTOR VECTOR(int64_t) shared = {}; /* For each open stack. */
    CLEANUP(stack_walk_deinit) struct stack_walk walk;
    for (start_walk(&walk, flat); stack_walk_next(&walk);) {
        if (walk.entering) {
            summing->is_used[walk.location] = true;
            vector_push(&shared, share_among_parts(summing, walk.location, walk.total));
            enter_location(summing, walk.location);
            continue;
        }
        leave_location(summing, walk.location, cost_subtract(walk.total, shared.items[--shared.count]));
        if (summing->is_call && summing->is_call[walk.stack]) {
            struct flat_row *row = &flat->rows[frame_keys_innermost(&flat->keys, walk.location)];
            row->sum_of_calls = cost_add(row->sum_of_calls, walk.total);
        }
    }
}

static void add_to_rows(struct summing *summing, uint32_t location, int64_t self, uint64_t samples)
{
    struct keyed_frames frames = frame_keys_of(&summing->flat->keys, location);
    vector_for_each (frame, &frames) {
        struct flat_row *row = &summing->flat->rows[frame->key];
        row->only_inlined = frame->inlined && (row->only_inlined || !row->present);
        row->present = true;
        row->total = summing->keys[frame->key].total;
    }
    struct flat_row *leaf = &summing->flat->rows[frame_keys_innermost(&summing->flat->keys, location)];
    leaf->self = cost_add(leaf->self, self);
    leaf->samples += samples;
}

static void sum_self_costs(struct summing *summing)
{
    struct flat_profile *flat = summing->flat;
    vector_for_each (cost, &summing->profile->costs) {
        if (cost->metric != flat->metric)
            continue;
        struct location_sum *sum = &summing->locations[summing->profile->stacks.items[cost->stack].location];
        sum->self = cost_add(sum->self, cost->value);
        sum->samples += cost->samples;
        flat->total = cost_add(flat->total, cost->value);
        flat->samples += cost->samples;
    }
    for (uint32_t location = 0; location < summing->profile->locations.count; location++) {
        if (!summing->is_used[location])
            continue;
        struct location_sum sum = summing->locations[location];
        struct parts parts = parts_of(summing, location, sum.self);
        if (parts.count == 0)
            add_to_rows(summing, location, sum.self, sum.samples);
        else if (summing->keys[frame_keys_innermost(&flat->keys, location)].total) /* Something ran on top of it. */
            add_to_rows(summing, location, 0, 0);
        for (uint32_t i = 0; i < parts.count; i++)
            add_to_rows(summing, parts.locations[i], i ? parts.each : parts.first, i ? 0 : sum.samples);
    }
}

static void use_stated_totals(struct flat_profile *flat)
{
    const struct frame_keys *keys = &flat->keys;
    AUTO_FREE struct flat_row *stated = memory_zeroed(flat->count, sizeof *stated);
    vector_for_each (total, &keys->profile->totals) {
        if (total->metric != flat->metric)
            continue;
        struct flat_row *row = &stated[frame_keys_outermost(keys, total->location)];
        row->present = true;
        row->total = cost_add(row->total, total->total);
        node_calls_add(&row->calls, &(struct node_calls){total->calls, total->calls_made, total->extremes});
    }
    for (size_t key = 0; key < flat->count; key++) {
        struct flat_row *row = &flat->rows[key];
        if (!stated[key].present)
            continue;
        row->present |= stated[key].total || stated[key].calls.calls || stated[key].calls.calls_made;
        row->only_inlined = false;
        row->calls = stated[key].calls;
        /* A module's functions call each other, so their totals do not add up to the module's. The stacks may know
         * more than is stated: of a function's inlined copies. */
        if (keys->grouping == GROUP_FUNCTION)
            row->total = flat->has_totals ? MAX(row->total, stated[key].total) : stated[key].total;
        row->sum_of_calls = MAX(row->sum_of_calls, stated[key].total);
    }
    flat->has_totals |= keys->grouping == GROUP_FUNCTION;
}

void flat_profile_init(struct flat_profile *flat, const struct profile *profile, uint16_t metric,
                       enum grouping grouping)
{
    bool has_calls = profile->run.has_calls && grouping < GROUP_FILE;
    *flat = (struct flat_profile){
        .has_totals = profile_has_callers(profile),
        .has_calls = has_calls,
        .has_call_extremes = has_calls && profile->run.has_call_extremes && metric == 0,
        .metric = metric,
    };
    frame_keys_init(&flat->keys, profile, grouping);
    flat->count = flat->keys.count;
    flat->rows = memory_zeroed(flat->count, sizeof *flat->rows);

    struct summing summing = {flat,
                              profile,
                              .splits_runs = grouping >= GROUP_FILE && profile->run_parts.count,
                              .locations = memory_zeroed(profile->locations.count, sizeof *summing.locations),
                              .is_used = memory_zeroed(profile->locations.count, sizeof *summing.is_used),
                              .keys = memory_zeroed(flat->count, sizeof *summing.keys)};
    if (counts_calls_in_context(&flat->keys))
        sum_calls(&summing);
    sum_totals(&summing);
    sum_self_costs(&summing);
    free(summing.locations);
    free(summing.is_used);
    free(summing.keys);
    free(summing.is_call);
    if (profile->totals.count && grouping < GROUP_FILE)
        use_stated_totals(flat);
}

void flat_profile_deinit(struct flat_profile *flat)
{
    free(flat->rows);
    frame_keys_deinit(&flat->keys);
    *flat = (struct flat_profile){};
}

struct edge_set {
    const struct flat_profile *flat;
    uint32_t wanted_key;
    flat_edge_vector *edges;
    struct id_map ids;
    id_vector times_on_stack; /* For each edge. */
};

/* NO_ID unless the edge is wanted. */
static inline uint32_t edge_between(struct edge_set *set, uint32_t caller, uint32_t callee)
{
    if (caller == NO_ID || (set->wanted_key != NO_ID && set->wanted_key != caller && set->wanted_key != callee))
        return NO_ID;
    uint32_t id = id_map_intern(&set->ids, id_pair(caller, callee), (uint32_t)set->edges->count);
    if (id == set->edges->count) {
        vector_push(set->edges, (struct flat_edge){.caller = caller, .callee = callee});
        vector_push(&set->times_on_stack, 0);
    }
    return id;
}

static void add_to_edge(struct edge_set *set, uint32_t id, int64_t total, uint64_t calls)
{
    if (id == NO_ID)
        return;
    set->edges->items[id].total = cost_add(set->edges->items[id].total, total);
    set->edges->items[id].calls += calls;
}

/* The key of the frame that a stack's location was called from, or NO_ID. */
static uint32_t caller_of(const struct frame_keys *keys, uint32_t stack)
{
    const struct stack *stacks = keys->profile->stacks.items;
    uint32_t parent = stacks[stack].parent;
    return stack_is_root(parent) ? NO_ID : frame_keys_innermost(keys, stacks[parent].location);
}

static void collect_from_stacks(struct edge_set *set)
{
    const struct frame_keys *keys = &set->flat->keys;
    CLEANUP(stack_walk_deinit) struct stack_walk walk;
    for (start_walk(&walk, set->flat); stack_walk_next(&walk);) {
        uint32_t caller = caller_of(keys, walk.stack);
        struct keyed_frames frames = frame_keys_of(keys, walk.location);
        vector_for_each (frame, &frames) {
            uint32_t id = edge_between(set, caller, frame->key);
            caller = frame->key;
            if (id != NO_ID && walk.entering)
                set->times_on_stack.items[id]++;
            else if (id != NO_ID && --set->times_on_stack.items[id] == 0)
                add_to_edge(set, id, walk.total, 0);
        }
    }
    vector_for_each (count, &keys->profile->call_counts) {
        struct keyed_frames frames = frame_keys_of(keys, keys->profile->stacks.items[count->stack].location);
        uint32_t caller = frames.count > 1 ? frames.items[frames.count - 2].key : caller_of(keys, count->stack);
        if (count->calls)
            add_to_edge(set, edge_between(set, caller, vector_last(&frames)->key), 0, count->calls);
    }
}

static void collect_stated(struct edge_set *set)
{
    const struct frame_keys *keys = &set->flat->keys;
    vector_for_each (edge, &keys->profile->edges)
        if (edge->metric == set->flat->metric)
            add_to_edge(
                set,
                edge_between(set, frame_keys_innermost(keys, edge->caller), frame_keys_outermost(keys, edge->callee)),
                edge->total, edge->calls);
}

static int compare_edges(const void *a, const void *b)
{
    const struct flat_edge *left = a, *right = b;
    return left->total != right->total
               ? COMPARE(right->total, left->total)
               : COMPARE(id_pair(left->caller, left->callee), id_pair(right->caller, right->callee));
}

void flat_edges_collect(const struct flat_profile *flat, uint32_t key, flat_edge_vector *edges)
{
    struct edge_set set = {flat, key, edges};
    (flat->keys.profile->edges.count ? collect_stated : collect_from_stacks)(&set);
    id_map_deinit(&set.ids);
    vector_deinit(&set.times_on_stack);
    vector_sort(edges, compare_edges);
}
