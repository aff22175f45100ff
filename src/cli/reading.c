#include "cli/reading.h"

#include "base/output_file.h"
#include "cli/console.h"
#include "profile/naming.h"

#include <unistd.h>

struct selection reading_selection;
struct binary_search reading_search;

const struct option_spec reading_options[] = {
    {"metric", 0, OPTION_STRING, &reading_selection.metric, "NAME", "which metric; `sonde info` lists them"},
    {"pid", 0, OPTION_STRINGS, &reading_selection.pids, "PID", "only this process, by number or name"},
    {"thread", 0, OPTION_STRINGS, &reading_selection.threads, "TID", "only this thread, by number or name"},
    {"time", 0, OPTION_STRING, &reading_selection.time, "A:B", "only between two times or marks"},
    {"focus", 0, OPTION_STRINGS, &reading_selection.focus, "RE", "only stacks with a matching frame"},
    {"ignore", 0, OPTION_STRINGS, &reading_selection.ignore, "RE", "drop stacks with a matching frame"},
    {"hide", 0, OPTION_STRINGS, &reading_selection.hide, "RE", "charge matching frames to their callers"},
    {"lump", 0, OPTION_STRINGS, &reading_selection.lump, "WHAT", "show `kernel` or `libraries` as one function"},
    {"no-system", 0, OPTION_FLAG, &reading_selection.no_system, nullptr, "hide system libraries and the kernel"},
    {"no-inline", 0, OPTION_FLAG, &reading_selection.no_inline, nullptr, "hide inlined functions"},
    {"native-only", 0, OPTION_FLAG, &reading_selection.native_only, nullptr, "hide zones and interpreted methods"},
    {"fold-recursion", 0, OPTION_FLAG, &reading_selection.fold_recursion, nullptr,
     "show a function once in each stack"},
    {"no-demangle", 0, OPTION_FLAG, &reading_selection.no_demangle, nullptr, "show names as linked"},
    {"sysroot", 0, OPTION_STRING, &reading_search.sysroot, "DIR", "find recorded paths under this root"},
    {"symbols", 0, OPTION_STRINGS, &reading_search.directories, "DIR", "also find binaries and debug files here"},
    {"kernel", 0, OPTION_STRING, &reading_search.kernel, "FILE", "a vmlinux, or a copy of /proc/kallsyms"},
    {"debuginfod", 0, OPTION_FLAG, &reading_search.debuginfod, nullptr, "fetch debug files from DEBUGINFOD_URLS"},
    {},
};

struct error *reading_path(const struct invocation *invocation, const char **path)
{
    if (invocation->operand_count > 1 && access(invocation->operands[1], F_OK) != 0)
        return error_usage("'%s' follows the file '%s'; to pick a function, put --focus before it",
                           invocation->operands[1], invocation->operands[0]);
    if (invocation->operand_count > 1)
        return error_usage("one file at a time, but '%s' follows '%s'; `sonde merge` adds files up",
                           invocation->operands[1], invocation->operands[0]);
    *path = invocation->operand_count ? invocation->operands[0] : DEFAULT_PROFILE_PATH;
    if (invocation->operand_count == 0 && access(*path, F_OK) != 0)
        return error_create("there is no %s here; name a file, or make one with `sonde record -- COMMAND`", *path);
    return nullptr;
}

struct error *reading_check_search()
{
    vector_for_each (directory, &reading_search.directories)
        if (access(*directory, R_OK) != 0)
            return error_errno("--symbols %s", *directory);
    if (reading_search.sysroot && access(reading_search.sysroot, X_OK) != 0)
        return error_errno("--sysroot %s", reading_search.sysroot);
    if (reading_search.kernel && access(reading_search.kernel, R_OK) != 0)
        return error_errno("--kernel %s", reading_search.kernel);
    return nullptr;
}

