#include "formats/perf/file_modules.h"

#include "base/clock.h"
#include "binary/kernel.h"
#include "binary/own_vdso.h"
#include "profile/naming.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

static uint32_t path_key(struct file_modules *modules, const char *path)
{
    return string_table_intern(&modules->paths, mapping_path_unmarked(path));
}

void file_modules_add_build_id(struct file_modules *modules, const struct perf_record *record)
{
    struct perf_build_id entry;
    if (!perf_parse_build_id(record, &entry) || entry.id.size == 0)
        return;
    /* perf lists the kernel under the path of its image when it has found one. */
    const char *name = path_base_name(entry.path);
    bool is_kernel_image =
        entry.is_kernel && !strstr(name, ".ko") && (*name != '[' || strncmp(name, "[kernel.", 8) == 0);
    uint32_t path = path_key(modules, is_kernel_image ? KERNEL_MODULE_PATH : entry.path);
    uint32_t build_id = profile_intern_bytes(modules->profile, entry.id);
    id_map_set(&modules->build_ids, path, build_id);

    uint32_t identity = id_map_find(&modules->latest, path);
    if (identity == NO_ID)
        return;
    struct module *module = &modules->profile->modules.items[modules->identities.items[identity].module];
    if (!module->searched && !module->build_id)
        module->build_id = build_id;
}

void file_modules_init(struct file_modules *modules, struct profile *profile, const struct perf_file *file)
{
    *modules = (struct file_modules){profile, file, .written_unix_ns = UINT64_MAX};
    struct perf_record record;
    for (struct cursor table = file->features[FEATURE_BUILD_IDS]; perf_next_build_id(file, &table, &record);)
        file_modules_add_build_id(modules, &record);
    struct utsname system;
    const char *host = perf_file_string(file, FEATURE_HOST);
    if (uname(&system) == 0) {
        modules->other_machine = *host && strcmp(host, system.nodename) != 0;
        modules->same_machine =
            strcmp(host, system.nodename) == 0 && strcmp(perf_file_string(file, FEATURE_RELEASE), system.release) == 0;
    }
    struct stat status;
    if (file->path && stat(file->path, &status) == 0 && S_ISREG(status.st_mode))
        modules->written_unix_ns = clock_ns_of(status.st_mtim);
}

void file_modules_deinit(struct file_modules *modules)
{
    string_table_deinit(&modules->paths);
    id_map_deinit(&modules->build_ids);
    id_map_deinit(&modules->latest);
    id_map_deinit(&modules->by_inode);
    vector_deinit(&modules->identities);
}

uint64_t file_modules_start_unix_ns(const struct file_modules *modules)
{
    struct cursor clock = modules->file->features[FEATURE_CLOCK];
    cursor_u64(&clock);
    uint64_t unix_ns = cursor_u64(&clock), clock_ns = cursor_u64(&clock);
    return clock.failed || !modules->start_ns ? 0 : unix_ns + modules->start_ns - clock_ns;
}

/* No later than this. Events are timed from the boot, and if that was an earlier one the bound is only looser. */
static uint64_t latest_unix_time(const struct file_modules *modules, uint64_t time)
{
    uint64_t start_unix_ns = file_modules_start_unix_ns(modules), since_boot_ns = modules->start_ns + time;
    if (start_unix_ns)
        return start_unix_ns + time;
    if (!modules->start_ns)
        return modules->written_unix_ns;
    uint64_t drift_ns = (uint64_t)NS_PER_SECOND / 2 + since_boot_ns / 1000;
    uint64_t boot_unix_ns = clock_now_ns(CLOCK_REALTIME) - clock_now_ns(CLOCK_MONOTONIC);
    return MIN(modules->written_unix_ns, boot_unix_ns + since_boot_ns + drift_ns);
}

static bool is_the_mapped_file(const struct file_modules *modules, const char *path, const struct mapping_event *event)
{
    AUTO_CLOSE int fd = modules->other_machine ? -1 : file_open_regular(path);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || clock_ns_of(status.st_ctim) > latest_unix_time(modules, event->time))
        return false;
    long generation = 0;
    bool has_generations = event->inode_generation && ioctl(fd, FS_IOC_GETVERSION, &generation) == 0;
    if (has_generations && (uint32_t)generation != (uint32_t)event->inode_generation)
        return false;
    /* Overlay file systems and btrfs give stat another device than they give perf. */
    if (modules->same_machine)
        return !event->inode || event->inode == status.st_ino;
    return event->inode == status.st_ino && event->device == status.st_dev &&
           (has_generations || modules->has_local_files);
}

