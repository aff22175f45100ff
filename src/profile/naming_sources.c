#include "profile/naming_sources.h"

#include "binary/kernel.h"
#include "profile/naming.h"

/* A module with less of the cost than this is not worth a download. */
constexpr double LEAST_SHARE_TO_DOWNLOAD = 0.01;

static bool has_binary_by_kind(const struct module *module)
{
    return module->kind == MODULE_PROGRAM || module->kind == MODULE_SYSTEM || module->kind == MODULE_KERNEL;
}

/* How good the names are that a status stands for. */
static int rank_of_status(enum module_status status)
{
    return status == MODULE_HAS_DEBUG_INFO ? 3 : status == MODULE_HAS_SYMBOLS ? 2 : status == MODULE_STRIPPED;
}

enum module_status module_status_of_binary(struct binary *binary)
{
    static const enum module_status statuses[] = {
        [BINARY_STRIPPED] = MODULE_STRIPPED,
        [BINARY_HAS_SYMBOLS] = MODULE_HAS_SYMBOLS,
        [BINARY_HAS_DEBUG_INFO] = MODULE_HAS_DEBUG_INFO,
    };
    return statuses[binary_knowledge(binary)];
}

/* A module that got its names earlier keeps the account of where they came from. */
static void note_failure(struct profile *profile, struct module *module, enum binary_outcome outcome, const char *tried)
{
    static const enum module_status statuses[] = {
        [BINARY_NOT_FOUND] = MODULE_NOT_FOUND,
        [BINARY_MISMATCHED] = MODULE_MISMATCHED,
        [BINARY_UNVERIFIED] = MODULE_UNVERIFIED,
    };
    if (rank_of_status(module->status) > 0)
        return;
    AUTO_FREE char *detail = tried[0] ? memory_printf("tried %s", tried) : nullptr;
    module->status = statuses[outcome];
    module->detail = profile_intern(profile, detail);
}

/* The caller frees it. */
static char *start_of_problem_note(const struct profile *profile, uint32_t module)
{
    return memory_printf("The debug information of %s is incomplete: ", profile_module_name(profile, module));
}

/* Null if the module has none. */
static struct note *find_problem_note(const struct profile *profile, uint32_t module)
{
    AUTO_FREE char *start = start_of_problem_note(profile, module);
    vector_for_each (note, &profile->notes)
        if (bytes_start_with(profile_bytes(profile, note->text), start))
            return note;
    return nullptr;
}

void profile_note_debug_problems(struct profile *profile, uint32_t module, const char *problems)
{
    AUTO_FREE char *start = start_of_problem_note(profile, module);
    if (!find_problem_note(profile, module))
        profile_add_note(profile, false, "%s%s. If the right files are elsewhere, use --symbols DIR.", start, problems);
}

void profile_anchor_kernel(struct profile *profile, uint32_t module, const char *symbol, uint64_t runtime_addr)
{
    vector_push(&profile->segments,
                (struct segment){module, NO_ID, profile_intern(profile, symbol), runtime_addr, .offset = runtime_addr});
}

/* The kernel proper, for it or for one of its loadable modules; NO_ID for a guest's. */
static uint32_t kernel_of_module(struct profile *profile, uint32_t module)
{
    const char *path = profile_text(profile, profile->modules.items[module].path);
    if (strcmp(path, KERNEL_MODULE_PATH) == 0)
        return module;
    for (uint32_t id = 0; id < profile->modules.count && strncmp(path, "[guest", 6) != 0; id++)
        if (strcmp(profile_text(profile, profile->modules.items[id].path), KERNEL_MODULE_PATH) == 0)
            return id;
    return NO_ID;
}

static struct kernel_request request_for_kernel(const struct profile *profile, uint32_t kernel)
{
    const struct module *module = &profile->modules.items[kernel];
    struct kernel_request request = {profile_bytes(profile, module->build_id), .is_running = module->trust_path};
    vector_for_each (segment, &profile->segments) {
        if (segment->module == kernel && segment->size == 0 && segment->name) {
            request.anchor = profile_text(profile, segment->name);
            request.anchor_runtime_addr = segment->runtime_addr;
        }
    }
    return request;
}

static struct name_source kernel_source(struct profile *profile, uint32_t id)
{
    struct module *module = &profile->modules.items[id];
    uint32_t kernel = kernel_of_module(profile, id);
    if (kernel == NO_ID) {
        note_failure(profile, module, BINARY_NOT_FOUND, "");
        return (struct name_source){};
    }
    if (profile->modules.items[kernel].binary && !binary_finder_search(profile->finder)->kernel)
        return (struct name_source){profile->modules.items[kernel].binary};
    struct kernel_request request = request_for_kernel(profile, kernel);
    struct kernel_result result = kernel_find(profile->finder, &request);
    if (!result.found.binary)
        note_failure(profile, module, result.found.outcome, result.found.tried);
    return (struct name_source){result.found.binary, result.slide, result.same_boot};
}

static void search_for_module(struct profile *profile, struct module *module)
{
    struct binary_request request = {profile_text(profile, module->path), profile_bytes(profile, module->build_id),
                                     module->trust_path, module->rights};
    struct binary_result result = binary_find(profile->finder, &request);
    module->binary = result.binary;
    if (!result.binary)
        note_failure(profile, module, result.outcome, result.tried);
    free(result.tried);
}

