#include "collect/emulation/emulation.h"

#include "base/clock.h"
#include "base/file.h"
#include "collect/emulation/qemu.h"
#include "collect/emulation/session.h"
#include "collect/function_pattern.h"
#include "collect/launch.h"
#include "collect/shared/runtime_file.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/personality.h>

enum { FLUSH_INTERVAL_MS = 200 };
/* Processes that outlive the program are followed until they have all been idle for this long. */
constexpr int64_t IDLE_LIMIT_NS = 2 * NS_PER_SECOND;
constexpr int64_t DESCENDANT_POLL_NS = 10 * NS_PER_MS;

struct selector {
    VECTOR(struct pattern) patterns;
    bool has_matched;
};

struct emulation {
    struct recording *recording;
    struct session session;
    struct selector selector;
    struct guest guest;
    struct launch launch;
    int channel_fd;
    bool timed_out;
    uint64_t flushed_ns;
    struct error *write_error;
};

static bool selects(void *context, const char *name)
{
    struct selector *selector = context;
    vector_for_each (pattern, &selector->patterns)
        if (pattern_matches_function(pattern, name))
            return selector->has_matched = true;
    return false;
}

static struct error *open_channel(struct emulation *run)
{
    AUTO_FREE char *plugin = nullptr;
    TRY(runtime_file_find("sonde-qemu.so", &plugin));
    AUTO_FREE char *self = realpath("/proc/self", nullptr);
    if (!self)
        return error_errno("emulation needs /proc");
    /* Nearly all of it is never touched, and so takes no memory. */
    size_t size = sizeof(struct channel);
    int fd = run->channel_fd = memfd_create("sonde-emulate", MFD_CLOEXEC);
    sighandler_t on_size_limit = signal(SIGXFSZ, SIG_IGN);
    bool sized = fd >= 0 && ftruncate(fd, (off_t)size) == 0;
    signal(SIGXFSZ, on_size_limit);
    struct channel *channel =
        sized ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0) : MAP_FAILED;
    if (channel == MAP_FAILED)
        return error_errno("cannot reserve %zu GB of address space to share with QEMU (ulimit -v, ulimit -f)",
                           (size >> 30) + 1);
    run->session.channel = channel;
    channel->max_instructions = run->session.options->max_instructions;
    channel_show_life(&channel->sonde_lives);
    snprintf(channel->emulators.plugin, sizeof channel->emulators.plugin, "%s", plugin);
    snprintf(channel->emulators.channel, sizeof channel->emulators.channel, "%s/fd/%d", self, fd);
    return nullptr;
}

static struct error *prepare(struct emulation *run)
{
    struct session *session = &run->session;
    const struct emulation_options *options = session->options;
    struct profile *profile = session->profile;
    vector_for_each (text, &options->only) {
        struct pattern pattern;
        TRY(pattern_init(&pattern, "--only", *text));
        vector_push(&run->selector.patterns, pattern);
    }
    profile->run.time_unit = profile_intern(profile, "instructions");
    struct replay_options replay_options = {
        .has_stack_pointer = true,
        .lists_never_ran = true,
        .metric = profile_metric(profile, "instructions", "count", true),
        .max_contexts = options->max_contexts,
        .selects = options->only.count ? selects : nullptr,
        .context = &run->selector,
    };
    session->replay = replay_create(profile, &replay_options);
    code_table_init(&session->code);
    TRY(open_channel(run));
    if (options->machine) {
        TRY(code_table_load_firmware(session, options->argv[0]));
        return qemu_prepare_firmware(profile, options, &session->channel->emulators, &run->guest);
    }
    TRY(qemu_prepare_program(profile, options, &session->channel->emulators, &run->guest));
    session->code.sysroot = run->guest.sysroot;
    return nullptr;
}

