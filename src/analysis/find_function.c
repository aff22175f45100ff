#include "analysis/find_function.h"

#include "analysis/short_name.h"
#include "base/file.h"
#include "base/words.h"

enum match { MATCH_NONE, MATCH_SHORTENED, MATCH_PART, MATCH_WORD, MATCH_WHOLE };
enum { LISTED_CANDIDATES = 8, LONGEST_LISTED_NAME = 60 };

/* Whether the pieces between the ellipses of `typed` are in the name, in order, once it has lost its noise too. */
static bool is_shortened_to(const char *name, const char *typed)
{
    AUTO_VECTOR struct buffer text = {};
    buffer_append_string(&text, name);
    name_drop_noise(&text);
    const char *rest = buffer_string(&text);
    for (const char *end; (end = strstr(typed, NAME_ELLIPSIS)); typed = end + strlen(NAME_ELLIPSIS)) {
        if (!(rest = memmem(rest, strlen(rest), typed, (size_t)(end - typed))))
            return false;
        rest += end - typed;
    }
    return strstr(rest, typed) != nullptr;
}

static enum match match_name(const struct profile *profile, uint32_t function, const char *typed, bool may_be_shortened)
{
    const char *shown = profile_function_name(profile, function);
    if (strcmp(shown, typed) == 0 || strcmp(profile_text(profile, profile->functions.items[function].name), typed) == 0)
        return MATCH_WHOLE;
    enum match best = MATCH_NONE;
    for (const char *found = shown; *typed && (found = strstr(found, typed)); found++) {
        bool starts_word = found == shown || strchr(":. ", found[-1]);
        best = MAX(best, starts_word && strchr("(<[", found[strlen(typed)]) ? MATCH_WORD : MATCH_PART);
    }
    return !best && may_be_shortened && strpbrk(typed, ":(<" NAME_ELLIPSIS) && is_shortened_to(shown, typed)
               ? MATCH_SHORTENED
               : best;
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
    enum match best_match = MATCH_SHORTENED;
    for (uint32_t id = 0; id < flat->count; id++) {
        if (!flat->rows[id].present ||
            (place && strcmp(place, module_name_of(profile, id)) != 0 && strcmp(place, file_name_of(profile, id)) != 0))
            continue;
        enum match match = match_name(profile, id, name, best_match == MATCH_SHORTENED);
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
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    return all[first].total != all[second].total ? COMPARE(all[second].total, all[first].total)
                                                 : COMPARE(first, second);
}

/* The costliest first. */
static void collect_matches(const struct profile *profile, const struct flat_profile *flat, const char *name,
                            id_vector *matches)
{
    collect_best(profile, flat, name, nullptr, matches);
    const char *at = strrchr(name, '@');
    if (matches->count == 0 && at) {
        AUTO_FREE char *bare = memory_printf("%.*s", (int)(at - name), name);
        collect_best(profile, flat, bare, at + 1, matches);
    }
    if (matches->count)
        qsort_r(matches->items, matches->count, sizeof *matches->items, compare_by_falling_total, flat->rows);
}

/* For "NAME#2", the second match of NAME. */
static void collect_numbered(const struct profile *profile, const struct flat_profile *flat, const char *name,
                             id_vector *matches)
{
    const char *mark = strrchr(name, '#');
    uint64_t number;
    if (!mark || !bytes_to_number(bytes_of_string(mark + 1), 10, &number))
        return;
    AUTO_FREE char *bare = memory_printf("%.*s", (int)(mark - name), name);
    collect_matches(profile, flat, bare, matches);
    vector_keep_if(match, matches, (uint64_t)(match - matches->items) + 1 == number);
}

/* The source file or module that tells this candidate from others of its name; null if there are none. */
static const char *telling_place(const struct profile *profile, const id_vector *all, uint32_t id)
{
    const char *name = profile_function_name(profile, id), *place = nullptr;
    vector_for_each (other, all) {
        if (*other == id || strcmp(profile_function_name(profile, *other), name) != 0)
            continue;
        if (strcmp(module_name_of(profile, *other), module_name_of(profile, id)) == 0 && *file_name_of(profile, id))
            place = file_name_of(profile, id);
        else if (!place)
            place = module_name_of(profile, id);
    }
    return place;
}

/* One whose name is too long to read or to type gets its number instead. */
static void append_candidate(struct buffer *out, const struct profile *profile, const id_vector *all, size_t index,
                             const char *typed)
{
    const char *name = profile_function_name(profile, all->items[index]);
    const char *place = telling_place(profile, all, all->items[index]);
    AUTO_VECTOR struct buffer shown = {};
    buffer_append_string(&shown, name);
    name_shorten(&shown, LONGEST_LISTED_NAME);
    buffer_printf(&shown, "%s%s", place ? "@" : "", place ? place : "");
    buffer_append_string(out, index ? ", " : "");
    if (strlen(name) <= LONGEST_LISTED_NAME)
        buffer_printf(out, "'%s'", buffer_string(&shown));
    else
        buffer_printf(out, "'%s#%zu' for %s", typed, index + 1, buffer_string(&shown));
}

struct error *find_function(const struct profile *profile, const struct flat_profile *flat, const char *name,
                            uint32_t *function)
{
    AUTO_VECTOR id_vector matches = {};
    collect_matches(profile, flat, name, &matches);
    if (matches.count == 0)
        collect_numbered(profile, flat, name, &matches);
    if (matches.count == 0)
        return error_create("no function like '%s' has any cost here; `sonde report` lists those that do", name);
    *function = matches.items[0];
    if (matches.count == 1)
        return nullptr;
    AUTO_VECTOR struct buffer list = {};
    for (size_t i = 0; i < MIN(matches.count, LISTED_CANDIDATES); i++)
        append_candidate(&list, profile, &matches, i, name);
    return error_create("'%s' is ambiguous: it matches %zu functions; choose from %s%s", name, matches.count,
                        buffer_string(&list), matches.count > LISTED_CANDIDATES ? ", ..." : "");
}
