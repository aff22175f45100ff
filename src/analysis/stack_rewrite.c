#include "analysis/stack_rewrite.h"

#include "analysis/stack_walk.h"

/* Returns false, and changes nothing, if no frame would be left. */
static bool hide_in_location(struct profile *profile, struct location *location, const bool *hidden, bool inlined_too)
{
    /* Locations may share frames, so a changed chain is a new one. */
    size_t first = profile->frames.count;
    for (uint32_t i = 0; i < location->frame_count; i++) {
        struct frame frame = profile_frames_of(profile, location)[i];
        if (!hidden[frame.function] && !(inlined_too && frame.inlined))
            vector_push(&profile->frames, frame);
    }
    size_t count = profile->frames.count - first;
    if (count == location->frame_count) {
        profile->frames.count = first;
    } else if (count) {
        location->first_frame = (uint32_t)first;
        location->frame_count = (uint32_t)count;
    }
    return count > 0;
}

static uint32_t stack_for_cost(struct profile *profile, uint32_t stack, const char *placeholder)
{
    if (!stack_is_root(stack))
        return stack;
    return profile_stack(profile, stack, profile_named_location(profile, "", MODULE_UNKNOWN, placeholder));
}

/* Rebuilds the stacks with each location swapped for its `replacement`, or dropped where that is NO_ID. A location
 * that stands in for others appears once where they followed each other. */
static void replace_locations(struct profile *profile, const uint32_t *replacement, const char *placeholder)
{
    size_t old_count = profile->stacks.count;
    AUTO_FREE struct stack *old = profile_take_stacks(profile);
    AUTO_FREE uint32_t *moved = memory_no_ids(old_count);
    AUTO_FREE bool *kept = memory_zeroed(old_count, sizeof *kept);
    for (uint32_t id = 0; id < STACK_ROOT_COUNT; id++)
        moved[id] = id;
    for (uint32_t id = STACK_ROOT_COUNT; id < old_count; id++) {
        uint32_t parent = moved[old[id].parent], location = replacement[old[id].location];
        kept[id] =
            location == old[id].location || (location != NO_ID && location != profile->stacks.items[parent].location);
        moved[id] = kept[id] ? profile_stack(profile, parent, location) : parent;
    }

    vector_for_each (cost, &profile->costs)
        cost->stack = stack_for_cost(profile, moved[cost->stack], placeholder);
    vector_for_each (sample, &profile->samples)
        sample->stack = stack_for_cost(profile, moved[sample->stack], placeholder);
    vector_keep_if(span, &profile->spans, kept[span->stack]);
    vector_for_each (span, &profile->spans)
        span->stack = moved[span->stack];
    vector_keep_if(row, &profile->call_counts, kept[row->stack]);
    vector_for_each (row, &profile->call_counts)
        row->stack = moved[row->stack];
    vector_keep_if(edge, &profile->edges,
                   replacement[edge->caller] == edge->caller && replacement[edge->callee] == edge->callee);
    vector_keep_if(total, &profile->totals, replacement[total->location] == total->location);
    profile->run.self_extremes_void = true;
    profile_forget_indexes(profile);
}

void stacks_hide_frames(struct profile *profile, const bool *hidden, bool inlined_too, const char *placeholder)
{
    AUTO_FREE uint32_t *replacement = memory_no_ids(profile->locations.count);
    bool any_vanished = false;
    for (uint32_t id = 0; id < profile->locations.count; id++) {
        if (hide_in_location(profile, &profile->locations.items[id], hidden, inlined_too))
            replacement[id] = id;
        else
            any_vanished = true;
    }
    if (any_vanished)
        replace_locations(profile, replacement, placeholder);
}

void stacks_lump_modules(struct profile *profile, const bool *lumped, uint32_t lump)
{
    AUTO_FREE uint32_t *replacement = memory_no_ids(profile->locations.count);
    for (uint32_t id = 0; id < profile->locations.count; id++)
        replacement[id] = lumped[profile->locations.items[id].module] ? lump : id;
    replace_locations(profile, replacement, nullptr);
}

/* Leaves the location with its innermost frame, and returns the first of new locations for the others, in order. */
static uint32_t split_location(struct profile *profile, uint32_t id)
{
    uint32_t first = (uint32_t)profile->locations.count;
    struct location whole = profile->locations.items[id];
    for (uint32_t i = 0; i + 1 < whole.frame_count; i++)
        profile_add_location(profile, (struct location){.module = whole.module,
                                                        .first_frame = whole.first_frame + i,
                                                        .frame_count = 1,
                                                        .kind = LOCATION_SOURCE});
    profile->locations.items[id].first_frame += whole.frame_count - 1;
    profile->locations.items[id].frame_count = 1;
    return first;
}

