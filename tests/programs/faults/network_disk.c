/* Preloaded, makes every disk behave like NFS: no unnamed files, and no flags for a rename. With INTERRUPT set, Ctrl-C
 * arrives as soon as a temporary file exists. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int open(const char *path, int flags, ...)
{
    if ((flags & O_TMPFILE) == O_TMPFILE) {
        errno = EOPNOTSUPP;
        return -1;
    }
    va_list arguments;
    va_start(arguments, flags);
    int fd = openat(AT_FDCWD, path, flags, va_arg(arguments, int));
    va_end(arguments);
    if (fd >= 0 && strstr(path, ".tmp") && getenv("INTERRUPT"))
        raise(SIGINT);
    return fd;
}

int renameat2(int from_folder, const char *from, int to_folder, const char *to, unsigned flags)
{
    errno = faccessat(to_folder, to, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ? EEXIST : EINVAL;
    return -1;
}
