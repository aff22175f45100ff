#include "analysis/find_function.h"

#include "base/buffer.h"
#include "base/file.h"

enum match { MATCH_NONE, MATCH_PART, MATCH_WORD, MATCH_WHOLE };
enum { LISTED_CANDIDATES = 8 };

static enum match match_name(const struct profile *profile, uint32_t function, const char *typed)
{
    const char *shown = profile_function_name(profile, function);
    if (strcmp(shown, typed) == 0 || strcmp(profile_text(profile, profile->functions.items[function].name), typed) == 0)
        return MATCH_WHOLE;
    enum match best = MATCH_NONE;
    for (const char *found = shown; *typed && (found = strstr(found, typed)); found++) {
        bool starts_word = found == shown || strchr(":. ", found[-1]);
        best = MAX(best, starts_word && strchr("(<[", found[strlen(typed)]) ? MATCH_WORD : MATCH_PART);
    }
    return best;
}

static const char *file_name_of(const struct profile *profile, uint32_t function)
{
    return path_base_name(profile_text(profile, profile->functions.items[function].file));
}

static const char *module_name_of(const struct profile *profile, uint32_t function)
{
    return profile_module_name(profile, profile->functions.items[function].module);
}

static void collect_best(const struct profile *profile, const struct flat_profile *flat, const char *name,
                         const char *place, id_vector *best)
{
    enum match best_match = MATCH_PART;
    for (uint32_t id = 0; id < flat->count; id++) {
        if (!flat->rows[id].present ||
            (place && strcmp(place, module_name_of(profile, id)) != 0 && strcmp(place, file_name_of(profile, id)) != 0))
            continue;
        enum match match = match_name(profile, id, name);
        if (match > best_match)
            best->count = 0;
        if (match >= best_match) {
            best_match = match;
            vector_push(best, id);
        }
    }
}

static int compare_by_falling_total(const void *a, const void *b, void *rows)
{
    const struct flat_row *all = rows;
    return COMPARE(all[*(const uint32_t *)b].total, all[*(const uint32_t *)a].total);
}

/* A name that tells this candidate from the others. */
static void append_candidate(struct buffer *out, const struct profile *profile, const id_vector *all, uint32_t id)
{
    const char *name = profile_function_name(profile, id), *place = NULL;
    vector_for_each (other, all) {
        if (*other == id || strcmp(profile_function_name(profile, *other), name) != 0)
            continue;
        if (strcmp(module_name_of(profile, *other), module_name_of(profile, id)) == 0 && *file_name_of(profile, id))
            place = file_name_of(profile, id);
        else if (!place)
            place = module_name_of(profile, id);
    }
    buffer_printf(out, "%s'%s%s%s'", out->count ? ", " : "", name, place ? "@" : "", place ? place : "");
}

struct error *find_function(const struct profile *profile, const struct flat_profile *flat, const char *name,
                            uint32_t *function)
{
    AUTO_VECTOR id_vector best = {0};
    collect_best(profile, flat, name, NULL, &best);
    const char *at = strrchr(name, '@');
    if (best.count == 0 && at) {
        AUTO_FREE char *bare = memory_printf("%.*s", (int)(at - name), name);
        collect_best(profile, flat, bare, at + 1, &best);
    }
    if (best.count == 0)
        return error_create("no function like '%s' has any cost here; `sonde report` lists those that do", name);
    *function = best.items[0];
    if (best.count == 1)
        return NULL;
    qsort_r(best.items, best.count, sizeof *best.items, compare_by_falling_total, flat->rows);
    AUTO_VECTOR struct buffer list = {0};
    for (size_t i = 0; i < MIN(best.count, LISTED_CANDIDATES); i++)
        append_candidate(&list, profile, &best, best.items[i]);
    return error_create("'%s' is ambiguous: it matches %zu functions; choose from %s%s", name, best.count,
                        buffer_string(&list), best.count > LISTED_CANDIDATES ? ", ..." : "");
}
