#include "profile/profile.h"

#include "base/file.h"

#include <assert.h>

static void forget_stack_indexes(struct profile_indexes *indexes)
{
    hash_index_deinit(&indexes->costs);
    id_map_deinit(&indexes->stacks);
    vector_deinit(&indexes->first_children);
    indexes->cost_rows = 0;
}

void profile_init(struct profile *profile, struct binary_finder *finder)
{
    *profile = (struct profile){.finder = finder, .format = "sonde"};
    profile->run.time_unit = profile_intern(profile, "ns");
    profile_take_stacks(profile);
}

struct stack *profile_take_stacks(struct profile *profile)
{
    struct stack *taken = profile->stacks.items;
    memset(&profile->stacks, 0, sizeof profile->stacks);
    for (size_t i = 0; i < STACK_ROOT_COUNT; i++)
        vector_push(&profile->stacks, (struct stack){NO_ID, NO_ID});
    forget_stack_indexes(&profile->indexes);
    return taken;
}

void profile_forget_indexes(struct profile *profile)
{
    hash_index_deinit(&profile->indexes.modules);
    hash_index_deinit(&profile->indexes.functions);
    hash_index_deinit(&profile->indexes.locations);
    forget_stack_indexes(&profile->indexes);
    profile->indexes = (struct profile_indexes){};
}

void profile_deinit(struct profile *profile)
{
    profile_forget_indexes(profile);
    string_table_deinit(&profile->strings);
    void *tables[] = {
        profile->metrics.items,    profile->processes.items, profile->threads.items, profile->modules.items,
        profile->segments.items,   profile->functions.items, profile->frames.items,  profile->locations.items,
        profile->run_parts.items,  profile->stacks.items,    profile->costs.items,   profile->call_counts.items,
        profile->edges.items,      profile->totals.items,    profile->marks.items,   profile->figures.items,
        profile->properties.items, profile->notes.items,     profile->samples.items, profile->spans.items,
    };
    for (size_t i = 0; i < ARRAY_COUNT(tables); i++)
        free(tables[i]);
    *profile = (struct profile){};
}

uint16_t profile_metric(struct profile *profile, const char *name, const char *unit, bool exact)
{
    struct metric metric = {profile_intern(profile, name), profile_intern(profile, unit), .exact = exact};
    for (size_t i = 0; i < profile->metrics.count; i++)
        if (profile->metrics.items[i].name == metric.name && profile->metrics.items[i].unit == metric.unit)
            return (uint16_t)i;
    assert(profile->metrics.count < PROFILE_MAX_METRICS);
    vector_push(&profile->metrics, metric);
    return (uint16_t)(profile->metrics.count - 1);
}

static bool is_system_library(const char *path)
{
    static const char *const directories[] = {"/lib", "/usr/lib", "/system/lib", "/vendor/lib", "/apex/"};
    /* Programs live under /usr/lib too (cc1plus, postgres), and are what their user wants to see. */
    if (!strstr(path_base_name(path), ".so"))
        return false;
    for (size_t i = 0; i < ARRAY_COUNT(directories); i++)
        if (bytes_start_with(bytes_of_string(path), directories[i]))
            return true;
    return strncmp(path, "/usr/", 5) == 0 && strstr(path, "-linux-"); /* A cross sysroot. */
}

static enum module_kind module_kind_of_path(const char *path)
{
    if (strncmp(path, "[kernel", 7) == 0 || strstr(path_base_name(path), ".ko.") ||
        (strlen(path) > 3 && strcmp(path + strlen(path) - 3, ".ko") == 0))
        return MODULE_KERNEL;
    if (strncmp(path, "[vdso", 5) == 0 || strcmp(path, "[vsyscall]") == 0 || is_system_library(path))
        return MODULE_SYSTEM;
    return strcmp(path, "[unknown]") == 0 ? MODULE_UNKNOWN : MODULE_PROGRAM;
}

static uint64_t module_hash(const struct module *module)
{
    return hash_u64(id_pair(module->path, module->build_id));
}

uint32_t profile_module(struct profile *profile, const char *path, struct bytes build_id)
{
    struct profile_indexes *indexes = &profile->indexes;
    for (size_t *row = &indexes->module_rows; *row < profile->modules.count; ++*row)
        hash_index_add(&indexes->modules, module_hash(&profile->modules.items[*row]), (uint32_t)*row);
    struct module module = {.path = profile_intern(profile, path), .build_id = profile_intern_bytes(profile, build_id)};
    struct hash_probe probe = hash_probe_start(&indexes->modules, module_hash(&module));
    for (uint32_t id; (id = hash_probe_next(&probe)) != NO_ID;)
        if (profile->modules.items[id].path == module.path && profile->modules.items[id].build_id == module.build_id)
            return id;
    module.name = profile_intern(profile, path_base_name(path));
    module.kind = module_kind_of_path(path);
    vector_push(&profile->modules, module);
    return (uint32_t)profile->modules.count - 1;
}