static struct error *read_window(struct loaded_profile *loaded, const struct input_file *input,
                                 struct time_window window)
{
    struct profile *profile = &loaded->profile;
    profile_deinit(profile);
    profile_init(profile, loaded->finder);
    profile->keep_events = loaded->keep_events;
    profile->keep_code = loaded->keep_code;
    profile->defers_lines = loaded->defers_lines || loaded->detail == DETAIL_FUNCTIONS;
    profile->detail = loaded->detail;
    profile->window = window;
    return input_file_read(input, profile);
}

/* The window depends on the file's marks and unit of time. The first reading guesses, and is usually the only one. */
static struct error *read_selected_time(struct loaded_profile *loaded, const struct input_file *input)
{
    struct profile *profile = &loaded->profile;
    struct time_window guess, window;
    profile_init(profile, nullptr);
    struct error *error = selection_find_window(&reading_selection, profile, &guess);
    if (error && error->kind == ERROR_USAGE)
        return error;
    if (error)
        guess = (struct time_window){.active = true};
    error_destroy(error);
    TRY(read_window(loaded, input, guess));
    if (profile->samples_seen == 0 && profile->spans_seen == 0)
        return error_create("%s has no times for --time to select by; `sonde record` and --timeline keep them",
                            input->shown_path);
    TRY(selection_find_window(&reading_selection, profile, &window));
    if (window.start != guess.start || window.end != guess.end)
        TRY(read_window(loaded, input, window));
    if (profile->run.duration && window.start > profile->run.duration && profile->costs.count == 0)
        profile_add_note(
            profile, true, "--time starts after the end of the run, which took %s.",
            format_amount((int64_t)profile->run.duration, (struct unit){profile_text(profile, profile->run.time_unit)})
                .text);
    return nullptr;
}

struct error *loaded_profile_read_input(struct loaded_profile *loaded, const struct input_file *input)
{
    struct profile *profile = &loaded->profile;
    const struct binary_search *search = &reading_search;
    TRY(reading_check_search());
    if (!loaded->finder)
        loaded->finder = binary_finder_create(search);
    TRY(reading_selection.time ? read_selected_time(loaded, input)
                               : read_window(loaded, input, (struct time_window){}));
    TRY(error_wrap(selection_find_metric(&reading_selection, profile, &loaded->metric), "%s", input->shown_path));
    profile_name_locations(profile);
    bool has_stored_names = strcmp(profile->format, "sonde") == 0;
    if (search->debuginfod || (has_stored_names && (search->sysroot || search->directories.count || search->kernel)))
        profile_improve_names(profile);
    TRY(selection_apply(&reading_selection, profile));
    console_clear_progress();
    vector_for_each (note, &profile->notes)
        if (note->is_loss && !loaded->shows_notes)
            console_message("%s: %s", input->shown_path, profile_text(profile, note->text));
    return nullptr;
}

struct error *loaded_profile_read(struct loaded_profile *loaded, const char *path)
{
    CLEANUP(input_file_deinit) struct input_file input = {};
    TRY(input_file_init(&input, path));
    return loaded_profile_read_input(loaded, &input);
}

void loaded_profile_deinit(struct loaded_profile *loaded)
{
    profile_deinit(&loaded->profile);
    binary_finder_destroy(loaded->finder);
    loaded->finder = nullptr;
}

struct error *write_output(const char *path, mode_t mode, struct error *(*write)(void *context, FILE *out),
                           void *context)
{
    if (!path || strcmp(path, "-") == 0)
        return write(context, stdout);
    CLEANUP(output_file_deinit) struct output_file file = {};
    TRY(output_file_init(&file, path, mode));
    FILE *out = fdopen(dup(file.fd), "w");
    if (!out)
        return error_errno("%s: cannot write", path);
    char buffer[1 << 16];
    setvbuf(out, buffer, _IOFBF, sizeof buffer);
    struct error *error = write(context, out);
    bool failed = ferror(out);
    if ((fclose(out) != 0 || failed) && !error)
        error = error_errno("%s: cannot write", path);
    return error ? error : output_file_publish(&file, false);
}
