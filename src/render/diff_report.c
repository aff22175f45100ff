#include "render/diff_report.h"

#include "analysis/cost_math.h"
#include "base/file.h"

#include <math.h>

enum {
    NAME,
    MODULE,
    SIGNIFICANT,
    CHANGE,
    GROWTH,
    CHANGE_SHARE,
    BEFORE,
    AFTER,
    TOTAL_CHANGE,
    TOTAL_BEFORE,
    TOTAL_AFTER,
    CALLS_CHANGE,
    CALLS_BEFORE,
    CALLS_AFTER,
    SHARE_BEFORE,
    SHARE_AFTER,
    SAMPLES_BEFORE,
    SAMPLES_AFTER,
    STATUS,
    SOURCE_FILE,
    LINE,
    DEPTH,
};

constexpr double NOTABLE_DRIFT = 0.05;
constexpr double SMALLEST_BRANCH = 0.01;
static const char *const side_names[DIFF_SIDES] = {"before", "after"};

static struct unit unit_of(const struct diff *diff)
{
    const struct diff_input *input = &diff->inputs[DIFF_AFTER];
    return (struct unit){unit_of_metric(input->profile, input->metric).name, diff->decimals};
}

static const char *metric_name(const struct diff *diff)
{
    const struct diff_input *input = &diff->inputs[DIFF_AFTER];
    return profile_text(input->profile, input->profile->metrics.items[input->metric].name);
}

static int64_t whole_change(const struct diff *diff)
{
    return cost_subtract(diff->whole[DIFF_AFTER].self, diff->whole[DIFF_BEFORE].self);
}

double diff_growth(const struct diff *diff)
{
    return whole_change(diff) ? (double)whole_change(diff) / fabs((double)diff->whole[DIFF_BEFORE].self) : 0;
}

bool diff_exceeds(const struct diff *diff, double limit)
{
    /* A growth of exactly the limit passes, however the two were rounded. */
    return limit >= 0 && diff_growth(diff) > limit * (1 + 1e-12);
}

static void append_total_change(struct buffer *out, const struct diff *diff)
{
    double growth = diff_growth(diff);
    if (growth == 0) {
        buffer_append_string(out, "The total is the same.");
        return;
    }
    int64_t amount =
        (int64_t)MIN(cost_distance(diff->whole[DIFF_AFTER].self, diff->whole[DIFF_BEFORE].self), INT64_MAX);
    buffer_printf(out, "The total %s by %s", growth > 0 ? "grew" : "shrank", format_amount(amount, unit_of(diff)).text);
    if (isfinite(growth))
        buffer_printf(out, fabs(growth) < 0.001 ? " (%+.2g%%)" : " (%+.2f%%)", growth * 100);
    buffer_append_string(out, ".");
}

char *diff_verdict(const struct diff *diff)
{
    static const char *const things[][2] = {
        {"function", "functions"}, {"module", "modules"}, {"thread", "threads"},   {"process", "processes"},
        {"file", "files"},         {"line", "lines"},     {"context", "contexts"},
    };
    struct buffer text = {};
    append_total_change(&text, diff);
    size_t count = diff->changed_rows;
    buffer_printf(&text, " %s %s changed%s.", count ? format_count(count).text : "No",
                  things[diff->grouping][count > 1], diff->method == DIFF_EXACT ? "" : " by more than noise");
    if (fabs(diff->drift - 1) >= NOTABLE_DRIFT && (diff->drift > 1) == (diff_growth(diff) > 0))
        buffer_printf(&text,
                      " Most moved together by about %+.0f%%, as they do when the machine or the workload differs.",
                      (diff->drift - 1) * 100);
    return buffer_string(&text);
}

