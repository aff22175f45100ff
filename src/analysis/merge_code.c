#include "analysis/merge_code.h"

#include "base/buffer.h"

uint32_t merge_string(struct merge_ids *ids, uint32_t string)
{
    if (ids->strings[string] == NO_ID)
        ids->strings[string] = profile_intern_bytes(&ids->merge->result, profile_bytes(ids->input, string));
    return ids->strings[string];
}

/* One build is one module wherever each host keeps it. Some recorders pad build ids with zeros. */
static uint32_t module_row(struct merge_ids *ids, const struct module *module)
{
    struct bytes build_id = profile_bytes(ids->input, module->build_id);
    while (build_id.size && build_id.data[build_id.size - 1] == 0)
        build_id.size--;
    struct bytes identity = build_id.size ? build_id : profile_bytes(ids->input, module->path);
    AUTO_VECTOR struct buffer key = {};
    buffer_printf(&key, "%d%d", build_id.size > 0, module->offsets_are_addresses);
    buffer_append(&key, identity.data, identity.size);
    return string_table_intern(&ids->merge->module_keys, buffer_bytes(&key)) - 1;
}

static bool has_better_names(const struct module *candidate, const struct module *known)
{
    return candidate->status != MODULE_NOT_SEARCHED && candidate->status < known->status;
}

static uint32_t merge_module(struct merge_ids *ids, const struct module *module)
{
    struct profile *result = &ids->merge->result;
    uint32_t id = module_row(ids, module);
    if (id == result->modules.count)
        vector_push(&result->modules,
                    (struct module){merge_string(ids, module->name), merge_string(ids, module->path),
                                    merge_string(ids, module->build_id), merge_string(ids, module->detail),
                                    module->kind, module->status, module->isa, module->offsets_are_addresses});
    struct module *known = &result->modules.items[id];
    known->isa = known->isa ? known->isa : module->isa;
    known->rights = rights_shared(known->rights, module->rights);
    if (has_better_names(module, known)) {
        known->status = module->status;
        known->detail = merge_string(ids, module->detail);
    }
    return id;
}

static uint32_t merge_function(struct merge_ids *ids, struct function function)
{
    struct profile *result = &ids->merge->result;
    const char *name = profile_text(ids->input, function.name);
    const char *old_prefix = profile_module_name(ids->input, function.module);
    function.module = ids->modules[function.module];
    function.file = merge_string(ids, function.file);
    function.shown_name = 0;
    if (function.flags & FUNCTION_UNNAMED && bytes_start_with(bytes_of_string(name), old_prefix)) {
        /* Its name starts with the module's, which may differ from host to host. */
        AUTO_FREE char *renamed =
            memory_printf("%s%s", profile_module_name(result, function.module), name + strlen(old_prefix));
        function.name = profile_intern(result, renamed);
    } else {
        function.name = merge_string(ids, function.name);
    }
    uint32_t id = profile_function(result, function);
    if (!(function.flags & FUNCTION_NEVER_RAN))
        result->functions.items[id].flags &= (uint8_t)~FUNCTION_NEVER_RAN;
    return id;
}

static bool same_frame(const struct frame *a, const struct frame *b)
{
    return a->function == b->function && a->file == b->file && a->line == b->line && a->inlined == b->inlined;
}

/* Names and bytes count too: with no build id, one path may have held different programs. */
static bool same_location(const struct profile *profile, const struct location *a, const struct location *b)
{
    if (a->offset != b->offset || a->module != b->module || a->kind != b->kind || a->code != b->code ||
        a->isa != b->isa || a->frame_count != b->frame_count || a->part_count != b->part_count)
        return false;
    for (uint32_t i = 0; i < a->frame_count; i++)
        if (!same_frame(profile_frames_of(profile, a) + i, profile_frames_of(profile, b) + i))
            return false;
    for (uint32_t i = 0; i < a->part_count; i++)
        if (profile->run_parts.items[a->first_part + i] != profile->run_parts.items[b->first_part + i])
            return false;
    return true;
}

