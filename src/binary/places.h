/* The paths at which a file may be, in the order to try them. Zero-initialise the list. */
#pragma once
#include "base/arena.h"
#include "base/buffer.h"
#include "binary/finder.h"

struct places {
    string_vector paths;
    struct arena arena;
};

void places_deinit(struct places *places);
/* A path that is there already is not added again. */
void places_add(struct places *places, const char *format, ...) PRINTF_LIKE(2, 3);
/* Where the user said to look for a recorded path: under the sysroot, and in the search directories. */
void places_add_chosen(struct places *places, const struct binary_finder *finder, const char *path);
/* Whatever lies under the search directories and has this build id. */
void places_add_indexed(struct places *places, struct binary_finder *finder, struct bytes build_id);
/* The debug file for a build id in each ".build-id" store. */
void places_add_stored(struct places *places, const struct binary_finder *finder, struct bytes build_id);
/* A file that perf keeps for a build id: "elf", "vdso" or "kallsyms". */
void places_add_perf_cache(struct places *places, struct bytes build_id, const char *name);

/* Opens a place with these rights; or with Sonde's own, if it lies where the user said to look. */
int places_open(const struct binary_finder *finder, struct rights rights, const char *path);

/* perf cuts a build id to 20 bytes, or pads it with zeros. An empty one matches nothing. */
bool build_ids_match(struct bytes a, struct bytes b);

/* Adds "PATH (REASON)" to a list for people. */
void tried_add(struct buffer *tried, const char *path, const char *reason);
/* The same for an error, which it destroys. */
void tried_add_error(struct buffer *tried, const char *path, struct error *error);
