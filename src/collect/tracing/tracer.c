#include "collect/tracing/session.h"

#include "base/clock.h"
#include "base/file.h"
#include "collect/launch.h"
#include "collect/shared/runtime_file.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/auxv.h>
#include <unistd.h>

#define SONDE_DISABLE
#include "sonde.h"

#define RUNTIME_NAME "sonde-trace.so"
constexpr int64_t WATCH_INTERVAL_NS = 10 * NS_PER_MS;
constexpr int WATCH_SHARE = 50; /* Watching takes at most one part in so many of the time. */
/* The launcher wakes itself for spans. Woken by the program, it would often be put on the same CPU. */
constexpr int64_t SPAN_INTERVAL_NS = NS_PER_MS;
constexpr int64_t FLUSH_INTERVAL_NS = 100 * NS_PER_MS;
/* How long a process that outlives the command gets to show that it is traced. */
constexpr int64_t GRACE_NS = 100 * NS_PER_MS;
constexpr int64_t GRACE_AFTER_FORK_NS = 5 * NS_PER_SECOND;

/* The environment. */

struct environment {
    VECTOR(char *) entries;
    struct arena arena;
    int directory_fd;
};

static void environment_deinit(struct environment *environment)
{
    vector_deinit(&environment->entries);
    arena_deinit(&environment->arena);
    file_close_variable(&environment->directory_fd);
}

static void environment_set(struct environment *environment, const char *name, const char *value)
{
    size_t length = strlen(name), kept = 0;
    vector_for_each (entry, &environment->entries)
        if (strncmp(*entry, name, length) != 0 || (*entry)[length] != '=')
            environment->entries.items[kept++] = *entry;
    environment->entries.count = kept;
    vector_push(&environment->entries, arena_printf(&environment->arena, "%s=%s", name, value));
}

/* Adds to a list that is separated by colons. */
static void environment_append(struct environment *environment, const char *name, const char *item)
{
    const char *list = getenv(name);
    environment_set(environment, name, list && *list ? arena_printf(&environment->arena, "%s:%s", list, item) : item);
}

/* A loader complains of a library for another CPU. With the token, each finds one of its own kind, which for a 32-bit
 * program is empty. */
static struct error *find_preload(struct environment *environment, const char *self, const char **preload)
{
    AUTO_FREE char *runtime = nullptr;
    TRY(runtime_file_find(RUNTIME_NAME, &runtime));
    AUTO_FREE char *directory = path_directory(runtime);
    if ((environment->directory_fd = open(directory, O_PATH | O_CLOEXEC)) < 0)
        return error_errno("cannot open %s", directory);
    const char *folder = directory;
    if (strpbrk(directory, " :$")) /* Which LD_PRELOAD cannot hold. */
        folder = arena_printf(&environment->arena, "%s/fd/%d", self, environment->directory_fd);
    const char *platform = (const char *)getauxval(AT_PLATFORM); /* Some sandboxes give none. */
    bool has_platforms = platform && strcmp(platform, "x86_64") == 0 &&
                         faccessat(environment->directory_fd, "i686/" RUNTIME_NAME, F_OK, 0) == 0;
    *preload = arena_printf(&environment->arena, "%s/%s" RUNTIME_NAME, folder, has_platforms ? "${PLATFORM}/" : "");
    return nullptr;
}

/* Processes open the memory through the launcher's own descriptor, so they inherit none. */
static struct error *environment_init(struct environment *environment, const struct session *session)
{
    AUTO_FREE char *self = realpath("/proc/self", nullptr);
    if (!self)
        return error_errno("cannot read /proc/self");
    const char *preload = nullptr;
    TRY(find_preload(environment, self, &preload));
    for (char **entry = environ; *entry; entry++)
        vector_push(&environment->entries, *entry);
    environment_append(environment, "LD_PRELOAD", preload);
    /* AddressSanitizer would refuse to start behind any preloaded library. */
    environment_append(environment, "ASAN_OPTIONS", "verify_asan_link_order=0");
    environment_set(environment, SONDE_CHANNEL_VARIABLE_, "trace");
    environment_set(environment, TRACE_MEMORY_VARIABLE,
                    arena_printf(&environment->arena, "%s/fd/%d", self, session->memory.fd));
    vector_push(&environment->entries, nullptr);
    return nullptr;
}

/* Following the program. */