static void add_columns(struct table *table, const struct diff *diff)
{
    static const char *const titles[] = {"Function", "Module", "Thread", "Process", "File", "Line", "Function"};
    struct unit unit = unit_of(diff), count = {"count"};
    bool is_path = diff->grouping == DIFF_BY_FILE, is_tree = diff->grouping == DIFF_BY_CONTEXT;
    enum column_audience if_flat = is_tree ? FOR_SCRIPTS : FOR_ALL, if_tree = is_tree ? FOR_ALL : FOR_SCRIPTS;
    const struct column columns[] = {
        [NAME] = {"name", titles[diff->grouping], is_path ? COLUMN_PATH : COLUMN_SYMBOL},
        [MODULE] = {"module", "Module", COLUMN_TEXT, .optional = true},
        [SIGNIFICANT] = {"significant", "Real", COLUMN_FLAG,
                         .audience = diff->method == DIFF_EXACT ? FOR_SCRIPTS : FOR_ALL},
        [CHANGE] = {"change", "Self change", COLUMN_AMOUNT, unit, .show_sign = true},
        [GROWTH] = {"growth", "Growth", COLUMN_SHARE, .audience = if_flat, .show_sign = true},
        [CHANGE_SHARE] = {"change_share", "Of all", COLUMN_SHARE, .audience = if_flat, .show_sign = true,
                          .optional = true},
        [BEFORE] = {"before", "Before", COLUMN_AMOUNT, unit, if_flat, .optional = true},
        [AFTER] = {"after", "After", COLUMN_AMOUNT, unit, if_flat, .optional = true},
        [TOTAL_CHANGE] = {"total_change", "Total change", COLUMN_AMOUNT, unit, .show_sign = true, .optional = !is_tree},
        [TOTAL_BEFORE] = {"total_before", "Total before", COLUMN_AMOUNT, unit, if_tree, .optional = true},
        [TOTAL_AFTER] = {"total_after", "Total after", COLUMN_AMOUNT, unit, if_tree, .optional = true},
        [CALLS_CHANGE] = {"calls_change", "Calls", COLUMN_AMOUNT, count, .show_sign = true},
        [CALLS_BEFORE] = {"calls_before", nullptr, COLUMN_AMOUNT, count, FOR_SCRIPTS},
        [CALLS_AFTER] = {"calls_after", nullptr, COLUMN_AMOUNT, count, FOR_SCRIPTS},
        [SHARE_BEFORE] = {"share_before", nullptr, COLUMN_SHARE, .audience = FOR_SCRIPTS},
        [SHARE_AFTER] = {"share_after", nullptr, COLUMN_SHARE, .audience = FOR_SCRIPTS},
        [SAMPLES_BEFORE] = {"samples_before", nullptr, COLUMN_AMOUNT, count, FOR_SCRIPTS},
        [SAMPLES_AFTER] = {"samples_after", nullptr, COLUMN_AMOUNT, count, FOR_SCRIPTS},
        [STATUS] = {"status", "Status", COLUMN_TEXT, .optional = true},
        [SOURCE_FILE] = {"file", nullptr, COLUMN_PATH, .audience = FOR_SCRIPTS},
        [LINE] = {"line", nullptr, COLUMN_INTEGER, .audience = FOR_SCRIPTS},
        [DEPTH] = {"depth", nullptr, COLUMN_INTEGER, .audience = FOR_SCRIPTS},
    };
    for (size_t i = 0; i < ARRAY_COUNT(columns); i++)
        table_add_column(table, columns[i]);
}

static void set_ratio(struct table *table, size_t row, size_t column, int64_t part, int64_t whole)
{
    if (whole)
        table_set_real(table, row, column, (double)part / (double)whole);
}

/* The columns for before and after follow that for the change. */
static void set_change(struct table *table, size_t row, size_t column, int64_t before, int64_t after)
{
    table_set_number(table, row, column, cost_subtract(after, before));
    table_set_number(table, row, column + 1, before);
    table_set_number(table, row, column + 2, after);
}

static void set_identity(struct table *table, size_t row, const struct diff *diff, const struct diff_row *from)
{
    const char *name = from->name;
    if (from->line)
        name = arena_printf(&table->arena, "%s:%u %s", path_base_name(from->file ? from->file : "?"), from->line, name);
    table_set_text(table, row, NAME, name);
    table_set_text(table, row, MODULE, from->module);
    table_set_text(table, row, SOURCE_FILE, from->file);
    if (from->line)
        table_set_number(table, row, LINE, from->line);
    if (diff->grouping == DIFF_BY_CONTEXT) {
        table_set_number(table, row, DEPTH, from->depth);
        vector_push(&table->depths, from->depth);
    }
}

