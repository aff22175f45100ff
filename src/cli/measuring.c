#include "cli/measuring.h"

#include "cli/console.h"
#include "cli/output_name.h"
#include "cli/reading.h"
#include "profile/naming.h"
#include "render/summary.h"

static const char *output_path = DEFAULT_PROFILE_PATH;
static bool quiet;

const struct option_spec measuring_options[] = {
    {"output", 'o', OPTION_STRING, &output_path, "FILE", "write here; %p, %h, %t and %q{VAR} are filled in"},
    {"quiet", 'q', OPTION_FLAG, &quiet, NULL, "print no summary"},
    {"symbols", 0, OPTION_STRINGS, &reading_search.directories, "DIR", "also find debug files here"},
    {"debuginfod", 0, OPTION_FLAG, &reading_search.debuginfod, NULL, "fetch debug files from DEBUGINFOD_URLS"},
    {0},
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
    bool is_default = strcmp(output_path, DEFAULT_PROFILE_PATH) == 0;
    AUTO_FREE char *hint = memory_printf("Wrote %s. Look closer with `sonde report%s%s` or `sonde view`.", output_path,
                                         is_default ? "" : " ", is_default ? "" : output_path);
    terminal_print_wrapped(&terminal, STYLE_DIM, "", hint);
}

static struct error *run_recording(struct recording *recording, struct error *(*collect)(struct recording *, void *),
                                   void *context)
{
    recording->notify = notify;
    TRY(collect(recording, context));
    if (!quiet)
        console_show_progress();
    if (reading_search.debuginfod) {
        profile_name_locations(&recording->profile);
        profile_improve_names(&recording->profile);
    }
    TRY(recording_finish(recording));
    if (!quiet)
        print_summary(&recording->profile);
    return NULL;
}

struct error *measure(struct invocation *invocation, const char *source,
                      struct error *(*collect)(struct recording *recording, void *context), void *context)
{
    if (strcmp(output_path, "-") == 0)
        return error_usage("standard output belongs to the program; give -o a file");
    AUTO_VECTOR struct buffer path = {0};
    TRY(output_name_expand(output_path, &path));
    output_path = buffer_string(&path);
    TRY(reading_check_search());
    struct binary_finder *finder = binary_finder_create(&reading_search);
    struct recording recording;
    struct error *error = recording_init(&recording, source, output_path,
                                         invocation->operand_count ? invocation->operands : NULL, finder);
    if (!error)
        error = run_recording(&recording, collect, context);
    invocation->exit_status = recording.exit_status;
    recording_deinit(&recording);
    binary_finder_destroy(finder);
    return error;
}