struct schedule {
    uint64_t next_watch_ns, next_flush_ns;
    uint32_t doorbell;
};

static bool found_hooks(const struct session *session)
{
    return session->modules.count || session->locations.count;
}

/* Until then the earlier profile stays where it is. */
static void begin_file_once_needed(struct session *session)
{
    if (!session->has_file && (found_hooks(session) || session->profile->marks.count)) {
        session->has_file = true;
        session->file_error = recording_begin(session->recording);
    }
}

/* An error in writing is final, and comes again when the file is finished. Until then the program runs on. */
static void serve(struct session *session, struct schedule *schedule)
{
    schedule->doorbell = __atomic_load_n(&session->memory.state->doorbell, __ATOMIC_ACQUIRE);
    messages_read(session);
    begin_file_once_needed(session);
    uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    if (now_ns >= schedule->next_watch_ns) {
        uint64_t cpu_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
        lives_watch_process(session, 0);
        cpu_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
        schedule->next_watch_ns = now_ns + MAX(WATCH_INTERVAL_NS, cpu_ns * WATCH_SHARE);
    }
    if (session->has_unflushed_spans && now_ns >= schedule->next_flush_ns) {
        messages_write_spans(session);
        error_destroy(recording_flush(session->recording));
        session->has_unflushed_spans = false;
        schedule->next_flush_ns = now_ns + FLUSH_INTERVAL_NS;
    }
}

/* A daemon's calls matter as much as those of the command that started it. */
static void wait_for_descendants(struct session *session, struct schedule *schedule)
{
    sigset_t stops = launch_block_stop_signals();
    uint64_t start_ns = clock_now_ns(CLOCK_MONOTONIC), last_traced_ns = start_ns;
    bool has_told = false;
    while (shared_memory_is_in_use(&session->memory) && sigtimedwait(&stops, nullptr, &(struct timespec){}) < 0) {
        bool awaits_child = __atomic_load_n(&session->memory.state->unborn_children, __ATOMIC_ACQUIRE);
        serve(session, schedule);
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
        last_traced_ns = session->live_threads.count ? now_ns : last_traced_ns;
        if (now_ns - last_traced_ns > (awaits_child ? GRACE_AFTER_FORK_NS : GRACE_NS))
            break;
        if (!has_told && now_ns - start_ns > NS_PER_SECOND) {
            session->recording->notify("the command has ended, but processes that it started are still being traced; "
                                       "press Ctrl-C to stop");
            has_told = true;
        }
        shared_memory_wait(&session->memory, schedule->doorbell, MIN(now_ns - start_ns, WATCH_INTERVAL_NS));
    }
}

static void follow(struct session *session, struct launch *launch)
{
    struct schedule schedule = {.next_flush_ns = clock_now_ns(CLOCK_MONOTONIC) + FLUSH_INTERVAL_NS};
    session->command_pid = launch->pid;
    for (serve(session, &schedule); !launch_wait(launch, 0); serve(session, &schedule))
        shared_memory_wait(&session->memory, schedule.doorbell,
                           session->memory.settings.timeline ? SPAN_INTERVAL_NS : WATCH_INTERVAL_NS);
    messages_read(session);
    lives_watch_process(session, 0);
    wait_for_descendants(session, &schedule);
    shared_memory_stop_listening(&session->memory);
    messages_read(session);
    lives_watch_process(session, 0);
    session->recording->end_ns = clock_now_ns(CLOCK_MONOTONIC);
    session->recording->exit_status = launch->exit_status;
}

struct error *trace_program(struct recording *recording, const struct trace_options *options,
                            enum trace_outcome *outcome)
{
    CLEANUP(session_deinit) struct session session;
    TRY(session_init(&session, recording, options));
    CLEANUP(environment_deinit) struct environment environment = {.directory_fd = -1};
    TRY(environment_init(&environment, &session));

    CLEANUP(launch_deinit) struct launch launch = {};
    TRY(launch_init(&launch, &(struct launch_request){options->argv, environment.entries.items}));
    launch_release(&launch);
    TRY(launch_confirm_exec(&launch));
    follow(&session, &launch);
    results_collect(&session);
    begin_file_once_needed(&session);
    *outcome = found_hooks(&session) ? TRACED_CALLS : session.has_file ? TRACED_MARKS_ONLY : TRACED_NOTHING;
    return session.file_error;
}