/* Units spell one header's path in many ways, so only its last part tells two static functions apart. */
static struct bytes source_file_key(const struct profile *profile, const struct function *function)
{
    return bytes_of_string(path_base_name(profile_text(profile, function->file)));
}

static uint64_t function_hash(const struct profile *profile, const struct function *function)
{
    return hash_pair(id_pair(function->module, function->name),
                     function->file ? hash_bytes(source_file_key(profile, function)) : 0);
}

uint32_t profile_function(struct profile *profile, struct function function)
{
    struct profile_indexes *indexes = &profile->indexes;
    for (size_t *row = &indexes->function_rows; *row < profile->functions.count; ++*row)
        hash_index_add(&indexes->functions, function_hash(profile, &profile->functions.items[*row]), (uint32_t)*row);
    struct hash_probe probe = hash_probe_start(&indexes->functions, function_hash(profile, &function));
    for (uint32_t id; (id = hash_probe_next(&probe)) != NO_ID;) {
        struct function *known = &profile->functions.items[id];
        if (known->module != function.module || known->name != function.name ||
            (known->file != function.file &&
             !bytes_equal(source_file_key(profile, known), source_file_key(profile, &function))))
            continue;
        if (known->size == 0 && (function.size || !known->address)) {
            known->address = function.address;
            known->size = function.size;
        }
        if (known->line == 0)
            known->line = function.line;
        return id;
    }
    vector_push(&profile->functions, function);
    return (uint32_t)profile->functions.count - 1;
}

static uint64_t location_hash(uint32_t module, uint64_t offset, unsigned kind)
{
    return hash_u64(offset ^ (id_pair(module, kind) * 0x9e3779b97f4a7c15));
}

static uint64_t source_location_hash(const struct frame *frame)
{
    return hash_pair(id_pair(frame->function, frame->line), frame->file);
}

static struct hash_probe probe_locations(struct profile *profile, uint64_t hash)
{
    struct profile_indexes *indexes = &profile->indexes;
    for (size_t *row = &indexes->location_rows; *row < profile->locations.count; ++*row) {
        const struct location *location = &profile->locations.items[*row];
        if (location->kind < LOCATION_RUN)
            hash_index_add(&indexes->locations, location_hash(location->module, location->offset, location->kind),
                           (uint32_t)*row);
        else if (location->kind == LOCATION_SOURCE && location->frame_count == 1)
            hash_index_add(&indexes->locations, source_location_hash(profile_frames_of(profile, location)),
                           (uint32_t)*row);
    }
    return hash_probe_start(&indexes->locations, hash);
}

uint32_t profile_location(struct profile *profile, uint32_t module, uint64_t offset, enum location_kind kind)
{
    assert(kind < LOCATION_RUN);
    struct hash_probe probe = probe_locations(profile, location_hash(module, offset, kind));
    for (uint32_t id; (id = hash_probe_next(&probe)) != NO_ID;) {
        const struct location *known = &profile->locations.items[id];
        if (known->offset == offset && known->module == module && known->kind == kind)
            return id;
    }
    return profile_add_location(profile,
                                (struct location){.offset = offset, .address = offset, .module = module, .kind = kind});
}

uint32_t profile_source_location(struct profile *profile, uint32_t function, uint32_t file, uint32_t line)
{
    struct frame frame = {.function = function, .file = file, .line = line};
    struct hash_probe probe = probe_locations(profile, source_location_hash(&frame));
    for (uint32_t id; (id = hash_probe_next(&probe)) != NO_ID;) {
        if (profile->locations.items[id].kind != LOCATION_SOURCE)
            continue;
        const struct frame *known = profile_outermost_frame(profile, id);
        if (known->function == function && known->file == file && known->line == line)
            return id;
    }
    uint32_t id = profile_add_location(
        profile, (struct location){.module = profile->functions.items[function].module, .kind = LOCATION_SOURCE});
    profile_set_frames(profile, id, &frame, 1);
    return id;
}

uint32_t profile_named_location(struct profile *profile, const char *module_path, enum module_kind kind,
                                const char *name)
{
    size_t known_modules = profile->modules.count;
    uint32_t module = profile_module(profile, module_path, (struct bytes){});
    if (module >= known_modules)
        profile->modules.items[module].kind = kind;
    uint32_t function =
        profile_function(profile, (struct function){.name = profile_intern(profile, name), .module = module});
    return profile_source_location(profile, function, 0, 0);
}

/* Most stacks have one child, which is found without hashing; a new deep path then costs no cache misses. */
static uint32_t intern_stack(struct profile *profile, struct stack stack, uint32_t new_id)
{
    uint32_t *first_child = &profile->indexes.first_children.items[stack.parent];
    if (*first_child == NO_ID)
        return *first_child = new_id;
    if (profile->stacks.items[*first_child].location == stack.location)
        return *first_child;
    return id_map_intern(&profile->indexes.stacks, id_pair(stack.parent, stack.location), new_id);
}

