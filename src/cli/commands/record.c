#include "cli/continuous.h"
#include "cli/measuring.h"
#include "cli/pushing.h"
#include "collect/sampling/sampling.h"

static struct sampling_options options = {.frequency = 1000, .save_open_interval = continuous_save_open_interval};
static string_vector event_names;
static uint64_t pid = UINT64_MAX;
static int sampler;

static const struct option_spec record_options[] = {
    {"frequency", 'F', OPTION_COUNT, &options.frequency, "HZ", "samples a second of CPU time (1000)"},
    {"event", 'e', OPTION_STRINGS, &event_names, "EVENT", "sample this instead, such as page-faults"},
    {"wall", 0, OPTION_FLAG, &options.wall, nullptr, "also measure where threads wait"},
    {"pid", 'p', OPTION_COUNT, &pid, "PID", "measure a running process"},
    {"all", 'a', OPTION_FLAG, &options.all_cpus, nullptr, "measure the whole machine"},
    {"duration", 'd', OPTION_DURATION, &options.duration_ns, "SECONDS", "stop measuring after this long"},
    {"delay", 0, OPTION_DURATION, &options.delay_ns, "SECONDS", "start measuring after this long"},
    {"paused", 0, OPTION_FLAG, &options.paused, nullptr, "start when the program calls sonde_resume()"},
    {"sampler", 0, OPTION_CHOICE, &sampler, "auto|perf|ptrace", "how to take samples"},
    {},
};

static struct error *check_options(const struct invocation *invocation)
{
    bool has_pid = pid != UINT64_MAX;
    if (!has_pid && !options.all_cpus && invocation->operand_count == 0)
        return error_usage("say what to measure, as in `sonde record -- COMMAND`, -p PID or -a");
    if (has_pid && (options.all_cpus || invocation->operand_count))
        return error_usage("-p goes with neither -a nor a command; -d SECONDS limits the time");
    if (has_pid && (pid == 0 || pid > INT32_MAX))
        return error_usage("-p takes the number of a process");
    if (options.frequency == 0 || options.frequency > SAMPLING_MAX_FREQUENCY)
        return error_usage("-F takes 1 to %d", SAMPLING_MAX_FREQUENCY);
    if (options.paused && invocation->operand_count == 0)
        return error_usage("--paused needs a program that Sonde starts, so that it can hear sonde_resume()");
    if (options.wall && options.all_cpus)
        return error_usage("--wall follows one program's threads; use it with a command or -p");
    options.pid = has_pid ? (pid_t)pid : 0;
    options.argv = invocation->operand_count ? invocation->operands : nullptr;
    options.sampler = (enum sampler)sampler;
    return nullptr;
}

static struct error *choose_events()
{
    vector_for_each (names, &event_names)
        TRY(events_parse(&options.events, *names));
    if (options.wall || options.events.count == 0)
        events_require_cpu_time(&options.events);
    return nullptr;
}

static struct error *collect(struct recording *recording, void *context)
{
    return sampling_record(recording, context);
}

static struct error *run_record(struct invocation *invocation)
{
    TRY(check_options(invocation));
    struct error *error = choose_events();
    if (!error)
        error = measure(invocation, "record", collect, &options);
    vector_deinit(&options.events);
    return error;
}

const struct command record_command = {
    .name = "record",
    .summary = "sample where a program spends its time",
    .operands = "(-p PID | -a | [--] COMMAND...)",
    .example = "sonde record -- python3 script.py\nsonde record --wall -p 1234 -d 10",
    .options = {record_options, measuring_options, continuous_options, pushing_options},
    .runs_program = true,
    .run = run_record,
};