struct name_source profile_name_source(struct profile *profile, uint32_t id)
{
    struct module *module = &profile->modules.items[id];
    bool may_search = profile->finder && has_binary_by_kind(module);
    bool is_kernel = module->kind == MODULE_KERNEL;
    if (is_kernel && may_search && !module->searched &&
        (!module->binary || binary_finder_search(profile->finder)->kernel))
        return kernel_source(profile, id);
    if (!module->binary && !module->searched && may_search)
        search_for_module(profile, module);
    if (module->binary && !module->searched)
        binary_limit_rights(module->binary, module->rights);
    module->searched = true;
    if (module->binary && module->isa == ISA_UNKNOWN)
        module->isa = binary_isa(module->binary);
    return (struct name_source){module->binary};
}

struct binary *profile_module_binary(struct profile *profile, uint32_t module)
{
    return profile_name_source(profile, module).binary;
}

void profile_prefetch_module(struct profile *profile, uint32_t id)
{
    if (profile->modules.items[id].kind != MODULE_KERNEL) {
        struct binary *binary = profile_module_binary(profile, id);
        if (binary)
            binary_prefetch(binary);
        return;
    }
    uint32_t kernel = kernel_of_module(profile, id);
    if (kernel != NO_ID && profile->finder && !profile->modules.items[kernel].binary) {
        struct kernel_request request = request_for_kernel(profile, kernel);
        kernel_prefetch(profile->finder, &request);
    }
}

bool name_source_address(const struct name_source *source, const struct module *module, uint64_t offset,
                         uint64_t *elf_addr)
{
    *elf_addr = offset - source->slide;
    return module->offsets_are_addresses || module->kind == MODULE_KERNEL ||
           binary_address_of_offset(source->binary, offset, elf_addr);
}

/* Each module's share of the first metric's self cost. The caller frees it. */
static double *measure_shares(const struct profile *profile)
{
    double *shares = memory_zeroed(profile->modules.count, sizeof *shares), all = 0;
    vector_for_each (cost, &profile->costs) {
        double value = cost->metric == 0 && cost->value > 0 ? (double)cost->value : 0;
        shares[profile->locations.items[profile->stacks.items[cost->stack].location].module] += value;
        all += value;
    }
    for (size_t id = 0; id < profile->modules.count && all > 0; id++)
        shares[id] /= all;
    return shares;
}

static void download_for_module(struct profile *profile, struct module *module)
{
    struct bytes build_id = profile_bytes(profile, module->build_id);
    if (build_id.size == 0 || module->kind == MODULE_KERNEL || module->status == MODULE_HAS_DEBUG_INFO)
        return;
    struct error *error = binary_download(profile->finder, build_id, &module->binary);
    if (error)
        profile_add_note(profile, false, "debuginfod gave nothing for %s: %s.", profile_text(profile, module->name),
                         error->message);
    error_destroy(error);
}

static bool can_improve(const struct profile *profile, uint32_t id, struct binary *binary, bool has_unnamed)
{
    const struct module *module = &profile->modules.items[id];
    int offered = rank_of_status(module_status_of_binary(binary)), held = rank_of_status(module->status);
    if (module->status == MODULE_NOT_SEARCHED && !has_unnamed)
        held = rank_of_status(MODULE_HAS_SYMBOLS);
    bool is_chosen_kernel = module->kind == MODULE_KERNEL && binary_finder_search(profile->finder)->kernel;
    return offered > held || (offered == held && (is_chosen_kernel || find_problem_note(profile, id)));
}

struct module_survey {
    bool has_addresses, has_unnamed, improves;
};

void profile_improve_names(struct profile *profile)
{
    AUTO_FREE struct module_survey *surveys = memory_zeroed(profile->modules.count, sizeof *surveys);
    vector_for_each (location, &profile->locations)
        surveys[location->module].has_addresses |= location->kind < LOCATION_RUN;
    vector_for_each (function, &profile->functions)
        surveys[function->module].has_unnamed |= (function->flags & FUNCTION_UNNAMED) != 0;
    AUTO_FREE double *shares = binary_finder_search(profile->finder)->debuginfod ? measure_shares(profile) : nullptr;
    bool any_improves = false;
    for (uint32_t id = 0; id < profile->modules.count; id++) {
        struct module *module = &profile->modules.items[id];
        if (!surveys[id].has_addresses || !has_binary_by_kind(module))
            continue;
        profile_module_binary(profile, id);
        if (shares && shares[id] >= LEAST_SHARE_TO_DOWNLOAD)
            download_for_module(profile, module);
        struct binary *binary = profile_module_binary(profile, id);
        surveys[id].improves = binary && can_improve(profile, id, binary, surveys[id].has_unnamed);
        any_improves |= surveys[id].improves;
        const struct note *outdated = surveys[id].improves ? find_problem_note(profile, id) : nullptr;
        vector_keep_if(note, &profile->notes, note != outdated);
    }
    if (any_improves)
        profile_expand_runs(profile);
    vector_for_each (location, &profile->locations)
        if (surveys[location->module].improves && location->kind < LOCATION_RUN)
            location->frame_count = 0;
    profile_name_locations(profile);
}