static inline void index_new_stacks(struct profile *profile)
{
    id_vector *first_children = &profile->indexes.first_children;
    while (UNLIKELY(first_children->count < profile->stacks.count)) {
        uint32_t row = (uint32_t)first_children->count;
        vector_push(first_children, NO_ID);
        if (!stack_is_root(row))
            intern_stack(profile, profile->stacks.items[row], row);
    }
}

uint32_t profile_add_private_stack(struct profile *profile, uint32_t parent, uint32_t location)
{
    index_new_stacks(profile);
    vector_push(&profile->indexes.first_children, NO_ID);
    return profile_add_stack(profile, parent, location);
}

uint32_t profile_stack(struct profile *profile, uint32_t parent, uint32_t location)
{
    index_new_stacks(profile);
    uint32_t id = intern_stack(profile, (struct stack){parent, location}, (uint32_t)profile->stacks.count);
    if (id == profile->stacks.count) {
        profile_add_stack(profile, parent, location);
        vector_push(&profile->indexes.first_children, NO_ID);
    }
    return id;
}

uint32_t profile_add_process(struct profile *profile, int32_t pid, const char *name)
{
    vector_push(&profile->processes, (struct process){.pid = pid, .name = profile_intern(profile, name)});
    return (uint32_t)profile->processes.count - 1;
}

uint32_t profile_add_thread(struct profile *profile, uint32_t process, int32_t tid, const char *name)
{
    vector_push(&profile->threads,
                (struct thread){.process = process, .tid = tid, .name = profile_intern(profile, name)});
    return (uint32_t)profile->threads.count - 1;
}

uint32_t profile_add_location(struct profile *profile, struct location location)
{
    vector_push(&profile->locations, location);
    return (uint32_t)profile->locations.count - 1;
}

uint32_t profile_add_run(struct profile *profile, const uint32_t *instructions, size_t count)
{
    if (count == 1)
        return instructions[0];
    struct location run = profile->locations.items[instructions[0]];
    assert(run.frame_count > 0);
    run.kind = LOCATION_RUN;
    run.code = run.disassembly = 0;
    run.first_part = (uint32_t)profile->run_parts.count;
    run.part_count = (uint32_t)count;
    memcpy(vector_extend(&profile->run_parts, count), instructions, count * sizeof *instructions);
    return profile_add_location(profile, run);
}

uint32_t profile_add_stack(struct profile *profile, uint32_t parent, uint32_t location)
{
    vector_push(&profile->stacks, (struct stack){parent, location});
    return (uint32_t)profile->stacks.count - 1;
}

void profile_add_figure(struct profile *profile, enum figure_owner owner_kind, uint32_t owner, const char *name,
                        const char *unit, int64_t value, bool is_maximum)
{
    vector_push(&profile->figures, (struct figure){owner_kind, owner, profile_intern(profile, name),
                                                   profile_intern(profile, unit), is_maximum, value});
}

void profile_add_property(struct profile *profile, const char *name, const char *format, ...)
{
    FORMATTED_TEXT(formatted, format);
    uint32_t value = profile_intern(profile, formatted);
    vector_push(&profile->properties, (struct property){profile_intern(profile, name), value});
}

void profile_add_note(struct profile *profile, bool is_loss, const char *format, ...)
{
    FORMATTED_TEXT(formatted, format);
    size_t known_strings = string_table_count(&profile->strings);
    uint32_t text = profile_intern(profile, formatted);
    for (size_t i = 0; text < known_strings && i < profile->notes.count; i++)
        if (profile->notes.items[i].text == text)
            return;
    vector_push(&profile->notes, (struct note){text, is_loss});
}

void profile_set_frames(struct profile *profile, uint32_t location, const struct frame *frames, size_t count)
{
    assert(count > 0);
    profile->locations.items[location].first_frame = (uint32_t)profile->frames.count;
    profile->locations.items[location].frame_count = (uint32_t)count;
    memcpy(vector_extend(&profile->frames, count), frames, count * sizeof *frames);
}

enum stack_end profile_stack_locations(const struct profile *profile, uint32_t stack, id_vector *locations)
{
    locations->count = 0;
    for (; !stack_is_root(stack); stack = profile->stacks.items[stack].parent)
        vector_push(locations, profile->stacks.items[stack].location);
    return (enum stack_end)stack;
}

bool profile_has_callers(const struct profile *profile)
{
    for (size_t id = STACK_ROOT_COUNT; id < profile->stacks.count; id++) {
        uint32_t parent = profile->stacks.items[id].parent;
        if (stack_is_root(parent) && parent != STACK_NOT_RECORDED)
            return true;
    }
    return false;
}

const char *profile_property(const struct profile *profile, const char *name)
{
    for (size_t i = profile->properties.count; i-- > 0;)
        if (strcmp(profile_text(profile, profile->properties.items[i].name), name) == 0)
            return profile_text(profile, profile->properties.items[i].value);
    return nullptr;
}
