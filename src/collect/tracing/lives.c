/* Follows processes and threads from outside, since one that is killed says nothing of its end. */
#include "collect/tracing/session.h"

#include "base/clock.h"
#include "base/file.h"

#include <errno.h>
#include <sys/stat.h>

void lives_add_process(struct session *session, uint32_t id)
{
    struct traced_process process = {.id = id, .profile_process = NO_ID};
    shared_memory_read(&session->memory, id, &process.facts);
    process.facts.name[TRACE_NAME_SIZE - 1] = 0;
    uint64_t pid = id_pair((uint32_t)process.facts.pid_namespace, (uint32_t)process.facts.pid);
    uint32_t row = (uint32_t)session->processes.count, earlier = id_map_find(&session->newest_process_of_pid, pid);
    if (earlier != NO_ID)
        session->processes.items[earlier].replaced_at = process.facts.start_time;
    id_map_set(&session->newest_process_of_pid, pid, row);
    id_map_set(&session->process_rows, id, row);
    vector_push(&session->processes, process);
}

uint32_t lives_profile_process(struct session *session, uint32_t id)
{
    uint32_t row = id_map_find(&session->process_rows, id);
    if (row == NO_ID)
        return NO_ID;
    struct traced_process *process = &session->processes.items[row];
    if (process->profile_process == NO_ID)
        process->profile_process = profile_add_process(session->profile, process->facts.pid, process->facts.name);
    return process->profile_process;
}

void lives_add_thread(struct session *session, uint32_t id)
{
    struct trace_thread facts;
    shared_memory_read(&session->memory, id, &facts);
    facts.name[TRACE_NAME_SIZE - 1] = 0;
    uint32_t profile_process = lives_profile_process(session, facts.process), row = (uint32_t)session->threads.count;
    if (profile_process == NO_ID) {
        session->is_damaged = true;
        return;
    }
    struct traced_thread thread = {
        .id = id,
        .process = id_map_find(&session->process_rows, facts.process),
        .profile_thread = profile_add_thread(session->profile, profile_process, facts.tid, facts.name),
        .tid = facts.tid,
    };
    vector_push(&session->threads, thread);
    vector_push(&session->live_threads, row);
    id_map_set(&session->thread_rows, id, row);
}

struct traced_thread *lives_thread(struct session *session, uint32_t id)
{
    uint32_t row = id_map_find(&session->thread_rows, id);
    session->is_damaged |= row == NO_ID;
    return row == NO_ID ? nullptr : &session->threads.items[row];
}

static bool read_task_file(const char *directory, const char *name, struct buffer *text)
{
    AUTO_FREE char *path = memory_printf("%s/%s", directory, name);
    text->count = 0;
    struct error *error = file_read(path, text);
    error_destroy(error);
    return !error && text->count;
}

void lives_watch_thread(struct session *session, struct traced_thread *thread)
{
    const struct traced_process *process = &session->processes.items[thread->process];
    if (thread->gone_at)
        return;
    uint64_t now = trace_read_clock(&session->memory.settings);
    AUTO_FREE char *directory = memory_printf("/proc/%d/task/%d", process->facts.pid, thread->tid);
    AUTO_FREE char *program = memory_printf("%s/exe", directory);
    /* In another namespace, these numbers would be someone else's. A process may also forbid this look. */
    struct stat status;
    bool can_look = !process->replaced_at && process->facts.pid_namespace == session->pid_namespace;
    bool exists = can_look && stat(program, &status) == 0;
    if (exists ? status.st_ino != process->facts.program_inode : !can_look || errno != EACCES) {
        /* The command's end wakes the launcher, so it cannot have been long ago. */
        if (can_look && !exists && process->facts.pid == session->command_pid)
            thread->seen_at = now;
        thread->gone_at = now;
        return;
    }
    thread->seen_at = now;

    AUTO_VECTOR struct buffer text = {};
    if (read_task_file(directory, "schedstat", &text)) {
        char *rest;
        thread->usage_ns = clock_now_ns(CLOCK_MONOTONIC);
        thread->cpu_ns = strtoull(buffer_string(&text), &rest, 10);
        thread->waiting_ns = strtoull(rest, nullptr, 10);
    }
    if (read_task_file(directory, "comm", &text))
        session->profile->threads.items[thread->profile_thread].name =
            profile_intern_bytes(session->profile, (struct bytes){text.items, text.count - 1});
}

void lives_watch_process(struct session *session, uint32_t id)
{
    size_t kept = 0;
    vector_for_each (row, &session->live_threads) {
        struct traced_thread *thread = &session->threads.items[*row];
        struct trace_thread facts;
        shared_memory_read(&session->memory, thread->id, &facts);
        if (!facts.end_ns && (!id || session->processes.items[thread->process].id == id))
            lives_watch_thread(session, thread);
        if (!facts.end_ns && !thread->gone_at)
            session->live_threads.items[kept++] = *row;
    }
    session->live_threads.count = kept;
}

uint64_t lives_end_time(struct session *session, const struct traced_thread *thread)
{
    const struct traced_process *process = &session->processes.items[thread->process];
    struct trace_process facts;
    shared_memory_read(&session->memory, process->id, &facts);
    if (facts.end_time)
        return facts.end_time;
    if (process->replaced_at && (int64_t)(thread->gone_at - process->replaced_at) >= 0)
        return process->replaced_at;
    return thread->seen_at ? thread->seen_at : process->facts.start_time;
}

/* A thread is asleep when it is neither running nor waiting for a CPU. */
static void add_time_asleep(struct session *session, const struct traced_thread *thread,
                            const struct trace_thread *facts)
{
    uint64_t until_ns = facts->end_ns ? facts->end_ns : thread->usage_ns;
    uint64_t awake_ns = (facts->end_ns ? facts->end_cpu_ns : thread->cpu_ns) - facts->start_cpu_ns + thread->waiting_ns;
    int64_t asleep_ns = (int64_t)(until_ns - facts->start_ns - awake_ns);
    if (until_ns)
        profile_add_figure(session->profile, OWNER_THREAD, thread->profile_thread, "asleep_time", "ns",
                           MAX(asleep_ns, 0), false);
}

void lives_finish_thread(struct session *session, const struct traced_thread *thread)
{
    struct trace_thread facts;
    shared_memory_read(&session->memory, thread->id, &facts);
    facts.name[TRACE_NAME_SIZE - 1] = 0;
    struct thread *row = &session->profile->threads.items[thread->profile_thread];
    uint64_t origin_ns = session->recording->start_ns, last_ns = session->recording->end_ns - origin_ns;
    uint64_t end_ns =
        facts.end_ns ? facts.end_ns - origin_ns : session_time_ns(session, lives_end_time(session, thread));
    if (thread->last_span_end)
        end_ns = MAX(end_ns, session_time_ns(session, thread->last_span_end));
    row->start_time = MIN(facts.start_ns - origin_ns, last_ns);
    row->end_time = MAX(row->start_time, MIN(end_ns, last_ns));
    if (facts.end_ns)
        row->name = profile_intern(session->profile, facts.name);
    add_time_asleep(session, thread, &facts);
}
