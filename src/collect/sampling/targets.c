#include "collect/sampling/targets.h"

#include "base/clock.h"
#include "base/file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    DEFAULT_REACH = 64 << 10,
    /* Maps are read no more often than once in so many times what reading them costs: when the size of the address
     * space has changed; when only page faults show that a library may have replaced another of its size; and
     * when nothing does. */
    MAPS_PAUSE_AFTER_CHANGE = 32,
    MAPS_PAUSE_AFTER_FAULT = 64,
    MAPS_PAUSE = 1024,
};

void targets_init(struct targets *targets, const struct sampling_options *options, struct mailbox *mailbox,
                  struct perf_sampler *perf, struct binary_finder *finder)
{
    *targets = (struct targets){mailbox, perf, finder, NS_PER_SECOND / options->frequency, .wall = options->wall};
    struct timespec tick = {};
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    targets->tick_ns = (uint64_t)tick.tv_nsec;
    procfs_status(getpid(), &targets->own_status);
    struct rlimit limit;
    size_t in_use = perf ? perf->counters.count : 0;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur > in_use)
        targets->spare_descriptors = (limit.rlim_cur - in_use) / 2;
}

void targets_deinit(struct targets *targets)
{
    while (targets->list.count)
        targets_remove(targets, *vector_last(&targets->list));
    vector_deinit(&targets->list);
    vector_deinit(&targets->text);
    id_map_deinit(&targets->hazards);
    id_map_deinit(&targets->unsampled_ns);
}

