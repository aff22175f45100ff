#include "cli/measuring.h"

#include "cli/console.h"
#include "cli/continuous.h"
#include "cli/output_name.h"
#include "cli/reading.h"
#include "profile/naming.h"
#include "render/summary.h"

static const char *output_path = DEFAULT_PROFILE_PATH;
static bool quiet;

const struct option_spec measuring_options[] = {
    {"output", 'o', OPTION_STRING, &output_path, "FILE", "write here; %p, %h, %t and %q{VAR} are filled in"},
    {"quiet", 'q', OPTION_FLAG, &quiet, nullptr, "print no summary"},
    {"symbols", 0, OPTION_STRINGS, &reading_search.directories, "DIR", "also find debug files here"},
    {"debuginfod", 0, OPTION_FLAG, &reading_search.debuginfod, nullptr, "fetch debug files from DEBUGINFOD_URLS"},
    {},
};

static void notify(const char *message)
{
    if (!quiet)
        console_message("%s", message);
}

static void print_summary(struct profile *profile)
{
    profile_prepare_names(profile, true);
    console_clear_progress();
    struct terminal terminal = terminal_of(stderr);
    fputc('\n', stderr);
    summary_print(&terminal, profile);
}

static void print_hint(const char *path)
{
    struct terminal terminal = terminal_of(stderr);
    AUTO_FREE char *operand = memory_printf(" %s", path);
    if (strcmp(path, DEFAULT_PROFILE_PATH) == 0)
        *operand = 0;
    AUTO_FREE char *hint =
        memory_printf("Wrote %s. Look closer with `sonde report%s` or `sonde view%s`.", path, operand, operand);
    terminal_print_wrapped(&terminal, STYLE_DIM, "", hint);
}

struct measurement {
    struct buffer path;
    struct binary_finder *finder;
    struct continuous *continuous;
    struct recording recording;
};

static void measurement_deinit(struct measurement *measurement)
{
    recording_deinit(&measurement->recording);
    continuous_destroy(measurement->continuous);
    binary_finder_destroy(measurement->finder);
    vector_deinit(&measurement->path);
}

static struct error *begin_measurement(struct measurement *measurement, const char *source, char *const *argv)
{
    if (strcmp(output_path, "-") == 0)
        return error_usage("standard output belongs to the program; give -o a file");
    TRY(output_name_expand(output_path, &measurement->path));
    TRY(reading_check_search());
    TRY(continuous_create(output_path, &measurement->continuous));
    measurement->finder = binary_finder_create(&reading_search);
    uint64_t interval_ns = continuous_interval_ns(measurement->continuous);
    struct recording *recording = &measurement->recording;
    TRY(recording_init(recording, source, interval_ns ? nullptr : buffer_string(&measurement->path), argv,
                       measurement->finder));
    recording->notify = notify;
    recording->interval_ns = interval_ns;
    recording->keep_interval = continuous_keep_interval;
    recording->interval_context = measurement->continuous;
    return nullptr;
}

static struct error *finish_measurement(struct measurement *measurement)
{
    struct profile *profile = &measurement->recording.profile;
    if (!quiet)
        console_show_progress();
    if (reading_search.debuginfod) {
        profile_name_locations(profile);
        profile_improve_names(profile);
    }
    bool is_whole = !measurement->recording.interval_ns;
    recording_end(&measurement->recording);
    if (is_whole && !quiet)
        print_summary(profile);
    TRY(recording_finish(&measurement->recording));
    const struct output_file *output = &measurement->recording.output;
    const char *path = buffer_string(&measurement->path);
    if (output->gave_way)
        console_message("another Sonde was writing %s, so this profile is %s", path, output->path);
    if (is_whole && !quiet)
        print_hint(output->gave_way ? output->path : path);
    if (is_whole)
        continuous_push(measurement->continuous, profile);
    return continuous_finish(measurement->continuous, quiet);
}

struct error *measure(struct invocation *invocation, const char *source,
                      struct error *(*collect)(struct recording *recording, void *context), void *context)
{
    CLEANUP(measurement_deinit) struct measurement measurement = {};
    TRY(begin_measurement(&measurement, source, invocation->operand_count ? invocation->operands : nullptr));
    TRY(collect(&measurement.recording, context));
    invocation->exit_status = measurement.recording.exit_status;
    return finish_measurement(&measurement);
}
