#include "cli/console.h"
#include "cli/reading.h"
#include "render/diff_report.h"
#include "render/html.h"

enum { USUAL_ROWS = 20, USUAL_TREE_ROWS = 100 };
enum { FORMAT_HTML = TABLE_MARKDOWN + 1 };
constexpr uint64_t NOT_GIVEN = UINT64_MAX;

static struct {
    int by, format;
    bool tree;
    uint64_t rows;
    const char *sort, *output;
    double fail_above, tolerance;
} options = {.rows = NOT_GIVEN, .fail_above = -1, .tolerance = DIFF_DEFAULT_TOLERANCE * 100};

static const struct option_spec diff_options[] = {
    {"by", 0, OPTION_CHOICE, &options.by, "function|module|thread|process|file|line", "what a row is"},
    {"tree", 0, OPTION_FLAG, &options.tree, nullptr, "compare the call trees"},
    {"fail-above", 0, OPTION_REAL, &options.fail_above, "PERCENT", "exit with 1 if the total grew by more"},
    {"tolerance", 0, OPTION_REAL, &options.tolerance, "PERCENT", "how much times vary between runs; 10 if not given"},
    {"sort", 0, OPTION_STRING, &options.sort, "KEY", "order by a column, such as total_change"},
    {"rows", 'n', OPTION_COUNT, &options.rows, "ROWS", "how many rows; 0 for all"},
    {"format", 0, OPTION_CHOICE, &options.format, "text|json|csv|markdown|html", "the form of the output"},
    {"output", 'o', OPTION_STRING, &options.output, "FILE", "write here instead of standard output"},
    {},
};

static struct error *check_options(const struct invocation *invocation)
{
    if (invocation->operand_count != 2)
        return error_usage("name two profiles, as in `sonde diff before.sonde after.sonde`");
    if (strcmp(invocation->operands[0], "-") == 0 && strcmp(invocation->operands[1], "-") == 0)
        return error_usage("only one of the two profiles can come from standard input");
    if (options.tree && (options.by != DIFF_BY_FUNCTION || options.sort))
        return error_usage("--tree is made of functions and has its own order; leave out --by and --sort");
    if (options.format == FORMAT_HTML && (options.by != DIFF_BY_FUNCTION || options.tree))
        return error_usage("the page compares functions and their tree; leave out --by and --tree");
    return nullptr;
}

static bool same_metric(const struct diff_input *a, const struct diff_input *b)
{
    const struct metric *left = &a->profile->metrics.items[a->metric], *right = &b->profile->metrics.items[b->metric];
    return strcmp(profile_text(a->profile, left->name), profile_text(b->profile, right->name)) == 0 &&
           strcmp(profile_text(a->profile, left->unit), profile_text(b->profile, right->unit)) == 0;
}

/* The same events may have been recorded in another order. */
static void align_metrics(struct diff *diff)
{
    for (int side = DIFF_AFTER; side >= DIFF_BEFORE; side--) {
        struct diff_input candidate = diff->inputs[side];
        for (candidate.metric = 0; candidate.metric < candidate.profile->metrics.count; candidate.metric++) {
            if (same_metric(&candidate, &diff->inputs[!side])) {
                diff->inputs[side] = candidate;
                return;
            }
        }
    }
}

static struct error *write_diff(void *context, FILE *out)
{
    if (options.format == FORMAT_HTML) {
        html_write_diff(context, out);
        return nullptr;
    }
    struct diff_report report = {context, options.rows, options.sort, options.fail_above / 100};
    bool for_people = options.format == TABLE_TEXT || options.format == TABLE_MARKDOWN;
    if (options.rows == NOT_GIVEN)
        report.row_limit = !for_people ? 0 : options.tree ? USUAL_TREE_ROWS : USUAL_ROWS;
    return diff_report_write(&report, options.format, out);
}

/* The two usually share their libraries, so the first one's finder serves both. */
struct loaded_pair {
    struct loaded_profile before, after;
};

static void loaded_pair_deinit(struct loaded_pair *pair)
{
    profile_deinit(&pair->after.profile);
    loaded_profile_deinit(&pair->before);
}

static struct error *run_diff(struct invocation *invocation)
{
    TRY(check_options(invocation));
    CLEANUP(loaded_pair_deinit) struct loaded_pair pair = {};
    if (options.format != FORMAT_HTML)
        pair.before.detail = pair.after.detail = options.by >= DIFF_BY_FILE ? DETAIL_LINES : DETAIL_FUNCTIONS;
    TRY(loaded_profile_read(&pair.before, invocation->operands[0]));
    pair.after.finder = pair.before.finder;
    TRY(loaded_profile_read(&pair.after, invocation->operands[1]));

    CLEANUP(diff_deinit)
    struct diff diff = {
        .inputs = {{&pair.before.profile, pair.before.metric, invocation->operands[0]},
                   {&pair.after.profile, pair.after.metric, invocation->operands[1]}},
        .grouping = options.tree ? DIFF_BY_CONTEXT : options.by,
        .tolerance = options.tolerance / 100,
    };
    if (!reading_selection.metric)
        align_metrics(&diff);
    TRY(diff_compute(&diff));
    console_clear_progress();
    TRY(write_output(options.output, 0666, write_diff, &diff));
    if (diff_exceeds(&diff, options.fail_above / 100))
        return error_create("the total grew by %.4g%%, which is more than --fail-above %g", diff_growth(&diff) * 100,
                            options.fail_above);
    return nullptr;
}

const struct command diff_command = {
    .name = "diff",
    .summary = "compare two profiles, and tell change from noise",
    .operands = "BEFORE AFTER",
    .example = "sonde diff profile.sonde.old profile.sonde\nsonde diff main.sonde branch.sonde --fail-above 2 --format "
               "markdown",
    .options = {diff_options, reading_options},
    .run = run_diff,
};
