/* What the commands that read a profile share: their options, and loading a file through them. */
#pragma once
#include "analysis/selection.h"
#include "binary/finder.h"
#include "cli/command.h"
#include "formats/input.h"
#include "render/table.h"

#define DEFAULT_PROFILE_PATH "profile.sonde"

/* The selection and where binaries are, and the variables that they fill. */
extern const struct option_spec reading_options[];
extern struct selection reading_selection;
extern struct binary_search reading_search;

struct loaded_profile {
    /* Set by the caller beforehand, in a zeroed struct. */
    bool keep_events, keep_code, defers_lines;
    enum place_detail detail; /* DETAIL_FUNCTIONS defers lines too. */
    bool shows_notes;         /* The caller prints the notes, so losses need no warning. */

    struct profile profile;
    uint16_t metric;
    struct binary_finder *finder;
};

/* The FILE operand of a command that has no other. */
struct error *reading_path(const struct invocation *invocation, const char **path);
/* Refuses a place to search that is not there. */
struct error *reading_check_search();
/* Reads, names and applies the selection. */
struct error *loaded_profile_read(struct loaded_profile *loaded, const char *path);
struct error *loaded_profile_read_input(struct loaded_profile *loaded, const struct input_file *input);
void loaded_profile_deinit(struct loaded_profile *loaded);

/* Calls `write` with standard output when `path` is null or "-", and otherwise with a stream whose file takes its
 * name only if all goes well. */
struct error *write_output(const char *path, mode_t mode, struct error *(*write)(void *context, FILE *out),
                           void *context);