/* Newer QEMUs lay out the guest as the host lays out QEMU, and addresses move counts. */
static struct error *launch_with_fixed_addresses(struct emulation *run)
{
    int original = personality(0xffffffff);
    bool fixed = personality((unsigned long)original | ADDR_NO_RANDOMIZE) != -1;
    profile_add_property(run->session.profile, "address_randomization", fixed ? "off" : "on: the system refused");
    struct error *error = launch_init(&run->launch, &(struct launch_request){
                                                        .argv = (char *const *)run->guest.command.items,
                                                        .environment = (char *const *)run->guest.environment.items,
                                                    });
    personality((unsigned long)original);
    return error;
}

/* Names and a timeline go to the file as the run goes on. After an error the program is left to finish, unmeasured. */
static void write_ahead(struct emulation *run)
{
    struct session *session = &run->session;
    uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    if (run->write_error || now_ns - run->flushed_ns < FLUSH_INTERVAL_MS * NS_PER_MS)
        return;
    replay_lock(session->replay);
    if ((replay_name_ahead(session->replay) || session->options->timeline) && session->profile->threads.count &&
        !(run->write_error = recording_begin(run->recording)))
        run->write_error = recording_flush(run->recording);
    replay_unlock(session->replay);
    run->flushed_ns = clock_now_ns(CLOCK_MONOTONIC);
    if (run->write_error)
        session->channel->closed = true;
}

static void wait_for_program(struct emulation *run)
{
    uint64_t duration_ns = run->session.options->duration_ns, start_ns = clock_now_ns(CLOCK_MONOTONIC);
    for (run->flushed_ns = start_ns;; write_ahead(run)) {
        uint64_t elapsed_ns = clock_now_ns(CLOCK_MONOTONIC) - start_ns, wait_ms = FLUSH_INTERVAL_MS;
        if (duration_ns && elapsed_ns >= duration_ns)
            run->timed_out = kill(run->launch.pid, SIGKILL) == 0;
        else if (duration_ns)
            wait_ms = MIN(wait_ms, (duration_ns - elapsed_ns) / NS_PER_MS + 1);
        if (launch_wait(&run->launch, (int)wait_ms))
            return;
    }
}

static bool has_descendants(const struct emulation *run)
{
    bool in_use = flock(run->channel_fd, LOCK_EX | LOCK_NB) != 0 || run->session.channel->execs_under_way;
    flock(run->channel_fd, LOCK_UN);
    return in_use && !run->session.channel->closed;
}

/* Changes whenever any thread runs. */
static uint64_t activity_of(struct channel *channel)
{
    uint64_t activity = channel->doorbell;
    for (uint32_t index = 0; index < MIN(channel->streams_used, MAX_STREAMS); index++)
        activity = hash_pair(activity, (uintptr_t)channel->streams[index].cursor);
    return activity;
}

/* A daemon's instructions count too. */
static void wait_for_descendants(struct emulation *run)
{
    sigset_t stops = launch_block_stop_signals();
    uint64_t start_ns = clock_now_ns(CLOCK_MONOTONIC), active_ns = start_ns, activity = 0;
    bool has_told = false;
    while (has_descendants(run) &&
           sigtimedwait(&stops, nullptr, &(struct timespec){.tv_nsec = DESCENDANT_POLL_NS}) < 0) {
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC), earlier = activity;
        activity = activity_of(run->session.channel);
        active_ns = activity == earlier ? active_ns : now_ns;
        if (now_ns - active_ns > IDLE_LIMIT_NS)
            break;
        if (!has_told && active_ns - start_ns > NS_PER_SECOND) {
            run->recording->notify("the program has ended, but processes that it started are still being counted; "
                                   "press Ctrl-C to stop");
            has_told = true;
        }
        write_ahead(run);
    }
}

static void add_notes(struct emulation *run)
{
    struct session *session = &run->session;
    struct profile *profile = session->profile;
    vector_for_each (end, &session->sudden_ends)
        code_table_explain_end(session, *end,
                               end->pid == session->first_pid && run->launch.exit_status == 128 + SIGILL);
    if (session->channel->threads_refused)
        profile_add_note(profile, true, "%" PRIu32 " threads were not counted: Sonde follows at most %d at once.",
                         (uint32_t)session->channel->threads_refused, MAX_STREAMS);
    if (run->timed_out || session->channel->outcome == PLUGIN_REACHED_LIMIT)
        profile_add_note(profile, false, "The firmware was stopped by %s.",
                         run->timed_out ? "--duration" : "--max-instructions");
}