/* Appends the location's frames and parts to the result's tables, and returns their hash. */
static uint64_t append_contents(struct merge_ids *ids, const struct location *from, struct location *to)
{
    struct profile *result = &ids->merge->result;
    uint64_t hash = 0;
    to->first_frame = (uint32_t)result->frames.count;
    for (uint32_t i = 0; i < from->frame_count; i++) {
        struct frame frame = profile_frames_of(ids->input, from)[i];
        frame.function = ids->functions[frame.function];
        frame.file = merge_string(ids, frame.file);
        vector_push(&result->frames, frame);
        hash = hash_u64(hash + id_pair(frame.function, frame.line));
    }
    to->first_part = from->kind == LOCATION_RUN ? (uint32_t)result->run_parts.count : 0;
    to->part_count = 0;
    for (uint32_t i = 0; from->kind == LOCATION_RUN && i < from->part_count; i++) {
        uint32_t part = ids->locations[ids->input->run_parts.items[from->first_part + i]];
        if (part == NO_ID) /* A run within a run, from a damaged file. */
            continue;
        vector_push(&result->run_parts, part);
        to->part_count++;
    }
    return hash + to->part_count;
}

static uint32_t merge_location(struct merge_ids *ids, const struct location *from)
{
    struct profile *result = &ids->merge->result;
    struct location location = *from;
    location.module = ids->modules[from->module];
    location.code = merge_string(ids, from->code);
    location.disassembly = merge_string(ids, from->disassembly);
    enum isa isa = profile_location_isa(ids->input, from);
    location.isa = isa == result->modules.items[location.module].isa ? ISA_UNKNOWN : isa;
    uint64_t contents = append_contents(ids, from, &location);
    struct hash_probe probe =
        hash_probe_start(&ids->merge->locations, hash_pair(location.offset, contents + location.kind));
    for (uint32_t id; (id = hash_probe_next(&probe)) != NO_ID;) {
        if (same_location(result, &result->locations.items[id], &location)) {
            result->frames.count -= location.frame_count;
            result->run_parts.count -= location.part_count;
            return id;
        }
    }
    hash_probe_insert(&probe, (uint32_t)result->locations.count);
    return profile_add_location(result, location);
}

/* Most stacks of an emulated profile are leaves, each with a row of cost that stays apart from other inputs' anyway.
 * Sharing those would take more time than all else, and more memory than it saves. */
static void merge_stacks(struct merge_ids *ids)
{
    const struct profile *input = ids->input;
    AUTO_FREE bool *has_children = memory_zeroed(input->stacks.count, sizeof *has_children);
    for (size_t id = STACK_ROOT_COUNT; id < input->stacks.count; id++)
        has_children[input->stacks.items[id].parent] = true;
    for (uint32_t id = 0; id < STACK_ROOT_COUNT; id++)
        ids->stacks[id] = id;
    for (size_t id = STACK_ROOT_COUNT; id < input->stacks.count; id++) {
        struct stack stack = input->stacks.items[id];
        bool is_shared = has_children[id] || input->run_parts.count == 0;
        ids->stacks[id] = (is_shared ? profile_stack : profile_add_private_stack)(
            &ids->merge->result, ids->stacks[stack.parent], ids->locations[stack.location]);
    }
}

void merge_ids_init(struct merge_ids *ids, struct merge *merge, const struct profile *input)
{
    *ids = (struct merge_ids){
        merge,
        input,
        .strings = memory_no_ids(string_table_count(&input->strings)),
        .modules = memory_no_ids(input->modules.count),
        .functions = memory_no_ids(input->functions.count),
        .locations = memory_no_ids(input->locations.count),
        .stacks = memory_no_ids(input->stacks.count),
    };
    for (size_t id = 0; id < input->modules.count; id++)
        ids->modules[id] = merge_module(ids, &input->modules.items[id]);
    for (size_t id = 0; id < input->functions.count; id++)
        ids->functions[id] = merge_function(ids, input->functions.items[id]);
    for (int runs = false; runs <= true; runs++)
        for (size_t id = 0; id < input->locations.count; id++)
            if ((input->locations.items[id].kind == LOCATION_RUN) == runs)
                ids->locations[id] = merge_location(ids, &input->locations.items[id]);
    merge_stacks(ids);
}

void merge_ids_deinit(struct merge_ids *ids)
{
    free(ids->strings);
    free(ids->modules);
    free(ids->functions);
    free(ids->locations);
    free(ids->stacks);
}
