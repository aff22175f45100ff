#include "render/info.h"
#include "cli/reading.h"

static int format;

static const struct option_spec info_options[] = {
    {"format", 0, OPTION_CHOICE, &format, "text|json|csv", "the form of the output"},
    {},
};

static struct error *run_info(struct invocation *invocation)
{
    const char *path;
    TRY(reading_path(invocation, &path));
    CLEANUP(loaded_profile_deinit)
    struct loaded_profile loaded = {.detail = DETAIL_FUNCTIONS, .shows_notes = format == TABLE_TEXT};
    TRY(loaded_profile_read(&loaded, path));
    info_write(&loaded.profile, loaded.metric, format, stdout);
    return nullptr;
}

const struct command info_command = {
    .name = "info",
    .summary = "check a file, and say what was measured and how far to trust it",
    .operands = "[FILE]",
    .example = "sonde info perf.data",
    .options = {info_options, reading_options},
    .run = run_info,
};
