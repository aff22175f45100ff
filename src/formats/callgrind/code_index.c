#include "formats/callgrind/code_index.h"

#include "formats/callgrind/callgrind.h"

void code_index_deinit(struct code_index *code)
{
    vector_for_each (function, &code->functions)
        hash_index_deinit(&function->locations);
    id_map_deinit(&code->modules);
    vector_deinit(&code->by_name);
    vector_deinit(&code->functions);
    vector_deinit(&code->rows);
}

static uint32_t module_of(struct code_index *code, uint32_t object)
{
    uint32_t module = id_map_find(&code->modules, object);
    if (module == NO_ID) {
        module = profile_module(code->profile, profile_text(code->profile, object), (struct bytes){0});
        code->profile->modules.items[module].offsets_are_addresses = true;
        id_map_set(&code->modules, object, module);
    }
    return module;
}

uint32_t code_index_function(struct code_index *code, struct function_names names)
{
    while (code->by_name.count <= names.function)
        vector_push(&code->by_name, (struct recent_function){.id = NO_ID});
    struct recent_function *recent = &code->by_name.items[names.function];
    if (recent->id != NO_ID && recent->object == names.object && recent->file == names.file)
        return recent->id;
    struct profile *profile = code->profile;
    bool unnamed = !names.function || bytes_start_with(profile_bytes(profile, names.function), "0x");
    struct function function = {.name = names.function ? names.function : profile_intern(profile, CALLGRIND_UNKNOWN),
                                .module = module_of(code, names.object),
                                .file = names.file,
                                .flags = unnamed ? FUNCTION_UNNAMED : 0};
    *recent = (struct recent_function){names.object, names.file, profile_function(profile, function)};
    while (code->functions.count <= recent->id)
        vector_push(&code->functions, (struct function_index){.entry = NO_ID});
    return recent->id;
}

static bool same_frame(const struct frame *a, const struct frame *b)
{
    return a->function == b->function && a->file == b->file && a->line == b->line;
}

/* Inlining lets several frames share an address, so the frame is part of the key. */
uint32_t code_index_location(struct code_index *code, struct frame frame, uint64_t address)
{
    struct profile *profile = code->profile;
    struct hash_probe probe = hash_probe_start(&code->functions.items[frame.function].locations,
                                               hash_pair(id_pair(frame.file, frame.line), address));
    for (uint32_t id; (id = hash_probe_next(&probe)) != NO_ID;)
        if (profile->locations.items[id].address == address && same_frame(profile_outermost_frame(profile, id), &frame))
            return id;
    if (!profile->frames.count || !same_frame(vector_last(&profile->frames), &frame))
        vector_push(&profile->frames, frame);
    vector_push(&profile->locations, (struct location){.offset = address,
                                                       .address = address,
                                                       .module = profile->functions.items[frame.function].module,
                                                       .first_frame = (uint32_t)profile->frames.count - 1,
                                                       .frame_count = 1,
                                                       .kind = address ? LOCATION_EXECUTING : LOCATION_SOURCE});
    vector_push(&code->rows, (struct location_rows){NO_ID, NO_ID});
    hash_probe_insert(&probe, (uint32_t)profile->locations.count - 1);
    return (uint32_t)profile->locations.count - 1;
}

uint32_t code_index_entry(struct code_index *code, uint32_t function)
{
    uint32_t *entry = &code->functions.items[function].entry;
    if (*entry == NO_ID)
        *entry = code_index_location(code, (struct frame){function, code->profile->functions.items[function].file}, 0);
    return *entry;
}

/* A location's first costs lie together, so later ones can be added to them without a hash table. */
static bool add_to_earlier_cost(struct profile *profile, const struct location_rows *rows, const struct cost *cost)
{
    for (size_t i = rows->first_cost; i < profile->costs.count && i < rows->first_cost + profile->metrics.count; i++) {
        struct cost *known = &profile->costs.items[i];
        if (known->stack == cost->stack && known->metric == cost->metric && known->thread == cost->thread) {
            known->value = cost_add(known->value, cost->value);
            return true;
        }
    }
    return false;
}

void code_index_add_costs(struct code_index *code, uint32_t thread, uint32_t location, const int64_t *costs)
{
    struct profile *profile = code->profile;
    struct location_rows *rows = &code->rows.items[location];
    bool is_new = rows->stack == NO_ID;
    if (is_new)
        *rows = (struct location_rows){profile_add_stack(profile, STACK_NOT_RECORDED, location),
                                       (uint32_t)profile->costs.count};
    for (size_t metric = 0; metric < profile->metrics.count; metric++) {
        struct cost cost = {thread, rows->stack, (uint16_t)metric, .value = costs[metric]};
        if (cost.value && (is_new || !add_to_earlier_cost(profile, rows, &cost)) && !profile->window.active)
            vector_push(&profile->costs, cost);
    }
}