struct folded_frame {
    uint32_t function, stack;
};

/* What a push changed. */
struct folding_step {
    struct folded_frame replaced;
    uint32_t depth, depth_of_function;
};

/* The folded form of the stack being visited. A cut only lowers `depth`, so that it can be undone. */
struct folder {
    struct profile *profile;
    struct folded_frame *frames;
    uint32_t depth;
    uint32_t *depth_of_function; /* Where it was last put, which may since have been cut off. */
    VECTOR(struct folding_step) steps;
};

/* Returns the folded stack. */
static uint32_t push_folded(struct folder *folder, uint32_t caller, uint32_t location)
{
    struct profile *profile = folder->profile;
    uint32_t function = profile_outermost_frame(profile, location)->function;
    uint32_t last_depth = folder->depth_of_function[function];
    bool is_reentered = last_depth < folder->depth && folder->frames[last_depth].function == function;
    uint32_t depth = is_reentered ? last_depth : folder->depth;
    if (is_reentered)
        caller = profile->stacks.items[folder->frames[depth].stack].parent;
    vector_push(&folder->steps, (struct folding_step){folder->frames[depth], folder->depth, last_depth});
    folder->frames[depth] = (struct folded_frame){function, profile_stack(profile, caller, location)};
    folder->depth_of_function[function] = depth;
    folder->depth = depth + 1;
    return folder->frames[depth].stack;
}

static void pop_folded(struct folder *folder)
{
    struct folding_step step = folder->steps.items[--folder->steps.count];
    struct folded_frame *top = &folder->frames[folder->depth - 1];
    folder->depth_of_function[top->function] = step.depth_of_function;
    *top = step.replaced;
    folder->depth = step.depth;
}

/* Returns what becomes of each stack. If there are spans, the old stacks stay for them. */
static uint32_t *fold_stacks(struct profile *profile, const uint32_t *outer_parts)
{
    size_t count = profile->stacks.count;
    CLEANUP(stack_walk_deinit) struct stack_walk walk;
    stack_walk_init(&walk, profile);
    AUTO_FREE struct stack *old = profile_take_stacks(profile);
    uint32_t *moved = memory_no_ids(count);
    for (uint32_t id = 0; id < STACK_ROOT_COUNT; id++)
        moved[id] = id;
    for (uint32_t id = (uint32_t)count; id-- > STACK_ROOT_COUNT;)
        stack_walk_add(&walk, id, 0);
    for (uint32_t id = STACK_ROOT_COUNT; profile->spans.count && id < count; id++)
        profile_add_stack(profile, old[id].parent, old[id].location);

    struct folder folder = {profile, memory_zeroed(profile->functions.count, sizeof *folder.frames),
                            .depth_of_function = memory_no_ids(profile->functions.count)};
    while (stack_walk_next(&walk)) {
        uint32_t first_part = outer_parts[walk.location], end = outer_parts[walk.location + 1];
        if (!walk.entering) {
            for (uint32_t part = first_part; part <= end; part++)
                pop_folded(&folder);
            continue;
        }
        uint32_t folded = moved[old[walk.stack].parent];
        for (uint32_t part = first_part; part < end; part++)
            folded = push_folded(&folder, folded, part);
        moved[walk.stack] = push_folded(&folder, folded, walk.location);
    }
    free(folder.frames);
    free(folder.depth_of_function);
    vector_deinit(&folder.steps);
    return moved;
}

void stacks_fold_recursion(struct profile *profile)
{
    /* Recursion may be inlined, so a cut can fall inside a location: give each frame a location of its own. */
    size_t location_count = profile->locations.count;
    AUTO_FREE uint32_t *outer_parts = memory_no_ids(location_count + 1);
    for (uint32_t id = 0; id < location_count; id++)
        outer_parts[id] = split_location(profile, id);
    outer_parts[location_count] = (uint32_t)profile->locations.count;

    AUTO_FREE uint32_t *moved = fold_stacks(profile, outer_parts);
    vector_for_each (cost, &profile->costs)
        cost->stack = moved[cost->stack];
    vector_for_each (sample, &profile->samples)
        sample->stack = moved[sample->stack];
    vector_for_each (row, &profile->call_counts)
        row->stack = moved[row->stack];
    profile_forget_indexes(profile);
}