static void add_row(struct table *table, const struct diff *diff, const struct diff_row *from)
{
    const struct diff_figures *before = &from->sides[DIFF_BEFORE], *after = &from->sides[DIFF_AFTER];
    size_t row = table_add_row(table);
    set_identity(table, row, diff, from);
    int64_t change = cost_subtract(after->self, before->self);
    table_set_number(table, row, SIGNIFICANT, diff_row_changed(from));
    table_set_number(table, row, CHANGE, change);
    set_ratio(table, row, GROWTH, change, before->self);
    set_ratio(table, row, CHANGE_SHARE, change, diff->whole[DIFF_BEFORE].self);
    for (int side = 0; side < DIFF_SIDES; side++) {
        table_set_number(table, row, BEFORE + side, from->sides[side].self);
        set_ratio(table, row, SHARE_BEFORE + side, from->sides[side].self, diff->whole[side].self);
        if (diff->whole[side].samples && diff->grouping != DIFF_BY_CONTEXT)
            table_set_number(table, row, SAMPLES_BEFORE + side, (int64_t)from->sides[side].samples);
    }
    if (from->has_total)
        set_change(table, row, TOTAL_CHANGE, before->total, after->total);
    if (from->has_calls)
        set_change(table, row, CALLS_CHANGE, (int64_t)before->calls, (int64_t)after->calls);
    /* A function that no sample happened to hit is not gone. */
    if (diff_row_changed(from))
        table_set_text(table, row, STATUS, !before->present ? "new" : !after->present ? "gone" : nullptr);
}

static bool interests_people(const struct diff *diff, const struct diff_row *row)
{
    if (diff_row_changed(row) || diff->method == DIFF_EXACT)
        return diff_row_changed(row);
    if (diff->grouping != DIFF_BY_CONTEXT)
        return row->sides[DIFF_BEFORE].self != row->sides[DIFF_AFTER].self;
    return (double)row->sides[DIFF_BEFORE].total >= SMALLEST_BRANCH * (double)diff->whole[DIFF_BEFORE].self ||
           (double)row->sides[DIFF_AFTER].total >= SMALLEST_BRANCH * (double)diff->whole[DIFF_AFTER].self;
}

/* Real changes outrank all else, and then the largest count most. 0 is of no interest to people. */
static uint64_t importance_of(const struct diff *diff, const struct diff_row *row)
{
    const struct diff_figures *before = &row->sides[DIFF_BEFORE], *after = &row->sides[DIFF_AFTER];
    if (!interests_people(diff, row))
        return 0;
    uint64_t change = MAX(cost_distance(before->self, after->self), cost_distance(before->total, after->total));
    return diff_row_changed(row) ? change | 1ULL << 63 : 1 + cost_distance(after->total, 0) / 2;
}

/* For each row, the greatest importance in it or below it. */
static uint64_t *find_importances(const struct diff *diff)
{
    uint64_t *importances = memory_zeroed(diff->rows.count, sizeof *importances);
    AUTO_FREE uint64_t *at_depth = memory_zeroed(diff->rows.count + 1, sizeof *at_depth);
    for (size_t id = diff->rows.count; id-- > 0;) {
        uint64_t *siblings = &at_depth[diff->rows.items[id].depth], *children = siblings + 1;
        uint64_t own = importance_of(diff, &diff->rows.items[id]);
        importances[id] = MAX(own, *children);
        *siblings = MAX(*siblings, importances[id]);
        *children = 0;
    }
    return importances;
}

static void fill_table(struct table *table, const struct diff_report *report, bool for_people)
{
    const struct diff *diff = report->diff;
    add_columns(table, diff);
    AUTO_FREE uint64_t *importances = find_importances(diff);
    bool is_tree = diff->grouping == DIFF_BY_CONTEXT, takes_first = !is_tree && !report->sort && report->row_limit;
    for (size_t id = 0; id < diff->rows.count; id++) {
        if (for_people && importances[id] == 0)
            continue;
        if (takes_first && table->order.count == report->row_limit) {
            table->omitted_rows++;
            continue;
        }
        importances[table->order.count] = importances[id];
        add_row(table, diff, &diff->rows.items[id]);
    }
    if (is_tree)
        table_keep_heaviest(table, importances, report->row_limit);
}

static void append_amount(struct buffer *out, const struct diff *diff, enum diff_side side)
{
    buffer_append_string(out, format_amount(diff->whole[side].self, unit_of(diff)).text);
    if (diff->whole[side].samples)
        buffer_printf(out, " in %s samples", format_count(diff->whole[side].samples).text);
}

/* Counts differ for reasons that are not the program's when these do. Null if none does. */
static const char *differing_setting(const struct diff *diff)
{
    static const char *const settings[] = {"qemu_version", "qemu_cpu", "sampler"};
    for (size_t i = 0; i < ARRAY_COUNT(settings); i++) {
        const char *before = profile_property(diff->inputs[DIFF_BEFORE].profile, settings[i]);
        const char *after = profile_property(diff->inputs[DIFF_AFTER].profile, settings[i]);
        if (before && after && strcmp(before, after) != 0)
            return settings[i];
    }
    return nullptr;
}

