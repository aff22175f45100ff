#include "base/output_file.h"

#include "base/clock.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* The temporary paths in use. Whoever takes one out of its slot owns it. */
static char *_Atomic temporaries[64];

static bool replace_temporary(char *from, char *to)
{
    for (size_t i = 0; i < ARRAY_COUNT(temporaries); i++)
        if (atomic_compare_exchange_strong(&temporaries[i], &(char *){from}, to))
            return true;
    return false;
}

void output_file_remove_temporaries()
{
    for (size_t i = 0; i < ARRAY_COUNT(temporaries); i++) {
        const char *path = atomic_exchange(&temporaries[i], nullptr);
        if (path)
            unlink(path);
    }
}

static void choose_temporary_path(struct output_file *file)
{
    /* The time tells apart processes that have one pid in different containers. */
    static atomic_uint serial;
    AUTO_FREE char *directory = path_directory(file->path);
    file->temporary_path =
        memory_printf("%s/.sonde-%d-%u-%" PRIx64 ".tmp", directory, getpid(), serial++, clock_now_ns(CLOCK_REALTIME));
    file->is_listed = replace_temporary(nullptr, file->temporary_path);
}

struct error *output_file_init(struct output_file *file, const char *path, mode_t mode)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    bool is_descriptor = strncmp(path, "/dev/std", 8) == 0 || strncmp(path, "/dev/fd/", 8) == 0;
    char *target = exists ? realpath(path, nullptr) : nullptr;
    *file = (struct output_file){.fd = -1, .path = target ? target : memory_printf("%s", path)};
    if (exists && (!S_ISREG(status.st_mode) || is_descriptor)) {
        file->published = true;
        file->fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
    } else if (exists || (errno == ENOENT && *path_base_name(path))) {
        AUTO_FREE char *directory = path_directory(file->path);
        file->fd = open(directory, O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
        if (file->fd < 0 && errno == EOPNOTSUPP) {
            choose_temporary_path(file);
            file->fd = open(file->temporary_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        }
    }
    return file->fd < 0 ? error_errno("%s: cannot write", path) : nullptr;
}

/* A link cannot replace a file, but a rename can. */
static struct error *give_temporary_name(struct output_file *file)
{
    if (file->temporary_path)
        return nullptr;
    AUTO_FREE char *unnamed = memory_printf("/proc/self/fd/%d", file->fd);
    choose_temporary_path(file);
    if (linkat(AT_FDCWD, unnamed, AT_FDCWD, file->temporary_path, AT_SYMLINK_FOLLOW) != 0)
        return error_errno("%s: cannot write", file->path);
    return nullptr;
}

static struct error *keep_as_old(const char *path)
{
    AUTO_FREE char *old_path = memory_printf("%s.old", path);
    if (rename(path, old_path) != 0 && errno != ENOENT)
        return error_errno("%s: cannot keep the earlier profile", old_path);
    return nullptr;
}

struct error *output_file_publish(struct output_file *file, bool keep_old)
{
    if (file->published)
        return nullptr;
    TRY(give_temporary_name(file));
    TRY(keep_old ? keep_as_old(file->path) : nullptr);
    if (rename(file->temporary_path, file->path) != 0)
        return error_errno("%s: cannot write", file->path);
    file->published = true;
    return nullptr;
}

/* Leaves a file that another writer has claimed. The lock also stops two from moving one file each. */
static struct error *move_unclaimed_aside(const char *path)
{
    AUTO_CLOSE int fd = file_open_regular(path);
    if (fd < 0)
        return errno == ENOENT && readlink(path, &(char){}, 1) < 0 ? nullptr : keep_as_old(path);
    struct stat locked, named;
    bool is_claimed = flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (is_claimed || fstat(fd, &locked) != 0 || stat(path, &named) != 0 || locked.st_ino != named.st_ino)
        return nullptr;
    return keep_as_old(path);
}

/* False with errno set. */
static bool rename_to_free_name(const char *from, const char *to)
{
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
        return true;
    if (errno != EINVAL) /* As NFS answers, but only when the name is free. */
        return false;
    return rename(from, to) == 0;
}

struct error *output_file_claim(struct output_file *file)
{
    if (file->published)
        return nullptr;
    flock(file->fd, LOCK_EX | LOCK_NB);
    TRY(give_temporary_name(file));
    TRY(move_unclaimed_aside(file->path));
    AUTO_FREE char *wanted = memory_printf("%s", file->path);
    for (unsigned number = 2; !rename_to_free_name(file->temporary_path, file->path); number++) {
        if (errno != EEXIST)
            return error_errno("%s: cannot write", file->path);
        free(file->path);
        file->path = memory_printf("%s.%u", wanted, number);
        file->gave_way = true;
    }
    file->published = true;
    return nullptr;
}

void output_file_deinit(struct output_file *file)
{
    if (!file->path)
        return;
    if (file->temporary_path && !file->published)
        unlink(file->temporary_path);
    file_close_variable(&file->fd);
    if (!file->is_listed || replace_temporary(file->temporary_path, nullptr))
        free(file->temporary_path);
    free(file->path);
    *file = (struct output_file){};
}
