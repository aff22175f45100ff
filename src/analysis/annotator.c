/* The one pass over the profile, which leaves each function's cost at each of its locations. */
#include "analysis/annotator.h"
#include "binary/range_index.h"

constexpr size_t NO_SLOT = SIZE_MAX;

void callee_vote_add(struct callee_vote *vote, uint32_t function, int64_t cost)
{
    vote->several |= vote->any && vote->function != function;
    if (!vote->any || vote->function == function) {
        vote->lead = cost_add(vote->lead, cost);
        vote->function = function;
    } else if (cost > vote->lead) {
        vote->lead = cost_subtract(cost, vote->lead);
        vote->function = function;
    } else {
        vote->lead = cost_subtract(vote->lead, cost);
    }
    vote->any = true;
}

static void add_to(int64_t *sum, int64_t value)
{
    *sum = cost_add(*sum, value);
}

/* The depth of the function's innermost frame at the location, or NO_ID. */
static uint32_t innermost_depth(const struct profile *profile, const struct location *location, uint32_t function)
{
    uint32_t depth = location->frame_count;
    while (depth-- > 0 && profile_frames_of(profile, location)[depth].function != function)
        continue;
    return depth;
}

/* A walk down the stacks that knows each function's innermost activation. */
struct descent {
    struct annotator *annotator;
    size_t *active_slot; /* For each function. */
    VECTOR(size_t) displaced;
};

/* Whatever lies below a frame is taken from the outer activation of its function, so that it counts once. */
static void enter_location(struct descent *descent, uint32_t id, int64_t total)
{
    struct annotator *annotator = descent->annotator;
    const struct location *location = &annotator->profile->locations.items[id];
    const struct frame *frames = profile_frames_of(annotator->profile, location);
    for (uint32_t depth = 0; depth < location->frame_count; depth++) {
        size_t *active = &descent->active_slot[frames[depth].function];
        if (*active != NO_SLOT)
            annotator->slot_totals[*active] = cost_subtract(annotator->slot_totals[*active], total);
        vector_push(&descent->displaced, *active);
        *active = annotator->first_slot[id] + depth;
        add_to(&annotator->slot_totals[*active], total);
    }
}

static void leave_location(struct descent *descent, uint32_t id)
{
    const struct profile *profile = descent->annotator->profile;
    const struct location *location = &profile->locations.items[id];
    for (uint32_t depth = location->frame_count; depth-- > 0;)
        descent->active_slot[profile_frames_of(profile, location)[depth].function] =
            descent->displaced.items[--descent->displaced.count];
}

/* `totals` comes with each stack's self cost. */
static void charge_stacks(struct descent *descent, int64_t *totals)
{
    struct annotator *annotator = descent->annotator;
    const struct profile *profile = annotator->profile;
    const struct stack *stacks = profile->stacks.items;
    AUTO_FREE uint32_t *first_child = memory_no_ids(profile->stacks.count);
    AUTO_FREE uint32_t *next_sibling = memory_no_ids(profile->stacks.count);
    for (uint32_t id = (uint32_t)profile->stacks.count - 1; !stack_is_root(id); id--) {
        if (totals[id] == 0 && first_child[id] == NO_ID)
            continue;
        uint32_t parent = stacks[id].parent;
        add_to(&totals[parent], totals[id]);
        next_sibling[id] = first_child[parent];
        first_child[parent] = id;
        if (!stack_is_root(parent))
            callee_vote_add(&annotator->callees[stacks[parent].location],
                            profile_outermost_frame(profile, stacks[id].location)->function, totals[id]);
    }
    for (uint32_t root = 0; root < STACK_ROOT_COUNT; root++) {
        for (uint32_t id = root; id != root || first_child[root] != NO_ID;) {
            uint32_t child = first_child[id];
            if (child != NO_ID) {
                first_child[id] = next_sibling[child];
                enter_location(descent, stacks[child].location, totals[child]);
                id = child;
            } else {
                leave_location(descent, stacks[id].location);
                id = stacks[id].parent;
            }
        }
    }
}

