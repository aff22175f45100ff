/* Puts an annotation together: finds the binary, and says what is missing. */
#include "analysis/annotator.h"
#include "binary/finder.h"
#include "profile/naming.h"

#define ADD_NOTE(work, ...) \
    vector_push(&(work)->annotation->notes, arena_printf(&(work)->annotation->arena, __VA_ARGS__))

/* True if the profile kept some of the function's bytes, and the binary has the same in every such place. */
static bool holds_same_code(const struct annotating *work, const struct binary *binary)
{
    bool any = false;
    vector_for_each (hit, &work->hits) {
        const struct location *location = hit_location(work, hit);
        struct bytes code = profile_bytes(work->profile, location->code);
        if (location->kind != LOCATION_EXECUTING || code.size == 0)
            continue;
        if (!bytes_equal(code, bytes_slice(binary_bytes_at(binary, location->address), 0, code.size)))
            return false;
        any = true;
    }
    return any;
}

static struct binary *find_binary(const struct annotating *work)
{
    struct profile *profile = work->annotator->profile;
    struct binary *binary = profile_module_binary(profile, work->module);
    const struct module *module = &profile->modules.items[work->module];
    if (binary || module->build_id || !profile->finder || module->kind > MODULE_SYSTEM)
        return binary;
    /* With no build id, the code itself shows whether the file at the recorded path is the one that ran. */
    struct binary_request request = {profile_text(profile, module->path), .trust_path = true, .rights = module->rights};
    struct binary_result result = binary_find(profile->finder, &request);
    free(result.tried);
    return result.binary && holds_same_code(work, result.binary) ? result.binary : nullptr;
}

static uint64_t built_time(const struct annotating *work)
{
    uint64_t linked = work->binary ? file_modified_unix_ns(binary_path(work->binary)) : 0;
    uint64_t ran = work->profile->run.start_unix_ns;
    /* Reproducible builds date every file at the start of 1970. */
    return linked > NS_PER_SECOND && (!ran || linked < ran) ? linked : ran;
}

static void locate(struct annotating *work)
{
    struct annotation *annotation = work->annotation;
    const struct function *function = &work->profile->functions.items[annotation->function];
    annotation->has_address = function->size || annotation->instructions.count;
    if (!annotation->has_address)
        return;
    annotation->address = function->size ? function->address : annotation->instructions.items[0].address;
    const struct binary_section *section =
        work->binary ? binary_section_at(work->binary, annotation->address) : nullptr;
    if (section && binary_offset_of_address(work->binary, annotation->address, &annotation->file_offset)) {
        annotation->section = section->name;
        annotation->section_offset = annotation->address - section->elf_addr;
    }
}

static void note_source(struct annotating *work, const struct annotated_listing *listing)
{
    const struct source_file *file = listing->file;
    uint32_t last_line = work->annotation->lines.items[listing->first_line + listing->line_count - 1].number;
    if (file->state == SOURCE_MISSING)
        ADD_NOTE(work, "The source file %s was not found; say where it is with --source-dir.", file->path);
    else if (file->found_path && last_line > file->lines.count)
        ADD_NOTE(work, "%s has changed since the run: it no longer has a line %u.", file->found_path, last_line);
    else if (file->state == SOURCE_NEWER)
        ADD_NOTE(work, "%s is newer than the program that ran; if it has changed, cost is shown beside the wrong text.",
                 file->found_path);
}

static void note_sources(struct annotating *work)
{
    struct id_map noted = {};
    vector_for_each (listing, &work->annotation->listings) {
        uint32_t next = (uint32_t)noted.count;
        if (id_map_intern(&noted, (uintptr_t)listing->file, next) == next)
            note_source(work, listing);
    }
    id_map_deinit(&noted);
}

static void note_gaps(struct annotating *work)
{
    const struct annotation *annotation = work->annotation;
    const char *module = profile_module_name(work->profile, work->module);
    bool has_lines = false, has_addresses = false, has_bytes = false, all_have_addresses = true;
    vector_for_each (hit, &work->hits) {
        const struct location *location = hit_location(work, hit);
        has_lines |= profile_frames_of(work->profile, location)[hit->depth].line != 0;
        has_addresses |= location_has_instruction(location);
        has_bytes |= location->code != 0;
        all_have_addresses &= location_has_instruction(location);
    }
    if (annotation->is_whole_only)
        ADD_NOTE(work, "This profile measures functions as a whole; `sonde record` and `sonde emulate` give the cost "
                       "of each line and instruction.");
    else if (!has_addresses)
        ADD_NOTE(work, "This profile has lines but no addresses, so there is no assembly.");
    else if (!all_have_addresses)
        ADD_NOTE(work, "Some of the cost has no address, so the instructions add up to less than the total.");
    enum module_kind kind = work->profile->modules.items[work->module].kind;
    bool is_file = kind != MODULE_KERNEL && kind != MODULE_JIT;
    if (has_addresses && !has_lines && kind == MODULE_KERNEL)
        ADD_NOTE(work, "The kernel's source lines and instructions come from its vmlinux; give that with --kernel.");
    if (has_addresses && !has_bytes && kind == MODULE_JIT)
        ADD_NOTE(work, "The profile does not hold the instructions of this generated code.");
    if (has_addresses && !has_lines && is_file)
        ADD_NOTE(work,
                 "There are no source lines for this part of %s; build with -g, or give its debug file with "
                 "--symbols.",
                 module);
    if (has_addresses && !work->binary && is_file)
        ADD_NOTE(work, "No file is known to be the %s that ran, so %s; give it with --symbols or --sysroot.", module,
                 has_bytes ? "only instructions with cost are shown" : "its instructions are unknown");
    if (work->annotator->describer.error)
        ADD_NOTE(work, "ARM instructions cannot be shown: %s.", work->annotator->describer.error->message);
}

static bool is_whole_only(const struct annotating *work)
{
    vector_for_each (hit, &work->hits) {
        const struct location *location = hit_location(work, hit);
        bool has_line = profile_frames_of(work->profile, location)[hit->depth].line != 0;
        if (location_has_instruction(location) || (location->kind != LOCATION_FUNCTION && has_line))
            return false;
    }
    return true;
}

static void look_up_lines(const struct annotating *work)
{
    AUTO_VECTOR id_vector locations = {};
    vector_for_each (hit, &work->hits)
        vector_push(&locations, hit->location);
    profile_look_up_lines(work->annotator->profile, &locations);
}

void annotation_init(struct annotation *annotation, struct annotator *annotator, uint32_t function)
{
    const struct profile *profile = annotator->profile;
    *annotation = (struct annotation){.function = function, .cost = annotator_function_cost(annotator, function)};
    struct annotating work = {annotator, annotation, profile, profile->functions.items[function].module};
    annotator_collect_hits(annotator, function, &work.hits);
    look_up_lines(&work);
    annotation->is_whole_only = is_whole_only(&work);
    work.binary = find_binary(&work);
    work.built_unix_ns = built_time(&work);

    annotate_instructions(&work);
    annotate_lines(&work);
    locate(&work);
    note_gaps(&work);
    note_sources(&work);
    vector_deinit(&work.hits);
    vector_deinit(&work.shown_names);
    id_map_deinit(&work.shown_name_ids);
}

void annotation_deinit(struct annotation *annotation)
{
    vector_deinit(&annotation->listings);
    vector_deinit(&annotation->lines);
    vector_deinit(&annotation->instructions);
    vector_deinit(&annotation->notes);
    arena_deinit(&annotation->arena);
}
