#include "render/dump.h"
#include "base/progress.h"
#include "cli/reading.h"

static bool calls, as_read;

static const struct option_spec dump_options[] = {
    {"calls", 0, OPTION_FLAG, &calls, nullptr, "a timeline's calls, nested and in order"},
    {"as-read", 0, OPTION_FLAG, &as_read, nullptr, "what Sonde makes of the file, not its records"},
    {},
};

static struct error *run_dump(struct invocation *invocation)
{
    const char *path;
    TRY(reading_path(invocation, &path));
    CLEANUP(input_file_deinit) struct input_file input = {};
    TRY(input_file_init(&input, path));
    /* A file's own records have no stacks or names to select by. */
    if (input.format->dump && !calls && !as_read && !selection_changes_cost(&reading_selection)) {
        progress_set_handler(nullptr);
        TRY(reading_check_search());
        input.input.finder = binary_finder_create(&reading_search);
        struct error *error = input.format->dump(&input.input, stdout);
        binary_finder_destroy(input.input.finder);
        return error_wrap(error, "%s", input.shown_path);
    }
    CLEANUP(loaded_profile_deinit) struct loaded_profile loaded = {.keep_events = true};
    TRY(loaded_profile_read_input(&loaded, &input));
    if (calls && loaded.profile.spans_seen == 0)
        return error_create("%s has no timeline of calls; use --timeline with `sonde trace` or `sonde emulate`",
                            input.shown_path);
    if (calls)
        dump_calls(&loaded.profile, stdout);
    else
        dump_profile(&loaded.profile, stdout);
    return nullptr;
}

const struct command dump_command = {
    .name = "dump",
    .summary = "print a file's records, one a line",
    .operands = "[FILE]",
    .example = "sonde dump perf.data | less\nsonde dump --calls --time 1.5:1.6",
    .options = {dump_options, reading_options},
    .run = run_dump,
};
