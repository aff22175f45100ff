#include "formats/perf/jit_files.h"

#include "base/clock.h"
#include "base/file.h"
#include "binary/finder.h"
#include "formats/perf/jit_doubts.h"
#include "formats/perf/jit_formats.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_SIZE = 1 << 20, STDIO_BLOCK_SIZE = 4096 };
constexpr int64_t FILE_TIME_SLACK_NS = 50 * NS_PER_MS; /* Files are stamped by a coarse clock. */

struct growing_file {
    int fd; /* Negative until it is found. */
    uint64_t offset;
    struct buffer unparsed;
    uint64_t tail_hash; /* Of the last bytes that were read. */
};

struct followed_process {
    uint32_t process;
    int32_t inner_pid; /* As the process knows itself. */
    uid_t owner;
    bool owner_is_known; /* It was still there when Sonde looked. */
    struct rights rights;
    int temporary_directory; /* Its own /tmp, held open so that it outlives the process; or negative. */
    struct growing_file map, dump;
    char *dump_path;
    struct jit_dump_parser parser;
    uint64_t read_time; /* When its files were last read. */
    bool is_closed;
};

struct jit_files {
    struct process_table *processes;
    struct jit_search search;
    VECTOR(struct followed_process) followed;
    struct id_map by_process;
    bool found_any;
    struct jit_doubts doubts;
    struct rights rights; /* For the source files that jitdumps name. */
};

static uint64_t current_time(const struct jit_files *files)
{
    return files->search.live ? clock_now_ns(CLOCK_MONOTONIC) - files->search.start_ns : UINT64_MAX;
}

static void close_file(struct growing_file *file)
{
    file_close_variable(&file->fd);
    vector_deinit(&file->unparsed);
    *file = (struct growing_file){.fd = -1};
}

/* The last number of a line of /proc/PID/status. */
static void read_status_field(const char *status, const char *label, long *value)
{
    const char *line = strstr(status, label);
    const char *end = line ? strchr(line + 1, '\n') : nullptr;
    const char *tab = end ? memrchr(line, '\t', (size_t)(end - line)) : nullptr;
    if (tab)
        *value = strtol(tab, nullptr, 10);
}