static uint32_t add_module(struct file_modules *modules, const char *path, struct bytes build_id, bool must_be_new)
{
    struct profile *profile = modules->profile;
    size_t known = profile->modules.count;
    uint32_t module = profile_module(profile, path, build_id);
    if (module >= known || !must_be_new)
        return module;
    struct module row = profile->modules.items[module];
    vector_push(&profile->modules, (struct module){row.name, row.path, row.build_id, .kind = row.kind});
    return (uint32_t)known;
}

/* perf reads build ids when it ends, so a path's id is that of the last file there. */
static void disown(struct file_modules *modules, uint32_t id)
{
    struct profile *profile = modules->profile;
    struct module *module = &profile->modules.items[id];
    if (!module->build_id)
        return;
    uint32_t detail =
        profile_intern(profile, "another file took its place during the recording; use `perf record --buildid-mmap`");
    *module = (struct module){
        module->name,    module->path, .detail = detail, .kind = module->kind, .status = MODULE_UNVERIFIED,
        .searched = true};
}

static uint32_t module_of_file(struct file_modules *modules, uint32_t path_id, const struct mapping_event *event)
{
    struct profile *profile = modules->profile;
    uint64_t key = hash_pair(path_id, event->inode);
    uint32_t known = id_map_find(&modules->by_inode, key);
    if (known != NO_ID) {
        struct mapped_identity *identity = &modules->identities.items[known];
        if (!identity->generation) /* Mappings that perf read from /proc have none. */
            identity->generation = event->inode_generation;
        if (!event->inode_generation || event->inode_generation == identity->generation)
            return identity->module;
    }
    uint32_t earlier = id_map_find(&modules->latest, path_id);
    if (earlier != NO_ID && event->inode && modules->identities.items[earlier].inode)
        disown(modules, modules->identities.items[earlier].module);

    const char *path = string_table_text(&modules->paths, path_id);
    uint32_t build_id = id_map_find(&modules->build_ids, path_id);
    uint32_t module =
        add_module(modules, path, profile_bytes(profile, build_id == NO_ID ? 0 : build_id), earlier != NO_ID);
    if (build_id == NO_ID && *path == '/' && is_the_mapped_file(modules, path, event))
        profile->modules.items[module].trust_path = modules->has_local_files = true;
    else if (build_id == NO_ID && (strcmp(path, VDSO_PATH) == 0 || strcmp(path, VDSO_32_PATH) == 0))
        profile->modules.items[module].trust_path = modules->same_machine;
    id_map_set(&modules->by_inode, key, (uint32_t)modules->identities.count);
    id_map_set(&modules->latest, path_id, (uint32_t)modules->identities.count);
    vector_push(&modules->identities, (struct mapped_identity){event->inode, event->inode_generation, module});
    return module;
}

static uint32_t module_of_kernel(struct file_modules *modules, uint32_t path_id)
{
    struct profile *profile = modules->profile;
    const char *path = string_table_text(&modules->paths, path_id);
    uint32_t listed = id_map_find(&modules->build_ids, path_id);
    struct bytes build_id = profile_bytes(profile, listed == NO_ID ? 0 : listed);
    uint8_t storage[BUILD_ID_MAX_SIZE];
    if (listed == NO_ID && modules->same_machine && strcmp(path, KERNEL_MODULE_PATH) == 0)
        build_id = kernel_running_build_id(storage);
    return profile_module(profile, path, build_id);
}

uint32_t file_modules_choose(void *context, int32_t pid, const struct mapping_event *event)
{
    struct file_modules *modules = context;
    if (event->build_id.size)
        return NO_ID;
    if (pid == -1)
        return module_of_kernel(modules, path_key(modules, event->path));
    /* A 32-bit process gets another image under the same name. */
    bool is_compat_vdso = strcmp(event->path, VDSO_PATH) == 0 && event->runtime_addr <= UINT32_MAX &&
                          perf_file_isa(modules->file) == ISA_X86_64;
    return module_of_file(modules, path_key(modules, is_compat_vdso ? VDSO_32_PATH : event->path), event);
}
