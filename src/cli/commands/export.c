#include "cli/reading.h"

#include <unistd.h>

static const char *format_name, *output_path;
static bool with_source;
static struct export_request request;

static const struct option_spec export_options[] = {
    {"to", 0, OPTION_STRING, &format_name, "html|svg|folded|pprof|callgrind|speedscope|firefox|chrome|dmtrace|sonde",
     "the format to write"},
    {"output", 'o', OPTION_STRING, &output_path, "FILE", "write here instead of standard output"},
    {"source", 0, OPTION_FLAG, &with_source, nullptr, "put source text in the HTML page"},
    {"source-dir", 0, OPTION_STRINGS, &request.annotation.source_directories, "DIR", "find moved source here"},
    {},
};

static struct error *write_format(void *format, FILE *out)
{
    return ((const struct format *)format)->write(&request, out);
}

/* Without --to, an output such as profile.html says it. */
static struct error *choose_format(const struct format **format)
{
    if (format_name)
        return format_find_writer(format_name, format);
    const char *dot = output_path ? strrchr(output_path, '.') : nullptr;
    struct error *error = format_find_writer(dot ? dot + 1 : "", format);
    if (!error)
        return nullptr;
    error_destroy(error);
    return error_usage("say which format to write, with --to %s", export_options[0].value);
}

static struct error *run_export(struct invocation *invocation)
{
    const char *path;
    const struct format *format;
    TRY(choose_format(&format));
    TRY(reading_path(invocation, &path));
    if (format->is_binary && !output_path && isatty(STDOUT_FILENO))
        return error_usage("%s is a binary format; give -o FILE, or redirect the output", format->name);
    /* A .sonde file holds names as linked, and demangling them would make one function of several. */
    if (strcmp(format->name, "sonde") == 0 && !selection_changes_cost(&reading_selection))
        reading_selection.no_demangle = true;

    CLEANUP(loaded_profile_deinit)
    struct loaded_profile loaded = {
        .keep_events = format->writes_events, .keep_code = format->writes_code, .detail = format->detail};
    TRY(loaded_profile_read(&loaded, path));
    request.profile = &loaded.profile;
    request.metric = loaded.metric;
    request.metric_chosen = reading_selection.metric;
    request.annotation.without_source = !with_source;
    request.annotation.without_demangling = reading_selection.no_demangle;
    request.annotation.without_inlining = reading_selection.no_inline;
    request.output_name = output_path ? output_path : "standard output";
    return write_output(output_path, 0666, write_format, (void *)format);
}

const struct command export_command = {
    .name = "export",
    .summary = "write a profile as a web page, a picture or another tool's format",
    .operands = "[FILE] --to FORMAT",
    .example = "sonde export --to html -o profile.html\nsonde export perf.data --to folded",
    .options = {export_options, reading_options},
    .run = run_export,
};