static void look_inside(struct followed_process *followed, int32_t pid)
{
    AUTO_FREE char *status_path = memory_printf("/proc/%d/status", pid);
    AUTO_FREE char *directory = memory_printf("/proc/%d/root/tmp", pid);
    AUTO_VECTOR struct buffer status = {};
    error_destroy(file_read(status_path, &status));
    long inner_pid = pid, owner = followed->owner;
    read_status_field(buffer_string(&status), "\nNStgid:", &inner_pid);
    read_status_field(buffer_string(&status), "\nUid:", &owner);
    followed->inner_pid = (int32_t)inner_pid;
    followed->owner = (uid_t)owner;
    followed->owner_is_known = strstr(buffer_string(&status), "\nUid:") != nullptr;
    followed->rights = rights_of_process(pid, "");
    followed->temporary_directory = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* Anyone can write in /tmp, and a link there must not make Sonde read, as root, what its owner could not. */
static int keep_if_owned(const struct jit_files *files, const struct followed_process *followed, int fd)
{
    struct stat status;
    if (fd < 0 || !files->search.live)
        return fd;
    bool may_be_private = followed->owner_is_known || geteuid() != 0;
    if (fstat(fd, &status) == 0 && status.st_uid == followed->owner && (may_be_private || status.st_mode & S_IROTH))
        return fd;
    close(fd);
    return -1;
}

/* A map that is older than its process was left by an earlier one with that pid. */
static bool is_map_of(const struct jit_files *files, const struct followed_process *followed, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return false;
    const struct process_state *state = &files->processes->states.items[followed->process];
    uint64_t written_ns = clock_ns_of(status.st_mtim);
    uint64_t start_unix_ns = files->processes->profile->run.start_unix_ns;
    return !state->started_in_run || !start_unix_ns ||
           written_ns + FILE_TIME_SLACK_NS >= start_unix_ns + state->start_time;
}

static int open_joined(const char *directory, const char *separator, const char *path)
{
    AUTO_FREE char *joined = directory ? memory_printf("%s%s%s", directory, separator, path) : nullptr;
    return joined ? file_open_regular(joined) : -1;
}

/* In the places to which the user may have copied it. */
static int open_copy(const struct jit_files *files, const char *path)
{
    const struct binary_finder *finder = files->processes->profile->finder;
    if (files->search.live || !finder)
        return -1;
    const struct binary_search *search = binary_finder_search(finder);
    int fd = open_joined(search->sysroot, "", path);
    vector_for_each (directory, &search->directories)
        if (fd < 0)
            fd = open_joined(*directory, "/", path_base_name(path));
    return fd;
}

static int open_map(const struct jit_files *files, const struct followed_process *followed)
{
    AUTO_FREE char *path = memory_printf("/tmp/perf-%d.map", followed->inner_pid);
    int fd = open_copy(files, path);
    if (fd >= 0)
        return fd;
    if (followed->temporary_directory >= 0) {
        AUTO_FREE char *directory = memory_printf("/proc/self/fd/%d", followed->temporary_directory);
        fd = open_joined(directory, "/", path_base_name(path));
    } else if (files->search.live || files->search.same_machine) {
        fd = file_open_regular(path);
    }
    if (fd < 0)
        fd = open_joined(files->search.directory, "/", path_base_name(path));
    if (fd >= 0 && !is_map_of(files, followed, fd)) {
        close(fd);
        return -1;
    }
    return keep_if_owned(files, followed, fd);
}

static int open_dump(const struct jit_files *files, int32_t pid, const char *path)
{
    int fd = open_copy(files, path);
    if (files->search.live) {
        AUTO_FREE char *root = memory_printf("/proc/%d/root", pid);
        fd = open_joined(root, "", path);
    }
    if (fd < 0 && (files->search.live || files->search.same_machine))
        fd = file_open_regular(path);
    return fd >= 0 ? fd : open_joined(files->search.directory, "/", path_base_name(path));
}

/* False at the end of the file. */
static bool read_more(struct growing_file *file)
{
    struct stat status;
    if (file->fd < 0 || fstat(file->fd, &status) != 0 || (uint64_t)status.st_size == file->offset)
        return false;
    size_t wanted = MIN((uint64_t)status.st_size - file->offset, READ_SIZE);
    vector_reserve(&file->unparsed, wanted);
    ssize_t size = pread(file->fd, file->unparsed.items + file->unparsed.count, wanted, (off_t)file->offset);
    if (size <= 0)
        return false;
    file->offset += (uint64_t)size;
    file->unparsed.count += (size_t)size;
    return true;
}

static void drop_parsed(struct growing_file *file, size_t size)
{
    file->unparsed.count -= size;
    if (size)
        memmove(file->unparsed.items, file->unparsed.items + size, file->unparsed.count);
}

static uint64_t hash_tail(const struct growing_file *file)
{
    uint8_t tail[64];
    size_t wanted = MIN(file->offset, sizeof tail);
    ssize_t size = pread(file->fd, tail, wanted, (off_t)(file->offset - wanted));
    return hash_bytes((struct bytes){tail, size > 0 ? (size_t)size : 0});
}

static void read_map(struct jit_files *files, struct followed_process *followed, struct jit_code *jit, bool is_final)
{
    struct growing_file *map = &followed->map;
    if (map->fd < 0 && (map->fd = open_map(files, followed)) < 0)
        return;
    if (hash_tail(map) != map->tail_hash) /* Java writes its whole map afresh each time. */
        map->offset = map->unparsed.count = 0;
    /* A new line was written at some time since the last reading. */
    while (read_more(map))
        drop_parsed(map, jit_map_parse(jit, buffer_bytes(&map->unparsed), followed->read_time, false));
    if (is_final)
        drop_parsed(map, jit_map_parse(jit, buffer_bytes(&map->unparsed), followed->read_time, true));
    map->tail_hash = hash_tail(map);
    files->found_any = true;
}

static void start_dump(struct jit_files *files, struct followed_process *followed, const struct jit_code *jit)
{
    close_file(&followed->dump);
    jit_dump_parser_deinit(&followed->parser);
    free(followed->dump_path);
    followed->dump_path = memory_require(strdup(jit->dump_path));
    /* With another clock, the header's time is matched with the moment when the runtime mapped the file. If that
     * was before the recording, all that is left is that perf's own clock also counts from the boot. */
    followed->parser = files->search.clock_is_monotonic || !jit->dump_mapped_time
                           ? (struct jit_dump_parser){.clock_origin = files->search.start_ns, .knows_clock = true}
                           : (struct jit_dump_parser){.profile_origin = jit->dump_mapped_time};
    struct profile *profile = files->processes->profile;
    int32_t pid = profile->processes.items[followed->process].pid;
    followed->dump.fd = keep_if_owned(files, followed, open_dump(files, pid, jit->dump_path));
    if (followed->dump.fd < 0)
        profile_add_note(profile, false, "The jitdump %s was not found; pass its directory with --symbols.",
                         jit->dump_path);
}

static void read_dump(struct jit_files *files, struct followed_process *followed, struct jit_code *jit, bool is_final)
{
    struct growing_file *dump = &followed->dump;
    while (!followed->parser.is_damaged && read_more(dump))
        drop_parsed(dump, jit_dump_parse(&followed->parser, jit, buffer_bytes(&dump->unparsed)));
    if (dump->fd < 0)
        return;
    files->found_any = true;
    files->rights = rights_shared(files->rights, followed->rights);
    bool is_held_back = dump->unparsed.count || dump->offset % STDIO_BLOCK_SIZE == 0;
    jit->settled_time = is_held_back && !is_final ? followed->parser.latest_time : UINT64_MAX;
    if (followed->parser.is_damaged)
        profile_add_note(files->processes->profile, false, "The jitdump %s is damaged; only its start was used.",
                         followed->dump_path);
}

static void close_process(struct followed_process *followed)
{
    close_file(&followed->map);
    close_file(&followed->dump);
    file_close_variable(&followed->temporary_directory);
    followed->temporary_directory = -1;
    jit_dump_parser_deinit(&followed->parser);
    followed->is_closed = true;
}

static void read_files(struct jit_files *files, struct followed_process *followed, bool is_final)
{
    struct jit_code *jit = files->processes->states.items[followed->process].jit;
    uint64_t now = current_time(files);
    if (!followed->is_closed)
        read_map(files, followed, jit, is_final);
    read_dump(files, followed, jit, is_final);
    followed->read_time = now;
    if (is_final) {
        if (followed->map.fd >= 0 && followed->dump.fd < 0)
            jit_doubts_add_map(&files->doubts, followed->process, jit, files->search.live);
        close_process(followed);
        jit_code_settle(jit, files->processes->profile);
    }
}

static struct followed_process *follow(struct jit_files *files, uint32_t process)
{
    uint32_t id = id_map_intern(&files->by_process, process, (uint32_t)files->followed.count);
    if (id < files->followed.count)
        return &files->followed.items[id];
    int32_t pid = files->processes->profile->processes.items[process].pid;
    struct followed_process followed = {process,      pid,          geteuid(), .temporary_directory = -1,
                                        .map.fd = -1, .dump.fd = -1};
    if (files->search.live)
        look_inside(&followed, pid);
    vector_push(&files->followed, followed);
    return vector_last(&files->followed);
}

static void update(void *context, uint32_t process, uint64_t time)
{
    struct jit_files *files = context;
    const struct process_state *state = &files->processes->states.items[process];
    bool has_ended = state->threads.count && !state->live_threads;
    if (has_ended && id_map_find(&files->by_process, process) == NO_ID)
        return;
    struct followed_process *followed = follow(files, process);
    const struct jit_code *jit = state->jit;
    bool has_new_dump = jit->dump_path && (!followed->dump_path || strcmp(followed->dump_path, jit->dump_path) != 0);
    if (has_new_dump)
        start_dump(files, followed, jit);
    if (has_new_dump || (!followed->is_closed && (has_ended || time >= followed->read_time)))
        read_files(files, followed, has_ended || !files->search.live);
}

struct jit_files *jit_files_create(struct process_table *processes, struct jit_search search)
{
    struct jit_files *files = memory_zeroed(1, sizeof *files);
    *files = (struct jit_files){processes, search};
    processes->update_jit = update;
    processes->update_jit_context = files;
    processes->is_live = search.live;
    return files;
}

void jit_files_finish(struct jit_files *files)
{
    struct process_table *processes = files->processes;
    vector_for_each (followed, &files->followed)
        if (!followed->is_closed && processes->states.items[followed->process].jit)
            read_files(files, followed, true);
    if (processes->jit_module == NO_ID)
        return;
    jit_doubts_tell(&files->doubts, processes->profile, processes->jit_module);
    const char *detail = files->found_any
                             ? "perf map or jitdump"
                             : "no /tmp/perf-PID.map or jitdump was found; run node with --perf-basic-prof, "
                               "or Java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit "
                               "-XX:-MethodFlushing";
    struct module *module = &processes->profile->modules.items[processes->jit_module];
    module->status = files->found_any ? MODULE_HAS_SYMBOLS : MODULE_NOT_FOUND;
    module->rights = files->rights;
    module->detail = profile_intern(processes->profile, detail);
}

void jit_files_destroy(struct jit_files *files)
{
    if (!files)
        return;
    vector_for_each (followed, &files->followed) {
        close_process(followed);
        free(followed->dump_path);
    }
    files->processes->update_jit = nullptr;
    jit_doubts_deinit(&files->doubts);
    vector_deinit(&files->followed);
    id_map_deinit(&files->by_process);
    free(files);
}
