#include "analysis/stack_rewrite.h"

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
    replace_locations(profile, replacement, NULL);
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

struct folder {
    struct profile *profile;
    struct id_map bases; /* (stack, function) to the stack that a frame of that function goes on. */
};

static uint32_t push_folded(struct folder *folder, uint32_t stack, uint32_t location)
{
    struct profile *profile = folder->profile;
    uint32_t function = profile_outermost_frame(profile, location)->function;
    uint32_t base = id_map_find(&folder->bases, id_pair(stack, function));
    if (base == NO_ID) {
        base = stack;
        for (uint32_t above = stack; !stack_is_root(above); above = profile->stacks.items[above].parent) {
            if (profile_outermost_frame(profile, profile->stacks.items[above].location)->function == function) {
                base = profile->stacks.items[above].parent;
                break;
            }
        }
        id_map_set(&folder->bases, id_pair(stack, function), base);
    }
    return profile_stack(profile, base, location);
}

void stacks_fold_recursion(struct profile *profile)
{
    /* Recursion may be inlined, so a cut can fall inside a location: give each frame a location of its own. */
    size_t location_count = profile->locations.count, stack_count = profile->stacks.count;
    AUTO_FREE uint32_t *outer_parts = memory_no_ids(location_count + 1);
    for (uint32_t id = 0; id < location_count; id++)
        outer_parts[id] = split_location(profile, id);
    outer_parts[location_count] = (uint32_t)profile->locations.count;

    struct folder folder = {profile};
    AUTO_FREE uint32_t *moved = memory_no_ids(stack_count);
    for (uint32_t id = 0; id < stack_count; id++) {
        struct stack stack = profile->stacks.items[id];
        if (stack_is_root(id)) {
            moved[id] = id;
            continue;
        }
        uint32_t folded = moved[stack.parent];
        for (uint32_t part = outer_parts[stack.location]; part < outer_parts[stack.location + 1]; part++)
            folded = push_folded(&folder, folded, part);
        moved[id] = push_folded(&folder, folded, stack.location);
    }
    id_map_deinit(&folder.bases);

    vector_for_each (cost, &profile->costs)
        cost->stack = moved[cost->stack];
    vector_for_each (sample, &profile->samples)
        sample->stack = moved[sample->stack];
    vector_for_each (row, &profile->call_counts)
        row->stack = moved[row->stack];
    profile_forget_indexes(profile);
}