static char *describe_outcome(const struct diff_report *report)
{
    AUTO_FREE char *verdict = diff_verdict(report->diff);
    struct buffer text = {};
    buffer_append_string(&text, verdict);
    const char *setting = differing_setting(report->diff);
    if (setting)
        buffer_printf(&text, " The runs differ in their %s, which can change the figures by itself.", setting);
    if (report->fail_above >= 0)
        buffer_printf(&text, " The total is %s the limit of %+g%%.",
                      diff_exceeds(report->diff, report->fail_above) ? "above" : "within", report->fail_above * 100);
    return buffer_string(&text);
}

static void write_text(const struct diff_report *report, const struct table *table, FILE *out)
{
    const struct diff *diff = report->diff;
    struct terminal terminal = terminal_of(out);
    for (int side = 0; side < DIFF_SIDES; side++) {
        AUTO_VECTOR struct buffer line = {};
        buffer_printf(&line, "%s, %s ", diff->inputs[side].label, metric_name(diff));
        append_amount(&line, diff, side);
        terminal_print_wrapped(&terminal, STYLE_PLAIN,
                               side == DIFF_BEFORE ? "Before: " : "After:  ", buffer_string(&line));
    }
    AUTO_FREE char *outcome = describe_outcome(report);
    terminal_print_wrapped(&terminal, STYLE_BOLD, "", outcome);
    fputs(table->order.count ? "\n" : "", out);
    table_write_text(table, &terminal);
}

static void write_markdown(const struct diff_report *report, const struct table *table, FILE *out)
{
    const struct diff *diff = report->diff;
    AUTO_FREE char *outcome = describe_outcome(report);
    fprintf(out, "**%s**\n\n", outcome);
    for (int side = 0; side < DIFF_SIDES; side++) {
        AUTO_VECTOR struct buffer amount = {};
        append_amount(&amount, diff, side);
        fputs(side == DIFF_BEFORE ? "- Before: " : "- After: ", out);
        markdown_write_text(diff->inputs[side].label, out);
        fputs(", ", out);
        markdown_write_text(metric_name(diff), out);
        fprintf(out, " %s\n", buffer_string(&amount));
    }
    fputs(table->order.count ? "\n" : "", out);
    table_write_markdown(table, out);
    if (table_unwritten_rows(table))
        fprintf(out, "\n… and %s more.\n", format_count(table_unwritten_rows(table)).text);
}

static void write_json(const struct diff_report *report, const struct table *table, FILE *out)
{
    static const char *const methods[] = {"exact", "sampled", "measured"};
    const struct diff *diff = report->diff;
    struct json json = {out};
    json_begin_object(&json, nullptr);
    json_string(&json, "metric", metric_name(diff));
    json_string(&json, "unit", unit_of(diff).name);
    json_string(&json, "method", methods[diff->method]);
    for (int side = 0; side < DIFF_SIDES; side++) {
        json_begin_object(&json, side_names[side]);
        json_string(&json, "file", diff->inputs[side].label);
        json_fixed(&json, "total", diff->whole[side].self, diff->decimals);
        if (diff->whole[side].samples)
            json_integer(&json, "samples", (int64_t)diff->whole[side].samples);
        json_end_object(&json);
    }
    json_fixed(&json, "change", whole_change(diff), diff->decimals);
    if (isfinite(diff_growth(diff)))
        json_real(&json, "growth", diff_growth(diff));
    if (diff->method != DIFF_EXACT)
        json_real(&json, "drift", diff->drift - 1);
    json_integer(&json, "significant_rows", (int64_t)diff->changed_rows);
    if (report->fail_above >= 0)
        json_bool(&json, "failed", diff_exceeds(diff, report->fail_above));
    AUTO_FREE char *outcome = describe_outcome(report);
    json_string(&json, "verdict", outcome);
    table_write_json(table, &json, "rows");
    json_end_object(&json);
    fputc('\n', out);
}

struct error *diff_report_write(const struct diff_report *report, enum table_format format, FILE *out)
{
    CLEANUP(table_deinit) struct table table = {.row_limit = report->row_limit};
    fill_table(&table, report, format == TABLE_TEXT || format == TABLE_MARKDOWN);
    if (report->sort)
        TRY(table_sort(&table, report->sort));
    if (format == TABLE_TEXT)
        write_text(report, &table, out);
    else if (format == TABLE_MARKDOWN)
        write_markdown(report, &table, out);
    else if (format == TABLE_JSON)
        write_json(report, &table, out);
    else
        table_write_csv(&table, out);
    return nullptr;
}
