#include "collect/sampling/marks.h"

#include "base/file.h"
#include "collect/sampling/procfs.h"

#define SONDE_DISABLE
#include "sonde.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { READ_SIZE = 64 << 10 };

void marks_init(struct marks *marks, bool starts_paused)
{
    *marks = (struct marks){.fd = -1, .starts_paused = starts_paused};
}

void marks_deinit(struct marks *marks)
{
    file_close_variable(&marks->fd);
    vector_deinit(&marks->unparsed);
    vector_deinit(&marks->waiting);
    id_map_deinit(&marks->paused);
}

struct error *marks_open_channel(struct marks *marks)
{
    marks->fd = memfd_create("sonde-marks", MFD_CLOEXEC);
    if (marks->fd < 0)
        return error_errno("cannot make the channel for marks");
    AUTO_FREE char *path = memory_printf("/proc/%d/fd/%d", getpid(), marks->fd);
    setenv(SONDE_CHANNEL_VARIABLE_, path, true);
    return nullptr;
}

/* False if only a part of the next message is there. */
static bool parse_request(struct marks *marks, struct profile *profile, struct cursor *cursor)
{
    struct mark_request request = {.time_ns = cursor_u32(cursor) * (uint64_t)NS_PER_SECOND};
    request.time_ns += cursor_u32(cursor);
    request.pid = (pid_t)cursor_u32(cursor);
    request.tid = (pid_t)cursor_u32(cursor);
    request.kind = cursor_u16(cursor);
    struct bytes text = cursor_take(cursor, cursor_u16(cursor));
    if (cursor->failed)
        return false;
    if (request.kind == SONDE_MARK_ || request.kind == SONDE_PAUSE_ || request.kind == SONDE_RESUME_) {
        request.text = profile_intern_bytes(profile, bytes_until_nul(text));
        request.order = marks->request_count++;
        vector_push(&marks->waiting, request);
    }
    return true;
}

static int compare_newest_first(const void *left, const void *right)
{
    const struct mark_request *a = left, *b = right;
    return a->time_ns != b->time_ns ? COMPARE(b->time_ns, a->time_ns) : COMPARE(b->order, a->order);
}

/* Returns how much was new. */
static size_t read_some(struct marks *marks, struct profile *profile)
{
    struct buffer *unparsed = &marks->unparsed;
    vector_reserve(unparsed, READ_SIZE);
    ssize_t size = pread(marks->fd, unparsed->items + unparsed->count, READ_SIZE, (off_t)marks->read_size);
    if (size <= 0)
        return 0;
    marks->read_size += (uint64_t)size;
    unparsed->count += (size_t)size;
    size_t parsed = 0;
    for (struct cursor cursor = {buffer_bytes(unparsed)}; parse_request(marks, profile, &cursor);)
        parsed = cursor.offset;
    unparsed->count -= parsed;
    memmove(unparsed->items, unparsed->items + parsed, unparsed->count);
    return (size_t)size;
}

void marks_read(struct marks *marks, struct profile *profile)
{
    uint64_t known_size = marks->read_size;
    while (marks->fd >= 0 && read_some(marks, profile) == READ_SIZE)
        continue;
    if (marks->read_size == known_size)
        return;
    vector_sort(&marks->waiting, compare_newest_first);
    /* What has been read need not stay in memory. */
    fallocate(marks->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)marks->read_size);
}

const struct mark_request *marks_due(const struct marks *marks, uint64_t until_ns)
{
    bool is_due = marks->waiting.count && vector_last(&marks->waiting)->time_ns <= until_ns;
    return is_due ? vector_last(&marks->waiting) : nullptr;
}

bool mark_changes_pause(const struct mark_request *request)
{
    return request->kind != SONDE_MARK_;
}

/* A program in another pid namespace gives the pid that it has there. NO_ID if no process is known by it. */
static uint32_t find_sender(const struct process_table *processes, pid_t pid)
{
    uint32_t known = id_map_find(&processes->processes, (uint32_t)pid);
    for (size_t process = processes->states.count; known == NO_ID && process-- > 0;) {
        struct thread_status status;
        if (processes->states.items[process].live_threads &&
            procfs_status(processes->profile->processes.items[process].pid, &status) && status.inner_pid == pid)
            known = (uint32_t)process;
    }
    return known;
}

void marks_apply(struct marks *marks, struct process_table *processes, uint64_t time)
{
    struct mark_request request = marks->waiting.items[--marks->waiting.count];
    struct profile *profile = processes->profile;
    uint32_t process = find_sender(processes, request.pid);
    if (request.kind == SONDE_MARK_) {
        uint32_t thread = id_map_find(&processes->threads, id_pair(process, (uint32_t)request.tid));
        vector_push(&profile->marks, (struct mark){time, thread, request.text});
    } else if (process != NO_ID) {
        id_map_set(&marks->paused, (uint64_t)profile->processes.items[process].pid, request.kind == SONDE_PAUSE_);
        marks->was_resumed |= request.kind == SONDE_RESUME_;
    }
}

void marks_inherit(struct marks *marks, pid_t parent_pid, pid_t pid)
{
    if (marks->paused.count)
        id_map_set(&marks->paused, (uint64_t)pid, marks_is_paused(marks, parent_pid));
}

bool marks_is_paused(const struct marks *marks, pid_t pid)
{
    uint32_t paused = id_map_find(&marks->paused, (uint64_t)pid);
    return paused == NO_ID ? marks->starts_paused : paused;
}
