/* mlockall, without the launcher's memory: gigabytes that would pass the program's limit, or be filled for nothing. */
#include "runtime.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

struct own_mappings {
    bool lock;
    unsigned flags;
    uint64_t size; /* 0 if they cannot be listed. */
};

static void visit_mapping(struct own_mappings *all, uint64_t start, uint64_t end)
{
    if (start - (uint64_t)runtime.memory.base < runtime.settings->size)
        return;
    all->size += end - start;
    if (all->lock)
        mlock2((void *)start, end - start, all->flags);
}

/* Each line of the list starts "START-END ". */
static void visit_own_mappings(void *all)
{
    int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    uint64_t ends[2] = {};
    size_t field = 0;
    char text[512];
    for (ssize_t size; (size = read(fd, text, sizeof text)) > 0;) {
        for (const char *next = text; next < text + size; next++) {
            if (*next == '\n') {
                visit_mapping(all, ends[0], ends[1]);
                ends[0] = ends[1] = field = 0;
            } else if (*next == '-' || *next == ' ') {
                field++;
            } else if (field < ARRAY_COUNT(ends)) {
                ends[field] = ends[field] << 4 | (uint64_t)(*next <= '9' ? *next - '0' : *next - 'a' + 10);
            }
        }
    }
    close(fd);
}

__attribute__((visibility("default"))) int mlockall(int flags)
{
    if (!runtime.settings || !(flags & MCL_CURRENT))
        return (int)syscall(SYS_mlockall, flags);
    struct own_mappings all = {.flags = flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0};
    long refusal = system_call(SYS_mlockall, flags | MCL_ONFAULT, 0, 0, 0);
    struct rlimit limit = {};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    run_guarded(visit_own_mappings, &all);
    if (refusal && (refusal != -ENOMEM || !all.size || all.size > limit.rlim_cur)) {
        errno = (int)-refusal;
        return -1;
    }
    munlock(runtime.memory.base, runtime.settings->size);
    all.lock = true;
    run_guarded(visit_own_mappings, &all);
    return flags & MCL_FUTURE ? (int)syscall(SYS_mlockall, flags & ~MCL_CURRENT) : 0;
}
