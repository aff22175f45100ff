#include "collect/sampling/sampling.h"

#include "collect/sampling/builder.h"
#include "collect/sampling/collector.h"
#include "collect/sampling/stop.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

struct sampling {
    struct recording *recording;
    struct sampling_options *options;
    struct launch launch;
    struct marks marks;
    struct mailbox mailbox;
    struct perf_sampler perf;
    bool has_perf;
    struct error *perf_refusal;
};

static void sampling_deinit(struct sampling *sampling)
{
    perf_sampler_deinit(&sampling->perf);
    launch_deinit(&sampling->launch);
    marks_deinit(&sampling->marks);
    mailbox_deinit(&sampling->mailbox);
    error_destroy(sampling->perf_refusal);
}

static struct error *find_running_process(struct sampling *sampling)
{
    struct sampling_options *options = sampling->options;
    struct thread_status status;
    if (!procfs_status(options->pid, &status) || (status.is_dead && status.thread_count <= 1))
        return error_create("there is no process %d; check the pid", options->pid);
    if (status.pid == getpid())
        return error_usage("process %d is this Sonde itself", options->pid);
    options->pid = status.pid;
    AUTO_VECTOR struct buffer command = {};
    procfs_read(options->pid, "cmdline", &command);
    vector_for_each (byte, &command)
        *byte = *byte ? *byte : ' ';
    while (command.count && *vector_last(&command) == ' ')
        command.count--;
    sampling->recording->profile.run.command =
        profile_intern_bytes(&sampling->recording->profile, buffer_bytes(&command));
    return nullptr;
}

/* Each thread takes descriptors. The program was forked before this, and keeps its own limit. */
static void raise_descriptor_limit()
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static void replace_hardware_events(struct sampling *sampling, bool (*is_available)(const struct event *event))
{
    AUTO_FREE char *explanation = events_replace_hardware(&sampling->options->events, is_available);
    if (explanation)
        profile_add_note(&sampling->recording->profile, false, "%s", explanation);
}

/* Says what to change, if it was a matter of permission. */
static struct error *explain_perf_refusal(const struct sampling_options *options, struct error *error)
{
    int code = error->system_code;
    if (code != EACCES && code != EPERM && code != ENOSYS)
        return error;
    error_destroy(error);
    long paranoia = procfs_kernel_setting("perf_event_paranoid", 0), needed = options->all_cpus ? 0 : 2;
    struct thread_status target;
    if (code == EACCES && paranoia > needed)
        return error_create("perf events are denied; run as root or set kernel.perf_event_paranoid to %ld", needed);
    if (code == EACCES && options->pid && procfs_status(options->pid, &target) && target.uid != geteuid())
        return error_create("perf events are denied for another user's process; run as that user or as root");
    return error_create(
        "perf events are denied; allow perf_event_open in the seccomp profile (docker run --cap-add PERFMON)");
}

static struct error *open_perf_events(struct sampling *sampling)
{
    struct sampling_options *options = sampling->options;
    replace_hardware_events(sampling, perf_sampler_supports);
    uint64_t highest = (uint64_t)MAX(procfs_kernel_setting("perf_event_max_sample_rate", SAMPLING_MAX_FREQUENCY), 1);
    if (options->frequency > highest) {
        profile_add_note(&sampling->recording->profile, false,
                         "Sampled at %" PRIu64 " Hz, which is kernel.perf_event_max_sample_rate.", highest);
        options->frequency = highest;
    }
    struct error *error = perf_sampler_init(&sampling->perf, options, sampling->launch.pid, &sampling->mailbox);
    sampling->has_perf = !error;
    if (!error)
        return nullptr;
    perf_sampler_deinit(&sampling->perf);
    return explain_perf_refusal(options, error);
}

static struct error *choose_sampler(struct sampling *sampling)
{
    struct sampling_options *options = sampling->options;
    struct error *error = options->sampler == SAMPLER_PTRACE ? nullptr : open_perf_events(sampling);
    if (sampling->has_perf)
        return nullptr;
    replace_hardware_events(sampling, nullptr);
    bool stops_suffice = options->events.count == 1 && options->events.items[0].is_cpu_time && !options->all_cpus;
    if (error && (options->sampler == SAMPLER_PERF || !stops_suffice || !CAN_CHANGE_THREADS))
        return error;
    if (!CAN_CHANGE_THREADS)
        return error_usage("--sampler ptrace works only on x86-64; use perf events");
    sampling->perf_refusal = error;
    return stops_suffice ? nullptr
                         : error_usage("--sampler ptrace measures only the time of one program; drop -e and -a");
}

static struct error *explain_attach_failure(const struct sampling *sampling, struct error *error)
{
    if (sampling->options->pid)
        error = error_wrap(error, "cannot sample process %d", sampling->options->pid);
    if (!sampling->perf_refusal)
        return error;
    struct error *both = error_create("%s. Or else: %s", error->message, sampling->perf_refusal->message);
    error_destroy(error);
    return both;
}

static void describe_method(const struct sampling *sampling)
{
    struct profile *profile = &sampling->recording->profile;
    const struct perf_sampler *perf = &sampling->perf;
    profile_add_property(profile, "sampler", "%s", sampling->has_perf ? "perf" : "ptrace");
    profile_add_figure(profile, OWNER_PROFILE, 0, "frequency", "count", (int64_t)sampling->options->frequency, true);
    if (sampling->has_perf && perf->cpu_event != NO_ID)
        profile_add_property(profile, "clock", "%s", perf->counts_cycles ? "hardware cycles" : "CPU clock");
    profile_add_property(profile, "kernel_frames", "%s", sampling->has_perf && !perf->user_only ? "yes" : "no");
}

static struct error *collect(struct sampling *sampling)
{
    struct recording *recording = sampling->recording;
    struct perf_sampler *perf = sampling->has_perf ? &sampling->perf : nullptr;
    struct collector collector = {sampling->options, &sampling->launch, perf, &sampling->mailbox,
                                  recording->profile.finder};
    TRY(collector_start(&collector));
    if (collector.attach_error) {
        collector_wait(&collector);
        return explain_attach_failure(sampling, collector.attach_error);
    }
    recording->profile.run.start_unix_ns += collector.start_ns - recording->start_ns;
    recording->start_ns = collector.start_ns;
    struct error *error =
        builder_run(&(struct builder){recording, sampling->options, &sampling->mailbox, perf, &sampling->marks});
    collector_wait(&collector);
    if (collector.exec_error) {
        error_destroy(error);
        return collector.exec_error;
    }
    /* The program may go on long after the time is up. */
    if (sampling->launch.pid && !sampling->launch.exited) {
        error = error ? error : recording_flush(recording);
        launch_wait(&sampling->launch, -1);
    }
    recording->exit_status = sampling->launch.exit_status;
    return error;
}

struct error *sampling_record(struct recording *recording, struct sampling_options *options)
{
    CLEANUP(sampling_deinit) struct sampling sampling = {recording, options};
    marks_init(&sampling.marks, options->paused);
    mailbox_init(&sampling.mailbox);
    if (options->pid)
        TRY(find_running_process(&sampling));
    if (options->argv) {
        TRY(marks_open_channel(&sampling.marks));
        TRY(launch_init(&sampling.launch, &(struct launch_request){options->argv}));
    }
    raise_descriptor_limit();
    TRY(choose_sampler(&sampling));
    describe_method(&sampling);
    return collect(&sampling);
}