/* Where the stacks are missing or merged. A call to the function itself adds nothing: its cost is already there. */
static void charge_edges(struct descent *descent)
{
    struct annotator *annotator = descent->annotator;
    const struct profile *profile = annotator->profile;
    for (uint32_t id = 0; id < profile->locations.count; id++) {
        enter_location(descent, id, annotator->self[id]);
        leave_location(descent, id);
    }
    vector_for_each (edge, &profile->edges) {
        if (edge->metric != annotator->metric)
            continue;
        uint32_t callee = profile_outermost_frame(profile, edge->callee)->function;
        callee_vote_add(&annotator->callees[edge->caller], callee, edge->total);
        enter_location(descent, edge->caller, edge->total);
        size_t slot = descent->active_slot[callee];
        if (slot != NO_SLOT)
            annotator->slot_totals[slot] = cost_subtract(annotator->slot_totals[slot], edge->total);
        leave_location(descent, edge->caller);
    }
}

/* With only a table of totals, what a function's calls cost has no place but the function as a whole. */
static void charge_stated_totals(struct annotator *annotator)
{
    const struct profile *profile = annotator->profile;
    AUTO_FREE int64_t *charged = memory_zeroed(profile->functions.count, sizeof *charged);
    for (uint32_t id = 0; id < profile->locations.count; id++)
        add_to(&charged[profile_outermost_frame(profile, id)->function],
               annotator->slot_totals[annotator->first_slot[id]]);
    vector_for_each (stated, &profile->totals) {
        if (stated->metric != annotator->metric)
            continue;
        int64_t *already = &charged[profile_outermost_frame(profile, stated->location)->function];
        add_to(&annotator->slot_totals[annotator->first_slot[stated->location]],
               cost_subtract(stated->total, *already));
        *already = 0;
    }
}

static void charge_slots(struct annotator *annotator)
{
    const struct profile *profile = annotator->profile;
    AUTO_FREE int64_t *totals = memory_zeroed(profile->stacks.count, sizeof *totals);
    vector_for_each (cost, &profile->costs) {
        if (cost->metric == annotator->metric) {
            add_to(&totals[cost->stack], cost->value);
            add_to(&annotator->self[profile->stacks.items[cost->stack].location], cost->value);
        }
    }
    AUTO_FREE size_t *active_slot = memory_zeroed(profile->functions.count, sizeof *active_slot);
    for (size_t id = 0; id < profile->functions.count; id++)
        active_slot[id] = NO_SLOT;
    struct descent descent = {annotator, active_slot};
    if (profile->edges.count)
        charge_edges(&descent);
    else
        charge_stacks(&descent, totals);
    if (profile->totals.count && !profile->edges.count && !profile_has_callers(profile))
        charge_stated_totals(annotator);
    vector_deinit(&descent.displaced);
}

static void list_places(struct annotator *annotator)
{
    const struct profile *profile = annotator->profile;
    annotator->first_place = memory_no_ids(profile->functions.count);
    for (uint32_t id = 0; id < profile->locations.count; id++) {
        const struct location *location = &profile->locations.items[id];
        for (uint32_t depth = location->frame_count; depth-- > 0;) {
            uint32_t *first = &annotator->first_place[profile_frames_of(profile, location)[depth].function];
            bool listed_deeper = *first != NO_ID && annotator->places.items[*first].location == id;
            bool has_cost = annotator->slot_totals[annotator->first_slot[id] + depth] || annotator->self[id];
            if (listed_deeper || !(has_cost || annotator->callees[id].any))
                continue;
            vector_push(&annotator->places, (struct place){id, depth, *first});
            *first = (uint32_t)annotator->places.count - 1;
        }
    }
}