size_t targets_position(const struct targets *targets, pid_t tid)
{
    size_t low = 0, high = targets->list.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (targets->list.items[middle]->tid < tid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct target *targets_find(const struct targets *targets, pid_t tid)
{
    size_t position = targets_position(targets, tid);
    bool is_there = position < targets->list.count && targets->list.items[position]->tid == tid;
    return is_there ? targets->list.items[position] : nullptr;
}

static struct target_process *process_of(const struct targets *targets, pid_t pid)
{
    const struct target *leader = targets_find(targets, pid);
    if (leader)
        return leader->process;
    vector_for_each (target, &targets->list)
        if ((*target)->process->pid == pid)
            return (*target)->process;
    struct target_process *process = memory_zeroed(1, sizeof *process);
    process->pid = pid;
    return process;
}

struct target *targets_add(struct targets *targets, pid_t pid, pid_t tid)
{
    struct target *target = memory_zeroed(1, sizeof *target);
    *target = (struct target){tid, process_of(targets, pid), .period_ns = targets->interval_ns, .reach = DEFAULT_REACH};
    target->schedstat_fd = target->syscall_fd = target->stat_fd = target->event_fd = target->event_signal =
        target->timer_id = -1;
    target->process->thread_count++;
    size_t position = targets_position(targets, tid);
    vector_push(&targets->list, target);
    struct target **slot = targets->list.items + position;
    memmove(slot + 1, slot, (targets->list.count - 1 - position) * sizeof *slot);
    *slot = target;
    return target;
}

void target_set_traced(struct targets *targets, struct target *target)
{
    target->is_traced = true;
    targets->traced_count++;
}

void target_set_trigger(struct target *target, enum trigger trigger)
{
    target->process->stopping_count -= target->trigger != TRIGGER_NONE;
    target->process->stopping_count += trigger != TRIGGER_NONE;
    target->trigger = trigger;
}

/* Timers that stay behind do no harm, so threads get only a moment to delete theirs. */
bool target_should_be_let_go(const struct targets *targets, const struct target *target)
{
    bool is_lively = !target->progress_ns || target->progress_ns + LEAVING_TIME_NS > targets->ended_ns;
    return targets->is_ending && target->is_traced && !target->has_ended &&
           (target->trigger != TRIGGER_NONE || is_lively) &&
           clock_now_ns(CLOCK_MONOTONIC) < targets->ended_ns + LEAVING_TIME_NS;
}

bool target_awaits_first_thread(const struct targets *targets, const struct target *target)
{
    const struct target *first = targets->is_ending ? targets_find(targets, target->process->pid) : nullptr;
    return first && first != target && target_should_be_let_go(targets, first);
}

void targets_remove(struct targets *targets, struct target *target)
{
    target_set_trigger(target, TRIGGER_NONE);
    size_t position = targets_position(targets, target->tid);
    struct target **slot = targets->list.items + position;
    memmove(slot, slot + 1, (--targets->list.count - position) * sizeof *slot);
    targets->traced_count -= target->is_traced;
    targets->spare_descriptors += (target->schedstat_fd >= 0) + (target->syscall_fd >= 0) + (target->stat_fd >= 0);
    file_close_variable(&target->stat_fd);
    file_close_variable(&target->schedstat_fd);
    file_close_variable(&target->syscall_fd);
    file_close_variable(&target->event_fd);
    if (--target->process->thread_count == 0) {
        vector_deinit(&target->process->dead_timers);
        free(target->process);
    }
    free(target);
}

enum { LINE_SIZE = 512 };

/* These files are read so often that they stay open, while there are descriptors to spare. */
static bool read_line(struct targets *targets, pid_t tid, const char *name, int *kept_fd, char line[LINE_SIZE])
{
    AUTO_CLOSE int fd = *kept_fd < 0 ? open(procfs_path(tid, name).text, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t size = pread(*kept_fd < 0 ? fd : *kept_fd, line, LINE_SIZE - 1, 0);
    if (fd >= 0 && targets->spare_descriptors) {
        targets->spare_descriptors--;
        *kept_fd = fd;
        fd = -1;
    }
    line[MAX(size, 0)] = 0;
    return size > 0;
}

bool target_read_progress(struct targets *targets, struct target *target, struct progress *out)
{
    char line[LINE_SIZE], *rest;
    bool exists = read_line(targets, target->tid, "schedstat", &target->schedstat_fd, line);
    out->cpu_ns = strtoull(line, &rest, 10);
    strtoull(rest, &rest, 10);
    out->turns = strtoull(rest, nullptr, 10);
    return exists;
}

uint64_t target_stack_start(struct target *target)
{
    struct thread_stat stat;
    if (!target->process->stack_start && procfs_stat(target->tid, &stat))
        target->process->stack_start = stat.stack_start;
    return target->process->stack_start;
}

bool target_read_call(struct targets *targets, struct target *target, struct system_call *out)
{
    char line[LINE_SIZE];
    return read_line(targets, target->tid, "syscall", &target->syscall_fd, line) &&
           call_parse(line, target_stack_start(target) <= UINT32_MAX, out);
}

bool target_accepts_calls(const struct targets *targets, const struct thread_status *status)
{
    return CAN_CHANGE_THREADS && status->seccomp_filters <= targets->own_status.seccomp_filters &&
           !status->has_shadow_stack;
}

void target_begin_message(struct targets *targets, const struct target *target, enum message_kind kind, uint64_t value)
{
    uint64_t now_ns = targets->perf ? perf_sampler_drain(targets->perf) : clock_now_ns(CLOCK_MONOTONIC);
    mailbox_begin(targets->mailbox,
                  (struct message){kind, target->process->pid, target->tid, .time_ns = now_ns, .value = value});
}

void target_post(struct targets *targets, const struct target *target, enum message_kind kind, uint64_t value)
{
    target_begin_message(targets, target, kind, value);
    mailbox_end(targets->mailbox);
}

void target_post_name(struct targets *targets, struct target *target, enum message_kind kind, const char *name)
{
    uint64_t hash = hash_bytes(bytes_of_string(name));
    if (targets->perf || (kind == MESSAGE_NAME && hash == target->name_hash))
        return;
    target->name_hash = hash;
    target_begin_message(targets, target, kind, 0);
    buffer_append_string(&targets->mailbox->filling, name);
    mailbox_end(targets->mailbox);
}

/* A cheap test for the usual case. New code cannot run without a page fault. */
static bool are_maps_quiet(struct targets *targets, struct target *target, uint64_t now_ns)
{
    const struct known_maps *known = &target->process->maps;
    char line[LINE_SIZE];
    struct thread_stat stat;
    if (!read_line(targets, target->tid, "stat", &target->stat_fd, line) || !procfs_parse_stat(line, &stat))
        return true;
    target->process->maps.may_be_stale |= stat.faults != target->faults || stat.mapped_kb != known->mapped_kb;
    target->faults = stat.faults;
    return !known->may_be_stale && now_ns < known->read_ns + known->cost_ns * MAPS_PAUSE;
}

void target_update_maps(struct targets *targets, struct target *target)
{
    struct thread_status status;
    uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    if (targets->perf || are_maps_quiet(targets, target, now_ns) || !procfs_status(target->tid, &status))
        return;
    target_post_name(targets, target, MESSAGE_NAME, status.name);
    struct known_maps *known = &target->process->maps;
    uint64_t pause_ns =
        known->cost_ns * (status.mapped_kb == known->mapped_kb ? MAPS_PAUSE_AFTER_FAULT : MAPS_PAUSE_AFTER_CHANGE);
    if (status.code_kb == known->code_kb && now_ns < known->read_ns + pause_ns)
        return;
    uint64_t start_cpu_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
    if (!procfs_read(target->tid, "maps", &targets->text))
        return;
    uint64_t hash = hash_bytes(buffer_bytes(&targets->text));
    if (hash != known->hash) {
        target_begin_message(targets, target, MESSAGE_MAPS, 0);
        buffer_append(&targets->mailbox->filling, targets->text.items, targets->text.count);
        mailbox_end(targets->mailbox);
    }
    *known = (struct known_maps){hash, status.mapped_kb, status.code_kb, now_ns,
                                 clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns};
}
