#include "formats/recorded_image.h"

#include "binary/dos_image.h"
#include "isa/isa.h"

#include <dirent.h>
#include <unistd.h>

enum { FUNCTION_ALIGNMENT = 16, LONGEST_SWEEP = 1 << 16 };

static void list_directory(struct nearby_files *files, const char *directory)
{
    struct dirent **entries = nullptr;
    int count = scandir(directory, &entries, nullptr, alphasort);
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_type != DT_DIR)
            vector_push(&files->paths, arena_printf(&files->arena, "%s/%s", directory, entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
}

void nearby_files_init(struct nearby_files *files, const struct profile *profile, const struct input *input)
{
    const struct binary_search *search = binary_finder_search(profile->finder);
    *files = (struct nearby_files){.sysroot = search->sysroot};
    vector_for_each (place, &search->directories) {
        AUTO_CLOSE int fd = file_open_regular(*place);
        if (fd >= 0)
            vector_push(&files->paths, arena_printf(&files->arena, "%s", *place));
    }
    files->named_count = files->paths.count;
    vector_for_each (place, &search->directories)
        list_directory(files, *place);
    if (search->sysroot)
        list_directory(files, search->sysroot);
    AUTO_FREE char *beside = path_directory(input->path);
    if (strcmp(input->path, "-") != 0)
        list_directory(files, beside);
}

void nearby_files_deinit(struct nearby_files *files)
{
    vector_deinit(&files->paths);
    arena_deinit(&files->arena);
}

const char *recorded_base_name(const char *recorded_path)
{
    const char *name = recorded_path + strlen(recorded_path);
    while (name > recorded_path && !strchr("/\\:", name[-1]))
        name--;
    return name;
}

static const char *find_path(struct nearby_files *files, const char *recorded_path)
{
    if (files->sysroot) {
        bool has_drive = recorded_path[0] && recorded_path[1] == ':';
        char *path = arena_printf(&files->arena, "%s/%s", files->sysroot, recorded_path + 2 * has_drive);
        for (char *slash = path + strlen(files->sysroot); (slash = strchr(slash, '\\'));)
            *slash = '/';
        if (*recorded_base_name(recorded_path) && access(path, F_OK) == 0)
            return path;
    }
    int (*const comparisons[])(const char *, const char *) = {strcmp, strcasecmp};
    for (size_t i = 0; i < ARRAY_COUNT(comparisons); i++)
        vector_for_each (path, &files->paths)
            if (comparisons[i](path_base_name(*path), recorded_base_name(recorded_path)) == 0)
                return *path;
    return nullptr;
}

const char *nearby_files_find(struct nearby_files *files, const char *recorded_path, const char *extension)
{
    if (!extension)
        return find_path(files, recorded_path);
    AUTO_FREE char *extended = memory_printf("%s%s", recorded_path, extension);
    const char *found = find_path(files, extended), *dot = strrchr(recorded_base_name(recorded_path), '.');
    if (found || !dot)
        return found;
    AUTO_FREE char *replaced = memory_printf("%.*s%s", (int)(dot - recorded_path), recorded_path, extension);
    return find_path(files, replaced);
}

uint32_t recorded_image_module(struct profile *profile, struct nearby_files *files, const char *recorded_path)
{
    uint32_t id = profile_module(profile, recorded_path, (struct bytes){});
    struct module *module = &profile->modules.items[id];
    if (module->searched)
        return id;
    module->searched = module->offsets_are_addresses = true;
    module->name = profile_intern(profile, recorded_base_name(recorded_path));
    if (strcasestr(recorded_path, ":\\windows\\") || strcasestr(recorded_path, ":\\winnt\\") ||
        strncmp(recorded_path, "linux-gate", 10) == 0)
        module->kind = MODULE_SYSTEM;

    const char *path = nearby_files_find(files, recorded_path, nullptr);
    struct error *error = path ? error_wrap(binary_open(profile->finder, path, &module->binary), "%s", path)
                               : error_create("no file of this name is beside the profile");
    module->status = error ? MODULE_NOT_FOUND : MODULE_STRIPPED;
    module->detail = profile_intern(profile, error ? error->message : path);
    if (error)
        module->binary = nullptr;
    else
        module->isa = binary_isa(module->binary);
    error_destroy(error);
    return id;
}

bool binary_is_pe(const struct binary *binary)
{
    return binary && pe_image_format.recognize(binary_contents(binary));
}

/* Follows the code from `start` until it ends with no branch pointing further. */
static bool code_reaches(struct binary *binary, uint64_t start, uint64_t address)
{
    uint64_t furthest_target = start;
    for (uint64_t at = start; at - start < LONGEST_SWEEP;) {
        struct instruction_flow flow;
        if (!isa_decode_flow(binary_isa(binary), binary_bytes_at(binary, at), at, &flow))
            return false;
        if (flow.kind == FLOW_JUMP && flow.conditional)
            furthest_target = MAX(furthest_target, flow.target);
        at += flow.size;
        if (at > address)
            return true;
        if ((flow.kind == FLOW_RETURN || (flow.kind == FLOW_JUMP && !flow.conditional)) && furthest_target < at)
            return false;
    }
    return false;
}

bool recorded_image_find_symbol(struct binary *binary, uint64_t address, struct symbol *out)
{
    if (!binary || !binary_find_symbol(binary, address, out))
        return false;
    bool has_only_exports = binary_is_pe(binary) && binary_knowledge(binary) == BINARY_STRIPPED;
    return !has_only_exports || address - out->elf_addr < FUNCTION_ALIGNMENT ||
           code_reaches(binary, out->elf_addr, address);
}

void location_set_unnamed(struct profile *profile, uint32_t location, const char *format, ...)
{
    FORMATTED_TEXT(name, format);
    struct function function = {profile_intern(profile, name), profile->locations.items[location].module,
                                .address = profile->locations.items[location].address, .flags = FUNCTION_UNNAMED};
    profile_set_frames(profile, location, &(struct frame){profile_function(profile, function)}, 1);
}
