/* Opens the modules that the runtime finds, and answers what it cannot find out for itself about their code. */
#include "collect/tracing/session.h"

#include "base/file.h"
#include "binary/finder.h"
#include "collect/function_pattern.h"
#include "profile/naming.h"
#include "stacks/unwind_dwarf.h"

#define SONDE_DISABLE
#include "sonde.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

static struct error *add_filters(struct session *session, const string_vector *texts, bool skips)
{
    vector_for_each (text, texts) {
        struct filter_pattern filter = {.skips = skips};
        TRY(pattern_init(&filter.pattern, skips ? "--skip" : "--only", *text));
        vector_push(&session->filters, filter);
    }
    return nullptr;
}

struct error *code_init_filters(struct session *session, const struct trace_options *options)
{
    TRY(add_filters(session, &options->only, false));
    return add_filters(session, &options->skip, true);
}

/* With no build id to tell them apart, a second file at one path gets a module of its own. */
static uint32_t profile_module_of(struct profile *profile, const char *path, struct bytes build_id)
{
    uint32_t id = profile_module(profile, path, build_id);
    struct module known = profile->modules.items[id];
    if (!(known.searched || known.binary) || build_id.size)
        return id;
    vector_push(&profile->modules, (struct module){.name = known.name, .path = known.path, .kind = known.kind});
    return (uint32_t)profile->modules.count - 1;
}

/* A process that has dropped root's rights can still write anything to the shared memory. So a file is opened with
 * more than nobody's rights only if the kernel confirms that a traced process has it loaded. */
static struct rights rights_to_open(int32_t pid, const char *path)
{
    enum { NOBODY = 65534 };
    if (geteuid() != 0)
        return (struct rights){};
    struct rights rights = rights_of_process(pid, "");
    AUTO_FREE char *maps_path = memory_printf("/proc/%d/maps", pid);
    AUTO_FREE char *line_end = memory_printf(" %s\n", path);
    AUTO_VECTOR struct buffer maps = {};
    error_destroy(file_read(maps_path, &maps));
    bool is_confirmed =
        strstr(buffer_string(&maps), " /memfd:" TRACE_MEMORY_NAME " ") && strstr(buffer_string(&maps), line_end);
    return is_confirmed ? rights : (struct rights){NOBODY, NOBODY};
}

/* The file may be deleted, or in another mount namespace. Null if the kernel does not allow this way to it. */
static struct binary *open_through_process(struct profile *profile, const struct trace_module *facts,
                                           const struct module *module)
{
    AUTO_FREE char *link = facts->code_end ? memory_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, facts->pid,
                                                           facts->code_start, facts->code_end)
                                           : memory_printf("/proc/%d/exe", facts->pid);
    /* The process's own user may not follow the link, yet be allowed to read the file. */
    AUTO_CLOSE int handle = open(link, O_PATH | O_CLOEXEC);
    AUTO_FREE char *followed = memory_printf("/proc/self/fd/%d", handle);
    AUTO_CLOSE int fd = rights_open(module->rights, followed);
    struct stat status;
    struct binary *binary = nullptr;
    if (fd >= 0 && fstat(fd, &status) == 0 && status.st_ino == facts->inode)
        error_destroy(binary_open_fd(profile->finder, fd, profile_text(profile, module->path), &binary));
    /* Under an emulator, the link leads to that. */
    return binary && bytes_equal(binary_build_id(binary), profile_bytes(profile, module->build_id)) ? binary : nullptr;
}

struct traced_module *code_module(struct session *session, uint32_t id)
{
    struct trace_module *shared = shared_memory_at(&session->memory, id, sizeof *shared);
    if (!shared)
        return nullptr;
    uint32_t row = id_map_intern(&session->module_rows, id, (uint32_t)session->modules.count);
    if (row < session->modules.count)
        return &session->modules.items[row];

    struct profile *profile = session->profile;
    struct trace_module facts = *shared;
    AUTO_FREE char *path =
        shared_memory_text(&session->memory, id, offsetof(struct trace_module, path), TRACE_MAX_PATH);
    struct bytes build_id = {facts.build_id, MIN(facts.build_id_size, sizeof facts.build_id)};
    uint32_t module_id = profile_module_of(profile, path, build_id);
    struct module *module = &profile->modules.items[module_id];
    module->isa = ISA_HOST;
    if (!module->binary) {
        module->rights = rights_to_open(facts.pid, path);
        module->binary = open_through_process(profile, &facts, module);
    }
    module->offsets_are_addresses = module->trust_path = true;
    vector_push(&session->modules, (struct traced_module){module_id, profile_module_binary(profile, module_id)});
    profile_prefetch_module(profile, module_id);
    shared->opened = true;
    return vector_last(&session->modules);
}

static char *zone_name(const struct session *session, uint32_t place)
{
    return shared_memory_text(&session->memory, place, offsetof(struct trace_place, name), SONDE_MAX_TEXT);
}

static void apply_filters(struct session *session, const char *name, struct trace_place *place)
{
    vector_for_each (filter, &session->filters)
        if (pattern_matches_function(&filter->pattern, name))
            filter->has_matched = *(filter->skips ? &place->matches_skip : &place->matches_only) = true;
}

