#include "binary/places.h"

#include "binary/internals.h"

#include <errno.h>
#include <fts.h>
#include <stdio.h>

#define SYSTEM_DEBUG_DIRECTORY "/usr/lib/debug"

enum { PERF_BUILD_ID_SIZE = 20, MOST_INDEXED_ENTRIES = 100000 };

void places_deinit(struct places *places)
{
    vector_deinit(&places->paths);
    arena_deinit(&places->arena);
}

void places_add(struct places *places, const char *format, ...)
{
    FORMATTED_TEXT(path, format);
    vector_for_each (known, &places->paths)
        if (strcmp(*known, path) == 0)
            return;
    vector_push(&places->paths, arena_copy(&places->arena, bytes_of_string(path)));
}

void places_add_chosen(struct places *places, const struct binary_finder *finder, const char *path)
{
    const char *relative = path + strspn(path, "/");
    vector_for_each (directory, &finder->search->directories) {
        places_add(places, "%s/%s", *directory, relative);
        places_add(places, "%s/%s", *directory, path_base_name(path));
    }
    if (finder->search->sysroot)
        places_add(places, "%s/%s", finder->search->sysroot, relative);
}

static void index_file(struct binary_finder *finder, const char *path)
{
    struct image *image;
    error_destroy(image_open(path, &image));
    if (image && image->layout.build_id.size) {
        struct bytes id = image->layout.build_id;
        id.data = (const uint8_t *)arena_copy(&finder->index_arena, id);
        vector_push(&finder->indexed_files,
                    (struct indexed_file){arena_copy(&finder->index_arena, bytes_of_string(path)), id});
    }
    image_destroy(image);
}

static int compare_entries(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void index_directory(struct binary_finder *finder, const char *directory)
{
    char *const roots[] = {(char *)directory, nullptr};
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_XDEV, compare_entries);
    if (!walk)
        return;
    FTSENT *entry;
    for (size_t seen = 0; seen < MOST_INDEXED_ENTRIES && (entry = fts_read(walk)); seen++) {
        if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
            index_file(finder, entry->fts_path);
        else if (entry->fts_info == FTS_D &&
                 (!strcmp(entry->fts_name, ".git") || !strcmp(entry->fts_name, ".build-id")))
            fts_set(walk, entry, FTS_SKIP);
    }
    fts_close(walk);
}

void places_add_indexed(struct places *places, struct binary_finder *finder, struct bytes build_id)
{
    if (build_id.size == 0)
        return;
    if (once_begin(&finder->index_once)) {
        vector_for_each (directory, &finder->search->directories)
            index_directory(finder, *directory);
        once_end(&finder->index_once);
    }
    vector_for_each (file, &finder->indexed_files)
        if (build_ids_match(file->build_id, build_id))
            places_add(places, "%s", file->path);
}

/* "ab/cdef..."; the caller frees it. */
static char *stored_name(struct bytes build_id)
{
    struct buffer name = {};
    buffer_append_hex(&name, bytes_slice(build_id, 0, 1));
    buffer_append_string(&name, "/");
    buffer_append_hex(&name, bytes_slice(build_id, 1, build_id.size));
    return buffer_string(&name);
}

void places_add_stored(struct places *places, const struct binary_finder *finder, struct bytes build_id)
{
    if (build_id.size == 0)
        return;
    AUTO_FREE char *name = stored_name(build_id);
    vector_for_each (directory, &finder->search->directories) {
        places_add(places, "%s/.build-id/%s", *directory, name);
        places_add(places, "%s/.build-id/%s/elf", *directory, name);
        places_add(places, "%s/.build-id/%s.debug", *directory, name);
    }
    if (finder->search->sysroot)
        places_add(places, "%s" SYSTEM_DEBUG_DIRECTORY "/.build-id/%s.debug", finder->search->sysroot, name);
    places_add(places, SYSTEM_DEBUG_DIRECTORY "/.build-id/%s.debug", name);
}

void places_add_perf_cache(struct places *places, struct bytes build_id, const char *name)
{
    const char *home = getenv("HOME");
    if (!home || build_id.size == 0)
        return;
    AUTO_FREE char *stored = stored_name(build_id);
    places_add(places, "%s/.debug/.build-id/%s/%s", home, stored, name);
}

static bool lies_under(const char *path, const char *directory)
{
    size_t length = directory ? strlen(directory) : 0;
    return length && strncmp(path, directory, length) == 0 && (path[length] == '/' || path[length - 1] == '/') &&
           !path_climbs(path + length);
}

int places_open(const struct binary_finder *finder, struct rights rights, const char *path)
{
    bool is_chosen = lies_under(path, finder->search->sysroot);
    vector_for_each (directory, &finder->search->directories)
        is_chosen |= lies_under(path, *directory);
    return rights_open(is_chosen ? (struct rights){} : rights, path);
}

bool build_ids_match(struct bytes a, struct bytes b)
{
    struct bytes shorter = a.size < b.size ? a : b, longer = a.size < b.size ? b : a;
    if (shorter.size == 0 || memcmp(shorter.data, longer.data, shorter.size) != 0)
        return false;
    for (size_t i = shorter.size; i < longer.size && shorter.size != PERF_BUILD_ID_SIZE; i++)
        if (longer.data[i] != 0)
            return false;
    return true;
}

void tried_add(struct buffer *tried, const char *path, const char *reason)
{
    buffer_printf(tried, "%s%s (%s)", tried->count ? ", " : "", path, reason);
}

void tried_add_error(struct buffer *tried, const char *path, struct error *error)
{
    error->message[strcspn(error->message, ";")] = '\0';
    tried_add(tried, path,
              error->system_code == ENOENT || error->system_code == ENOTDIR ? "not found" : error->message);
    error_destroy(error);
}