struct annotator *annotator_create(struct profile *profile, uint16_t metric, const struct annotator_options *options)
{
    size_t count = profile->locations.count, slots = 0;
    struct annotator *annotator = memory_zeroed(1, sizeof *annotator);
    *annotator = (struct annotator){
        .profile = profile,
        .metric = metric,
        .options = *options,
        .sources = {.names_only = options->without_source, .directories = options->source_directories},
        .self = memory_zeroed(count, sizeof *annotator->self),
        .callees = memory_zeroed(count, sizeof *annotator->callees),
        .first_slot = memory_zeroed(count, sizeof *annotator->first_slot),
    };
    for (size_t id = 0; id < count; id++) {
        annotator->first_slot[id] = slots;
        slots += profile->locations.items[id].frame_count;
    }
    annotator->slot_totals = memory_zeroed(slots, sizeof *annotator->slot_totals);
    charge_slots(annotator);
    list_places(annotator);
    for (uint32_t id = 0; id < profile->functions.count; id++) {
        const struct function *function = &profile->functions.items[id];
        if (function->size)
            id_map_set(&annotator->function_starts, hash_pair(function->module, function->address), id);
    }
    return annotator;
}

void annotator_destroy(struct annotator *annotator)
{
    if (!annotator)
        return;
    source_files_deinit(&annotator->sources);
    describer_deinit(&annotator->describer);
    free(annotator->self);
    free(annotator->callees);
    free(annotator->first_slot);
    free(annotator->slot_totals);
    free(annotator->first_place);
    vector_deinit(&annotator->places);
    id_map_deinit(&annotator->function_starts);
    id_map_deinit(&annotator->swept_functions);
    vector_for_each (sizes, &annotator->instruction_sizes)
        free(*sizes);
    vector_deinit(&annotator->instruction_sizes);
    free(annotator);
}

static struct annotated_cost cost_at(const struct annotator *annotator, const struct place *place)
{
    bool is_innermost = place->depth + 1 == annotator->profile->locations.items[place->location].frame_count;
    int64_t self = annotator->self[place->location];
    return (struct annotated_cost){is_innermost ? self : 0, is_innermost ? 0 : self,
                                   annotator->slot_totals[annotator->first_slot[place->location] + place->depth]};
}

struct annotated_cost annotator_function_cost(const struct annotator *annotator, uint32_t function)
{
    struct annotated_cost sum = {};
    for (uint32_t id = annotator->first_place[function]; id != NO_ID; id = annotator->places.items[id].next)
        annotated_cost_add(&sum, cost_at(annotator, &annotator->places.items[id]));
    return sum;
}

/* The first part also takes what does not divide. */
static int64_t share_of_run(int64_t value, uint32_t part, uint32_t part_count)
{
    return value / part_count + (part == 0 ? value % part_count : 0);
}

static uint64_t address_within(const struct location *location)
{
    return location->address - (location->kind == LOCATION_RETURN);
}

void annotator_collect_hits(const struct annotator *annotator, uint32_t function, hit_vector *hits)
{
    const struct profile *profile = annotator->profile;
    for (uint32_t id = annotator->first_place[function]; id != NO_ID; id = annotator->places.items[id].next) {
        const struct place *place = &annotator->places.items[id];
        const struct location *location = &profile->locations.items[place->location];
        struct hit whole = {address_within(location), place->location, place->depth, cost_at(annotator, place)};
        uint32_t count = location->kind == LOCATION_RUN ? location->part_count : 0;
        if (count == 0)
            vector_push(hits, whole);
        for (uint32_t i = 0; i < count; i++) {
            uint32_t part = profile->run_parts.items[location->first_part + i];
            uint32_t depth = innermost_depth(profile, &profile->locations.items[part], function);
            struct hit hit =
                depth == NO_ID ? whole : (struct hit){address_within(&profile->locations.items[part]), part, depth};
            hit.cost = (struct annotated_cost){share_of_run(whole.cost.self, i, count),
                                               share_of_run(whole.cost.inlined, i, count),
                                               share_of_run(whole.cost.total, i, count)};
            vector_push(hits, hit);
        }
    }
    vector_sort_by_address(hits);
}

uint32_t annotator_function_at(const struct annotator *annotator, uint32_t module, uint64_t address)
{
    return id_map_find(&annotator->function_starts, hash_pair(module, address));
}
