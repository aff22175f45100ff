#include "cli/console.h"
#include "cli/reading.h"
#include "render/mix_report.h"

enum { USUAL_ROWS = 30, USUAL_ROWS_OF_A_PART = 8, USUAL_PARTS = 10 };
constexpr uint64_t NOT_GIVEN = UINT64_MAX;

static struct {
    int by, per, format;
    uint64_t rows;
} options = {.rows = NOT_GIVEN};

static const struct option_spec mix_options[] = {
    {"by", 0, OPTION_CHOICE, &options.by, "mnemonic|class|extension|instruction", "what a row is"},
    {"per", 0, OPTION_CHOICE, &options.per, "profile|module|process|thread|function", "a mix for each of these"},
    {"rows", 'n', OPTION_COUNT, &options.rows, "ROWS", "how many rows; 0 for all"},
    {"format", 0, OPTION_CHOICE, &options.format, "text|json|csv|markdown", "the form of the output"},
    {},
};

static struct error *run_mix(struct invocation *invocation)
{
    const char *path;
    TRY(reading_path(invocation, &path));
    CLEANUP(loaded_profile_deinit) struct loaded_profile loaded = {.keep_code = true, .defers_lines = true};
    TRY(loaded_profile_read(&loaded, path));
    CLEANUP(mix_deinit) struct mix mix = {};
    mix_init(&mix, &loaded.profile, loaded.metric, options.by, options.per);

    struct mix_report report = {&mix, &loaded.profile, loaded.metric, options.by, options.per, options.rows};
    if (options.rows == NOT_GIVEN) {
        size_t usual = options.per == MIX_PER_PROFILE ? USUAL_ROWS : USUAL_ROWS_OF_A_PART;
        report.row_limit = options.format == TABLE_TEXT ? usual : 0;
    }
    report.part_limit = options.rows ? USUAL_PARTS : 0;
    console_clear_progress();
    mix_report_write(&report, options.format, stdout);
    return nullptr;
}

const struct command mix_command = {
    .name = "mix",
    .summary = "show which instructions the cost went to",
    .operands = "[FILE]",
    .example = "sonde mix --by class --per function\nsonde mix --by extension --no-system",
    .options = {mix_options, reading_options},
    .run = run_mix,
};
