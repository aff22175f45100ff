/* A file that takes its name only when told to, so that a failure before then leaves what was there untouched and
 * nothing behind. A path that names a pipe or a device is written directly. Errors name the path. */
#pragma once
#include "base/error.h"

#include <sys/types.h>

struct output_file {
    int fd;
    char *path;
    char *temporary_path; /* Only where the file system has no unnamed files. */
    bool is_listed;       /* For output_file_remove_temporaries. */
    bool published;
    bool gave_way; /* To another writer, so `path` is not the one that was asked for. */
};

struct error *output_file_init(struct output_file *file, const char *path, mode_t mode);
/* Gives the file its name; writing may go on. With `keep_old`, a file of that name becomes NAME.old. */
struct error *output_file_publish(struct output_file *file, bool keep_old);
/* The same, keeping the old file, for one that goes on growing. While it is open, others that claim its name get
 * NAME.2, NAME.3 and so on. */
struct error *output_file_claim(struct output_file *file);
void output_file_deinit(struct output_file *file); /* Accepts a zeroed one. */

/* For the handler of a signal that ends the process. */
void output_file_remove_temporaries();
