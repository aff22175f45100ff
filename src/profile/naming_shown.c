/* The part of naming.h that makes the names that views show. */
#include "base/file.h"
#include "base/parallel.h"
#include "binary/demangle.h"
#include "profile/naming.h"

enum { FUNCTIONS_PER_TASK = 512 };

struct demangling {
    const struct profile *profile;
    char **names;
};

static void demangle_some(void *context, size_t task, unsigned)
{
    const struct demangling *work = context;
    const struct profile *profile = work->profile;
    for (size_t id = task * FUNCTIONS_PER_TASK; id < MIN((task + 1) * FUNCTIONS_PER_TASK, profile->functions.count);
         id++)
        work->names[id] = demangle(profile_text(profile, profile->functions.items[id].name));
}

static void set_shown_names(struct profile *profile, bool demangles)
{
    AUTO_FREE char **names = memory_zeroed(profile->functions.count, sizeof *names);
    if (demangles)
        parallel_for(howmany(profile->functions.count, FUNCTIONS_PER_TASK), demangle_some,
                     &(struct demangling){profile, names});
    for (size_t id = 0; id < profile->functions.count; id++) {
        struct function *function = &profile->functions.items[id];
        function->shown_name = names[id] ? profile_intern(profile, names[id]) : function->name;
        free(names[id]);
    }
}

static uint64_t key_of_name(const struct function *function)
{
    return id_pair(function->module, function->shown_name);
}

static uint64_t key_of_name_and_file(const struct profile *profile, const struct function *function)
{
    const char *file = path_base_name(profile_text(profile, function->file));
    return hash_pair(key_of_name(function), hash_bytes(bytes_of_string(file)));
}

/* For each function, the first that looks the same. The caller frees it. */
static uint32_t *find_twins(const struct profile *profile)
{
    const uint32_t several = NO_ID - 1;
    const struct function *functions = profile->functions.items;
    uint32_t *twins = memory_no_ids(profile->functions.count);
    AUTO_FREE uint8_t *uses = memory_zeroed(string_table_count(&profile->strings), sizeof *uses); /* Up to 2. */
    vector_for_each (function, &profile->functions)
        uses[function->shown_name] += uses[function->shown_name] < 2;
    struct id_map by_file = {}, with_file = {};
    for (uint32_t id = 0; id < profile->functions.count; id++) {
        twins[id] = id;
        if (uses[functions[id].shown_name] == 1)
            continue;
        twins[id] = id_map_intern(&by_file, key_of_name_and_file(profile, &functions[id]), id);
        if (twins[id] == id && functions[id].file && id_map_intern(&with_file, key_of_name(&functions[id]), id) != id)
            id_map_set(&with_file, key_of_name(&functions[id]), several);
    }
    /* The copy that the linker kept may be from a unit with no debug information, and so have no file. */
    for (uint32_t id = 0; id < profile->functions.count; id++) {
        uint32_t other = functions[id].file ? NO_ID : id_map_find(&with_file, key_of_name(&functions[id]));
        if (other < several && (functions[other].size == 0 || functions[other].address == functions[id].address))
            twins[id] = other;
    }
    id_map_deinit(&by_file);
    id_map_deinit(&with_file);
    return twins;
}

static void absorb(struct function *into, const struct function *twin)
{
    into->flags &= twin->flags;
    if (into->size == 0 && twin->size) {
        into->address = twin->address;
        into->size = twin->size;
    }
    into->line = into->line ? into->line : twin->line;
}

void profile_prepare_names(struct profile *profile, bool demangles)
{
    set_shown_names(profile, demangles);
    struct function *functions = profile->functions.items;
    AUTO_FREE uint32_t *twins = find_twins(profile), *new_ids = memory_no_ids(profile->functions.count);
    for (uint32_t id = 0; id < profile->functions.count; id++)
        absorb(&functions[twins[id]], &functions[id]);
    uint32_t kept = 0;
    for (uint32_t id = 0; id < profile->functions.count; id++) {
        if (twins[id] == id) {
            functions[kept] = functions[id];
            new_ids[id] = kept++;
        }
    }
    if (kept == profile->functions.count)
        return;
    profile->functions.count = kept;
    vector_for_each (frame, &profile->frames)
        frame->function = new_ids[twins[frame->function]];
    profile_forget_indexes(profile);
}
