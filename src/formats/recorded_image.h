/* Binaries for formats that record only a path, from another machine and with no build id. Such a binary is looked
 * for by name, in any letter case: under --sysroot, in --symbols, and beside the profile. Never at the path itself,
 * where this machine may have another build. */
#pragma once
#include "base/arena.h"
#include "binary/finder.h"
#include "formats/format.h"

typedef VECTOR(char *) path_vector;

/* The files where binaries may be, listed once. */
struct nearby_files {
    path_vector paths;  /* The user's first. */
    size_t named_count; /* How many of the first the user named one by one. */
    const char *sysroot;
    struct arena arena;
};

void nearby_files_init(struct nearby_files *files, const struct profile *profile, const struct input *input);
void nearby_files_deinit(struct nearby_files *files);
/* The file with the last part of `recorded_path`. With an `extension`, such as ".sym", that file's companion, named
 * with it in place of its own or after it. Null if there is none. */
const char *nearby_files_find(struct nearby_files *files, const char *recorded_path, const char *extension);

/* The part after the last slash, backslash or drive. */
const char *recorded_base_name(const char *recorded_path);

/* Adds the module, whose offsets are addresses, with its binary if there is one. */
uint32_t recorded_image_module(struct profile *profile, struct nearby_files *files, const char *recorded_path);
bool binary_is_pe(const struct binary *binary);

/* Like binary_find_symbol, but a Windows export, which has no size, covers only the code that it can reach: what
 * follows may be any function that is not exported. */
bool recorded_image_find_symbol(struct binary *binary, uint64_t address, struct symbol *out);

/* Names a location by a function of its own that is flagged as having no real name. */
void location_set_unnamed(struct profile *profile, uint32_t location, const char *format, ...) PRINTF_LIKE(3, 4);
