/* Decides which binary each mapping in a perf.data file was. A file of this machine is used only if it has the
 * recorded build id, or can be shown to be the very file that was mapped and not to have changed since. */
#pragma once
#include "formats/perf/file.h"

/* A file that one path named for a while. */
struct mapped_identity {
    uint64_t inode, generation;
    uint32_t module;
};

struct file_modules {
    struct profile *profile;
    const struct perf_file *file;
    struct string_table paths;
    struct id_map build_ids;        /* From a path to a string of the profile. */
    struct id_map latest, by_inode; /* From a path, or a path and an inode, to an identity. */
    VECTOR(struct mapped_identity) identities;
    bool same_machine;        /* By host name and kernel release. */
    bool other_machine;       /* The file names another host. */
    bool has_local_files;     /* Some mapped file was shown to be here. */
    uint64_t written_unix_ns; /* When the perf.data last changed; UINT64_MAX if unknown. */
    uint64_t start_ns;        /* On the events' clock: the caller sets it once it is known. */
};

/* Call once the file's features are known. Borrows both. */
void file_modules_init(struct file_modules *modules, struct profile *profile, const struct perf_file *file);
void file_modules_deinit(struct file_modules *modules);

void file_modules_add_build_id(struct file_modules *modules, const struct perf_record *record);
/* Fits a process table's choose_module, with `context` the file_modules. A pid of -1 is the kernel. */
uint32_t file_modules_choose(void *context, int32_t pid, const struct mapping_event *event);
/* When the profile began, if the file says; otherwise 0. */
uint64_t file_modules_start_unix_ns(const struct file_modules *modules);
