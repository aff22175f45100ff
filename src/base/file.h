/* Reading whole files and writing to descriptors. Errors do not name the path: the caller wraps them. */
#pragma once
#include "base/buffer.h"
#include "base/error.h"

/* Opens a regular file for reading. Anything else is refused without being opened, so a path that comes from a
 * profile cannot block on a pipe or disturb a device. Returns the descriptor, or -1 with errno set. */
int file_open_regular(const char *path);
/* Reads to the end. For small files, and those in /proc, which cannot be mapped. */
struct error *file_read(const char *path, struct buffer *out);
/* False with errno set. */
bool file_write_all(int fd, struct bytes bytes);

void file_close_variable(int *fd);
/* Marks a descriptor variable that is closed when it leaves scope, unless negative. */
#define AUTO_CLOSE CLEANUP(file_close_variable)

struct mapped_file {
    struct bytes bytes;
};

struct error *mapped_file_init(struct mapped_file *file, const char *path);
struct error *mapped_file_init_fd(struct mapped_file *file, int fd); /* The descriptor may be closed afterwards. */
void mapped_file_deinit(struct mapped_file *file);                   /* Accepts a zeroed one. */

/* Makes the folder and any above it, for their owner alone. False with errno set. */
bool directory_create(const char *path);
/* Sonde's folder in the user's cache, which the caller frees; null if the user has no home. */
char *path_of_cache();

/* Whether one of its folders is "..". */
bool path_climbs(const char *path);
/* The part after the last slash. */
const char *path_base_name(const char *path);
/* The part before the last slash, or "."; the caller frees it. */
char *path_directory(const char *path);