static void describe_frame(struct traced_module *module, uint64_t elf_addr, struct trace_place *place)
{
    module->cfi = module->cfi ? module->cfi : binary_cfi_create(module->binary);
    AUTO_FREE Dwarf_Frame *row = binary_cfi_row(module->cfi, elf_addr);
    if (!row)
        return;
    struct unwind_rule rule = unwind_dwarf_compact(unwind_cpu_of(ISA_HOST), row);
    place->frame_offset = rule.cfa_offset;
    place->frame_rule = rule.kind == RULE_FROM_SP   ? FRAME_RULE_SP
                        : rule.kind == RULE_FROM_FP ? FRAME_RULE_FP
                                                    : FRAME_RULE_UNKNOWN;
}

static bool is_from_clang(const struct binary *binary)
{
    const struct binary_section *comment = binary_section_named(binary, ".comment");
    return comment && comment->contents.size && memmem(comment->contents.data, comment->contents.size, "clang", 5);
}

/* Only clang leaves an inlined call without calling its hook. */
static void describe_inlining(struct session *session, const struct traced_module *module, uint64_t elf_addr,
                              struct trace_place *place)
{
    if (!is_from_clang(module->binary))
        return;
    CLEANUP(symbolization_deinit) struct symbolization names = {};
    binary_symbolize(module->binary, &elf_addr, 1, &names);
    place->inline_depth = (uint16_t)MIN(names.addresses.items[0].frame_count, UINT16_MAX);
    if (!place->inline_depth)
        profile_add_note(session->profile, false,
                         "%s catches exceptions among inlined calls and has no debug information, so a call after a "
                         "catch may be shown under one that had been left; build it with -g, or with the flags from "
                         "`sonde trace --flags clang`.",
                         profile_module_name(session->profile, module->profile_module));
}

void code_describe_place(struct session *session, uint32_t id, enum trace_fact fact)
{
    struct trace_place *place = shared_memory_at(&session->memory, id, sizeof *place);
    if (!place)
        return;
    uint64_t elf_addr = place->elf_addr;
    struct traced_module *module = code_module(session, place->module);
    struct binary *binary = module ? module->binary : nullptr;
    struct symbol function;
    if (fact == FACT_FILTER && place->module == TRACE_ZONES) {
        AUTO_FREE char *name = zone_name(session, id);
        apply_filters(session, name, place);
    } else if (fact == FACT_FILTER && binary && binary_find_symbol(binary, elf_addr, &function)) {
        apply_filters(session, function.name, place);
    } else if (fact == FACT_FUNCTION && binary && binary_find_function(binary, elf_addr, &function)) {
        place->function_start = function.elf_addr;
    } else if (fact == FACT_FRAME && binary) {
        describe_frame(module, elf_addr, place);
    } else if (fact == FACT_INLINING && binary) {
        describe_inlining(session, module, elf_addr, place);
    }
    __atomic_or_fetch(&place->known, (uint8_t)fact, __ATOMIC_RELEASE);
}

static uint32_t new_location(struct session *session, uint32_t id)
{
    struct trace_place place;
    session->is_damaged |= !shared_memory_read(&session->memory, id, &place);
    if (place.module == TRACE_ZONES) {
        AUTO_FREE char *name = zone_name(session, id);
        return profile_named_location(session->profile, "[zones]", MODULE_INTERPRETED, *name ? name : "[zone]");
    }
    struct traced_module *module = code_module(session, place.module);
    if (!module)
        return profile_named_location(session->profile, "", MODULE_UNKNOWN, "[unknown]");
    struct symbol function;
    if (module->binary && binary_find_function(module->binary, place.elf_addr, &function))
        place.elf_addr = function.elf_addr;
    size_t known = session->profile->locations.count;
    uint32_t location = profile_location(session->profile, module->profile_module, place.elf_addr, LOCATION_FUNCTION);
    module->functions += location == known;
    return location;
}

uint32_t code_location(struct session *session, uint32_t place)
{
    uint32_t location = id_map_find(&session->locations, place);
    if (location == NO_ID)
        id_map_set(&session->locations, place, location = new_location(session, place));
    return location;
}

void code_add_segments(struct session *session, uint32_t id)
{
    struct trace_mapping mapping;
    shared_memory_read(&session->memory, id, &mapping);
    const struct traced_module *module = code_module(session, mapping.module);
    uint32_t process = lives_profile_process(session, mapping.process);
    if (!module || !module->binary || process == NO_ID)
        return;
    vector_for_each (loaded, &binary_layout(module->binary)->segments) {
        const char *name = loaded->executable ? "code" : loaded->writable ? "data" : "read-only";
        struct segment segment = {
            .module = module->profile_module,
            .process = process,
            .name = profile_intern(session->profile, name),
            .runtime_addr = mapping.bias + loaded->elf_addr,
            .size = loaded->memory_size,
            .offset = loaded->elf_addr,
        };
        vector_push(&session->profile->segments, segment);
    }
}

void code_finish(struct session *session)
{
    vector_for_each (module, &session->modules)
        if (module->functions)
            profile_add_figure(session->profile, OWNER_MODULE, module->profile_module, "functions", "count",
                               (int64_t)module->functions, false);
    vector_for_each (filter, &session->filters)
        if (!filter->has_matched)
            profile_add_note(session->profile, !filter->skips, "%s '%s' matched no function that was reached.",
                             filter->skips ? "--skip" : "--only", filter->pattern.text);
}

void code_deinit(struct session *session)
{
    vector_for_each (filter, &session->filters)
        pattern_deinit(&filter->pattern);
    vector_deinit(&session->filters);
    vector_for_each (module, &session->modules)
        binary_cfi_destroy(module->cfi);
    vector_deinit(&session->modules);
    id_map_deinit(&session->module_rows);
    id_map_deinit(&session->locations);
}