/* Counting starts and stops at calls, so it misses a function's inlined copies in functions that do not match. */
static void check_selection(struct profile *profile, struct selector *selector)
{
    if (!selector->has_matched)
        profile_add_note(profile, true, "No function that was called matches --only, so nothing was counted.");
    AUTO_FREE bool *matches = memory_zeroed(profile->functions.count, sizeof *matches);
    for (size_t id = 0; id < profile->functions.count; id++)
        matches[id] = selects(selector, profile_text(profile, profile->functions.items[id].name));
    vector_for_each (location, &profile->locations) {
        const struct frame *frames = profile_frames_of(profile, location);
        for (uint32_t i = 1; i < location->frame_count && !matches[frames[0].function]; i++) {
            if (!matches[frames[i].function])
                continue;
            profile_add_note(profile, true,
                             "--only does not see the copy of %s that is inlined in %s. To count such copies, run "
                             "without it and use `sonde report --focus`.",
                             profile_function_name(profile, frames[i].function),
                             profile_function_name(profile, frames[0].function));
            return;
        }
    }
}

static struct error *check_outcome(const struct emulation *run)
{
    const char *emulator = run->guest.command.items[0];
    if (run->session.channel->outcome == PLUGIN_FINDS_NO_REGISTERS)
        return error_create("%s does not keep its registers where Sonde can read them%s; name another QEMU with --qemu",
                            emulator, run->session.options->machine ? ", or the board has no Cortex-M" : "");
    bool was_stopped =
        run->timed_out || run->launch.exit_status == 128 + SIGINT || run->launch.exit_status == 128 + SIGTERM;
    if (run->session.profile->threads.count == 0 && !was_stopped)
        return error_create("%s ended with status %d before running any of %s; see its message above", emulator,
                            run->launch.exit_status, run->session.options->argv[0]);
    return nullptr;
}

static struct error *execute(struct emulation *run)
{
    struct session *session = &run->session;
    TRY(launch_with_fixed_addresses(run));
    session->first_pid = run->launch.pid;
    TRY(readers_start(session));
    launch_release(&run->launch);
    struct error *error = launch_confirm_exec(&run->launch);
    if (!error)
        wait_for_program(run);
    if (!error && run->launch.exit_status < 128) /* Whoever stopped the program wants the rest to stop too. */
        wait_for_descendants(run);
    readers_finish(session);
    TRY(error);
    TRY(run->write_error);
    TRY(check_outcome(run));
    run->recording->exit_status = run->timed_out ? 0 : run->launch.exit_status;
    add_notes(run);
    replay_finish(session->replay);
    if (session->options->only.count)
        check_selection(session->profile, &run->selector);
    return nullptr;
}

static void emulation_deinit(struct emulation *run)
{
    struct session *session = &run->session;
    launch_deinit(&run->launch);
    if (session->channel) {
        pthread_mutex_unlock(&session->channel->sonde_lives);
        munmap(session->channel, sizeof *session->channel);
    }
    file_close_variable(&run->channel_fd);
    replay_destroy(session->replay);
    code_table_deinit(&session->code);
    id_map_deinit(&session->processes);
    id_map_deinit(&session->origin_ids);
    vector_deinit(&session->origins);
    vector_deinit(&session->sudden_ends);
    guest_deinit(&run->guest);
    vector_for_each (pattern, &run->selector.patterns)
        pattern_deinit(pattern);
    vector_deinit(&run->selector.patterns);
}

struct error *emulation_collect(struct recording *recording, const struct emulation_options *options)
{
    CLEANUP(emulation_deinit)
    struct emulation run = {
        .recording = recording,
        .session = {.options = options, .profile = &recording->profile},
        .channel_fd = -1,
    };
    TRY(prepare(&run));
    return execute(&run);
}
