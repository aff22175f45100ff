#include "collect/sampling/live_modules.h"

#include "base/file.h"
#include "base/rights.h"
#include "binary/finder.h"
#include "collect/sampling/procfs.h"

#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LARGEST_COPIED_IMAGE = 1 << 30 };

struct search {
    struct binary_finder *finder;
    const struct mapping_event *event;
    pid_t pid;
    const char *path; /* As the process saw it. */
    struct rights rights;
};

static bool has_mapped_build_id(const struct search *search, const struct binary *binary)
{
    return !search->event->build_id.size || bytes_equal(binary_build_id(binary), search->event->build_id);
}

/* Overlay file systems show another device than the one that is mapped, so only inodes are compared. */
static struct binary *open_if_mapped(const struct search *search, const char *place)
{
    AUTO_CLOSE int handle = open(place, O_PATH | O_CLOEXEC);
    struct stat status;
    if (handle < 0 || fstat(handle, &status) != 0 || !S_ISREG(status.st_mode) ||
        (!search->event->build_id.size && status.st_ino != search->event->inode))
        return nullptr;
    AUTO_FREE char *checked = memory_printf("/proc/self/fd/%d", handle);
    AUTO_CLOSE int fd = rights_open(search->rights, checked);
    struct binary *binary = nullptr;
    error_destroy(fd < 0 ? nullptr : binary_open_fd(search->finder, fd, search->path, &binary));
    return binary && has_mapped_build_id(search, binary) ? binary : nullptr;
}

static struct binary *open_by_name(const struct search *search)
{
    const struct mapping_event *event = search->event;
    AUTO_FREE char *mapped = memory_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, search->pid, event->runtime_addr,
                                           event->runtime_addr + event->size);
    AUTO_FREE char *rooted = memory_printf("/proc/%d/root%s", search->pid, search->path);
    struct proc_path program = procfs_path(search->pid, "exe");
    const char *const places[] = {rooted, mapped, search->path, program.text};
    struct binary *binary = nullptr;
    for (size_t i = 0; i < ARRAY_COUNT(places) && !binary; i++)
        binary = open_if_mapped(search, places[i]);
    return binary;
}

/* A memfd, or a file that was deleted, may still be open. */
static struct binary *open_by_descriptor(const struct search *search)
{
    glob_t found = {};
    struct binary *binary = nullptr;
    glob(procfs_path(search->pid, "fd/*").text, GLOB_NOSORT, nullptr, &found);
    for (size_t i = 0; i < found.gl_pathc && !binary; i++) {
        char target[PATH_MAX] = "";
        if (readlink(found.gl_pathv[i], target, sizeof target - 1) > 0 &&
            bytes_equal(mapping_path_unmarked(target), bytes_of_string(search->path)))
            binary = open_if_mapped(search, found.gl_pathv[i]);
    }
    globfree(&found);
    return binary;
}

/* What is loaded still has the unwind tables and the exported names. */
static struct binary *copy_from_memory(const struct search *search)
{
    AUTO_VECTOR struct buffer maps = {};
    AUTO_VECTOR struct buffer image = {};
    procfs_read(search->pid, "maps", &maps);
    bool is_mapped = false;
    for (char *rest = buffer_string(&maps), *line; (line = strsep(&rest, "\n"));) {
        uint64_t start, end, offset, inode;
        int path_start = 0;
        sscanf(line, "%" SCNx64 "-%" SCNx64 " r%*s %" SCNx64 " %*s %" SCNu64 " %n", &start, &end, &offset, &inode,
               &path_start);
        if (!path_start || !bytes_equal(mapping_path_unmarked(line + path_start), bytes_of_string(search->path)) ||
            (search->event->inode && inode != search->event->inode) || offset + (end - start) > LARGEST_COPIED_IMAGE)
            continue;
        is_mapped |= search->event->runtime_addr - start < end - start;
        size_t missing = MAX(offset + (end - start), image.count) - image.count;
        vector_extend(&image, missing);
        process_memory_read(search->pid, start, image.items + offset, end - start);
    }
    struct binary *binary = nullptr;
    error_destroy(is_mapped ? binary_open_memory(search->finder, buffer_bytes(&image), search->path, &binary)
                            : nullptr);
    return binary && has_mapped_build_id(search, binary) ? binary : nullptr;
}

/* A 64-bit process has the same one as Sonde, which is there to copy even once the process is gone. */
static struct binary *copy_vdso(const struct search *search)
{
    const struct mapping_event *event = search->event;
    bool is_own = event->runtime_addr > UINT32_MAX;
    AUTO_FREE uint8_t *image = memory_zeroed(event->size, 1);
    size_t size = process_memory_read(is_own ? getpid() : search->pid,
                                      is_own ? getauxval(AT_SYSINFO_EHDR) : event->runtime_addr, image, event->size);
    struct binary *binary = nullptr;
    error_destroy(binary_open_memory(search->finder, (struct bytes){image, size}, search->path, &binary));
    return binary;
}

static struct binary *open_binary(struct search *search)
{
    if (strcmp(search->path, "[vdso]") == 0)
        return copy_vdso(search);
    struct thread_status status;
    if (geteuid() == 0 && procfs_status(search->pid, &status))
        search->rights = (struct rights){status.uid, status.gid};
    struct binary *binary = open_by_name(search);
    binary = binary ? binary : open_by_descriptor(search);
    return binary || search->rights.uid ? binary : copy_from_memory(search);
}

static uint32_t module_of(struct profile *profile, const char *path, struct binary *binary)
{
    uint32_t id = profile_module(profile, path, binary_build_id(binary));
    struct module module = profile->modules.items[id];
    if (module.binary && (module.binary == binary || module.build_id))
        return id;
    /* With no build id, another file at one path is another program. */
    if (module.binary) {
        id = (uint32_t)profile->modules.count;
        vector_push(&profile->modules, module);
    }
    profile->modules.items[id].binary = binary;
    return id;
}

uint32_t live_modules_choose(void *context, int32_t pid, const struct mapping_event *event)
{
    struct live_modules *modules = context;
    struct profile *profile = modules->profile;
    struct bytes path = mapping_path_unmarked(event->path);
    struct search search = {profile->finder, event, pid, profile_text(profile, profile_intern_bytes(profile, path))};
    /* An inode's number is used again, and a file may be rewritten in place. */
    struct stat status = {};
    if (!event->build_id.size && stat(search.path, &status) != 0)
        status = (struct stat){};
    uint64_t key = hash_pair(hash_pair(hash_bytes(path), hash_bytes(event->build_id)),
                             hash_pair(hash_pair(event->inode, event->device),
                                       (uint64_t)status.st_ctim.tv_nsec * 2 + (event->runtime_addr > UINT32_MAX)));
    uint32_t module = id_map_find(&modules->known, key);
    struct binary *binary = module == NO_ID ? open_binary(&search) : nullptr;
    if (binary) {
        module = module_of(profile, search.path, binary);
        id_map_set(&modules->known, key, module);
    }
    return module;
}

void live_modules_deinit(struct live_modules *modules)
{
    id_map_deinit(&modules->known);
}
