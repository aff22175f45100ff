#include "base/output_file.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static char *temporary_path_for(const char *path)
{
    AUTO_FREE char *directory = path_directory(path);
    static unsigned serial;
    return memory_printf("%s/.sonde-%d-%u.tmp", directory, getpid(), __atomic_fetch_add(&serial, 1, __ATOMIC_RELAXED));
}

struct error *output_file_init(struct output_file *file, const char *path, mode_t mode)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    bool is_descriptor = strncmp(path, "/dev/std", 8) == 0 || strncmp(path, "/dev/fd/", 8) == 0;
    char *target = exists ? realpath(path, NULL) : NULL;
    *file = (struct output_file){.fd = -1, .path = target ? target : memory_printf("%s", path)};
    if (exists && (!S_ISREG(status.st_mode) || is_descriptor)) {
        file->published = true;
        file->fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
    } else if (exists || (errno == ENOENT && *path_base_name(path))) {
        AUTO_FREE char *directory = path_directory(file->path);
        file->fd = open(directory, O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
        if (file->fd < 0 && errno == EOPNOTSUPP) {
            file->temporary_path = temporary_path_for(file->path);
            file->fd = open(file->temporary_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        }
    }
    return file->fd < 0 ? error_errno("%s: cannot write", path) : NULL;
}

struct error *output_file_publish(struct output_file *file, bool keep_old)
{
    if (file->published)
        return NULL;
    if (!file->temporary_path) {
        /* A link cannot replace a file, but a rename can. */
        AUTO_FREE char *unnamed = memory_printf("/proc/self/fd/%d", file->fd);
        file->temporary_path = temporary_path_for(file->path);
        if (linkat(AT_FDCWD, unnamed, AT_FDCWD, file->temporary_path, AT_SYMLINK_FOLLOW) != 0)
            return error_errno("%s: cannot write", file->path);
    }
    AUTO_FREE char *old_path = memory_printf("%s.old", file->path);
    if (keep_old && rename(file->path, old_path) != 0 && errno != ENOENT)
        return error_errno("%s: cannot keep the earlier profile", old_path);
    if (rename(file->temporary_path, file->path) != 0)
        return error_errno("%s: cannot write", file->path);
    file->published = true;
    return NULL;
}

void output_file_deinit(struct output_file *file)
{
    if (!file->path)
        return;
    if (file->temporary_path && !file->published)
        unlink(file->temporary_path);
    file_close_variable(&file->fd);
    free(file->temporary_path);
    free(file->path);
    *file = (struct output_file){0};
}
