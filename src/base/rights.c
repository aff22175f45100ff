#include "base/rights.h"

#include "base/file.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NOBODY = 65534, MOST_GROUPS = 1024, PASSWD_TEXT_SIZE = 4096 };

struct groups {
    gid_t items[MOST_GROUPS];
    int count;
};

struct rights rights_of_process(pid_t pid, const char *program)
{
    if (geteuid() != 0)
        return (struct rights){};
    AUTO_FREE char *path = memory_printf("/proc/%d", pid);
    struct stat status;
    if ((stat(path, &status) != 0 && stat(program, &status) != 0) || status.st_uid == 0)
        return (struct rights){};
    return (struct rights){status.st_uid, status.st_gid};
}

struct rights rights_shared(struct rights a, struct rights b)
{
    if (!a.uid || !b.uid)
        return a.uid ? a : b;
    return a.uid == b.uid ? a : (struct rights){NOBODY, NOBODY};
}

/* The C library's setgroups would change every thread. */
static bool set_thread_groups(const struct groups *groups)
{
    return syscall(SYS_setgroups, groups->count, groups->items) == 0;
}

static int open_in_groups(struct rights rights, const struct groups *groups, const char *path)
{
    struct groups own;
    own.count = getgroups(MOST_GROUPS, own.items);
    if (own.count < 0 || (!set_thread_groups(groups) && own.count)) {
        errno = EACCES;
        return -1;
    }
    int own_gid = setfsgid(rights.gid), own_uid = setfsuid(rights.uid);
    /* These report failure only by what a second call returns. */
    bool has_changed = (gid_t)setfsgid(rights.gid) == rights.gid && (uid_t)setfsuid(rights.uid) == rights.uid;
    int fd = has_changed ? file_open_regular(path) : -1;
    int code = has_changed ? errno : EACCES;
    setfsuid((uid_t)own_uid);
    setfsgid((gid_t)own_gid);
    set_thread_groups(&own);
    errno = code;
    return fd;
}

static void find_groups(struct rights rights, struct groups *groups)
{
    char text[PASSWD_TEXT_SIZE];
    struct passwd entry, *user = nullptr;
    getpwuid_r(rights.uid, &entry, text, sizeof text, &user);
    groups->count = MOST_GROUPS;
    if (!user || getgrouplist(user->pw_name, rights.gid, groups->items, &groups->count) < 0)
        groups->count = 0;
}

int rights_open(struct rights rights, const char *path)
{
    if (!rights.uid || geteuid() != 0)
        return file_open_regular(path);
    struct groups groups = {};
    int fd = open_in_groups(rights, &groups, path);
    if (fd >= 0 || errno != EACCES)
        return fd;
    /* Only now, since looking a user up can mean asking a server. */
    find_groups(rights, &groups);
    return open_in_groups(rights, &groups, path);
}
