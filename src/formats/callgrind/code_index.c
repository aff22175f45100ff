#include "formats/callgrind/code_index.h"

#include "binary/demangle.h"
#include "formats/callgrind/callgrind.h"
#include "formats/interchange.h"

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
        module = interchange_module(code->profile, profile_text(code->profile, object), (struct bytes){});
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

static uint32_t shown_name_of(struct code_index *code, uint32_t function)
{
    uint32_t *shown = &code->functions.items[function].shown_name;
    if (!*shown) {
        uint32_t name = code->profile->functions.items[function].name;
        AUTO_FREE char *demangled = demangle(profile_text(code->profile, name));
        *shown = demangled ? profile_intern(code->profile, demangled) : name;
    }
    return *shown;
}

bool code_index_are_shown_as_one(struct code_index *code, uint32_t a, uint32_t b)
{
    const struct function *functions = code->profile->functions.items;
    return a == b || (functions[a].file == functions[b].file && functions[a].module == functions[b].module &&
                      shown_name_of(code, a) == shown_name_of(code, b));
}

static bool same_frame(const struct frame *a, const struct frame *b)
{
    return a->function == b->function && a->file == b->file && a->line == b->line;
}

static uint32_t add_location(struct code_index *code, struct frame frame, uint64_t address)
{
    struct profile *profile = code->profile;
    if (!profile->frames.count || !same_frame(vector_last(&profile->frames), &frame))
        vector_push(&profile->frames, frame);
    vector_push(&code->rows, (struct location_rows){NO_ID, NO_ID});
    return profile_add_location(profile, (struct location){.offset = address,
                                                           .address = address,
                                                           .module = profile->functions.items[frame.function].module,
                                                           .first_frame = (uint32_t)profile->frames.count - 1,
                                                           .frame_count = 1,
                                                           .kind = address ? LOCATION_EXECUTING : LOCATION_SOURCE});
}

/* Inlining lets several frames share an address, so the frame is part of the key. */
uint32_t code_index_location(struct code_index *code, struct frame frame, uint64_t address)
{
    struct profile *profile = code->profile;
    if (profile->detail == DETAIL_FUNCTIONS)
        return code_index_entry(code, frame.function);
    if (profile->detail == DETAIL_LINES)
        address = 0;
    struct hash_probe probe = hash_probe_start(&code->functions.items[frame.function].locations,
                                               hash_pair(id_pair(frame.file, frame.line), address));
    for (uint32_t id; (id = hash_probe_next(&probe)) != NO_ID;)
        if (profile->locations.items[id].address == address && same_frame(profile_outermost_frame(profile, id), &frame))
            return id;
    hash_probe_insert(&probe, (uint32_t)profile->locations.count);
    return add_location(code, frame, address);
}

uint32_t code_index_entry(struct code_index *code, uint32_t function)
{
    uint32_t *entry = &code->functions.items[function].entry;
    if (*entry == NO_ID)
        *entry = add_location(code, (struct frame){function, code->profile->functions.items[function].file}, 0);
    return *entry;
}

/* The location's latest rows, if they are the thread's and there is one for each metric. */
static struct cost *find_whole_rows(const struct profile *profile, const struct location_rows *rows, uint32_t thread)
{
    size_t last = (size_t)rows->first_cost + profile->metrics.count - 1;
    bool are_whole = last < profile->costs.count && profile->costs.items[last].stack == rows->stack &&
                     profile->costs.items[last].thread == thread;
    return are_whole ? profile->costs.items + rows->first_cost : nullptr;
}

/* Most locations come once, and get rows only for what is not 0. One that comes again gets a row for each metric,
 * which later costs are added to without a hash table. */
void code_index_add_costs(struct code_index *code, uint32_t thread, uint32_t location, const int64_t *costs)
{
    struct profile *profile = code->profile;
    struct location_rows *rows = &code->rows.items[location];
    bool is_new = rows->stack == NO_ID;
    if (is_new)
        rows->stack = profile_add_stack(profile, STACK_NOT_RECORDED, location);
    struct cost *known = find_whole_rows(profile, rows, thread);
    if (!known)
        rows->first_cost = (uint32_t)profile->costs.count;
    for (size_t metric = 0; metric < profile->metrics.count; metric++) {
        if (known)
            known[metric].value = cost_add(known[metric].value, costs[metric]);
        else if (costs[metric] || !is_new)
            profile_add_cost(profile, (struct cost){thread, rows->stack, (uint16_t)metric, .value = costs[metric]});
    }
}
