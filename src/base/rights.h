/* Root must not read, on another user's word, what that user could not: a process names its files, and a binary names
 * its debug and source files. For anyone but root, all of this does nothing. Any thread may call these. */
#pragma once
#include "base/macros.h"

#include <sys/types.h>

/* Whose rights a file is opened with. Zero means Sonde's own. */
struct rights {
    uint32_t uid, gid;
};

/* Those of a process's owner; once it has gone, those of the owner of `program`. */
struct rights rights_of_process(pid_t pid, const char *program);
/* Rights that exceed neither. */
struct rights rights_shared(struct rights a, struct rights b);
/* Like file_open_regular. */
int rights_open(struct rights rights, const char *path);
