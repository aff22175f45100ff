#include "analysis/find_function.h"
#include "cli/console.h"
#include "cli/reading.h"
#include "render/report_tables.h"
#include "render/report_trees.h"
#include "render/summary.h"

#include <unistd.h>

enum { USUAL_TEXT_ROWS = 30, USUAL_TEXT_CALLERS = 10 };
constexpr double USUAL_TREE_PERCENT = 1;
constexpr uint64_t ROWS_NOT_GIVEN = UINT64_MAX;

static struct {
    int by, format;
    bool tree, callers, never_run;
    const char *function, *sort;
    uint64_t rows, max_depth;
    double min_percent;
    struct row_filter filter;
} options = {.rows = UINT64_MAX, .min_percent = -1};

static const struct option_spec report_options[] = {
    {"by", 0, OPTION_CHOICE, &options.by, "function|module|thread|process|file|line|address|segment", "what a row is"},
    {"tree", 0, OPTION_FLAG, &options.tree, nullptr, "the call tree, from the roots down"},
    {"callers", 0, OPTION_FLAG, &options.callers, nullptr, "the call tree, from the hot spots outwards"},
    {"function", 0, OPTION_STRING, &options.function, "NAME", "one function, with its callers and callees"},
    {"module", 0, OPTION_STRING, &options.filter.module, "NAME", "list only rows in this module"},
    {"file", 0, OPTION_STRING, &options.filter.file, "NAME", "list only rows in this source file"},
    {"never-run", 0, OPTION_FLAG, &options.never_run, nullptr, "the functions that `emulate` never reached"},
    {"sort", 0, OPTION_STRING, &options.sort, "KEY", "order by a column, such as total or calls"},
    {"rows", 'n', OPTION_COUNT, &options.rows, "ROWS", "how many rows; 0 for all"},
    {"min-percent", 0, OPTION_REAL, &options.min_percent, "P", "gather or prune smaller rows"},
    {"max-depth", 0, OPTION_COUNT, &options.max_depth, "N", "how many levels of a tree"},
    {"format", 0, OPTION_CHOICE, &options.format, "text|json|csv", "the form of the output"},
    {},
};

/* One function's page has its callers and callees beside its row. */
struct report {
    struct table rows, callers, callees;
    bool is_function_page;
    struct call_tree tree;
    bool streams_tree; /* Its rows are made as they are written, since an inverted tree can have billions. */
};

static void report_deinit(struct report *report)
{
    table_deinit(&report->rows);
    table_deinit(&report->callers);
    table_deinit(&report->callees);
    call_tree_deinit(&report->tree);
}

static struct error *check_options()
{
    enum grouping grouping;
    bool of_frames = report_grouping(options.by, &grouping), is_tree = options.tree || options.callers;
    if (options.tree + options.callers + options.never_run + !!options.function > 1)
        return error_usage("choose one of --tree, --callers, --function and --never-run; --focus narrows a tree");
    if (is_tree && !of_frames)
        return error_usage("a tree is made of frames; for one thread's or process's tree, use --thread or --pid");
    if (is_tree && (options.sort || options.filter.module || options.filter.file))
        return error_usage("--sort, --module and --file are for flat tables; --focus narrows a tree");
    if (options.never_run && options.by != BY_FUNCTION)
        return error_usage("--never-run lists functions; leave out --by");
    if (!is_tree && options.max_depth)
        return error_usage("--max-depth goes with --tree or --callers");
    if (!of_frames && (options.filter.file || (options.filter.module && options.by != BY_SEGMENT)))
        return error_usage("--module and --file choose rows of code; --focus narrows the other tables");
    if (options.by == BY_MODULE && options.filter.file)
        return error_usage("--file cannot choose among modules; use --by file");
    if (options.function && options.by != BY_FUNCTION && options.by != BY_LINE && options.by != BY_ADDRESS)
        return error_usage("--function goes with --by line or --by address, or alone");
    return nullptr;
}

static void add_tree_rows(struct table *table, void *tree)
{
    bool is_text = options.format == TABLE_TEXT, rows_given = options.rows != ROWS_NOT_GIVEN;
    double usual_percent = is_text && !rows_given ? USUAL_TREE_PERCENT : 0;
    struct tree_options shape = {(options.min_percent < 0 ? usual_percent : options.min_percent) / 100,
                                 options.max_depth, rows_given ? options.rows : 0, is_text};
    if (options.callers && is_text && !options.max_depth)
        shape.max_depth = USUAL_TEXT_CALLERS;
    if (options.callers)
        report_tree_fill_callers(table, tree, &shape);
    else
        report_tree_fill(table, tree, &shape);
}

static void fill_tree(struct report *report, struct loaded_profile *loaded)
{
    enum grouping grouping;
    report_grouping(options.by, &grouping);
    call_tree_init(&report->tree, &loaded->profile, loaded->metric, grouping);
    report->streams_tree = options.format != TABLE_TEXT && (options.rows == ROWS_NOT_GIVEN || options.rows == 0);
    if (!report->streams_tree)
        add_tree_rows(&report->rows, &report->tree);
}

static struct error *fill_function(struct report *report, struct loaded_profile *loaded)
{
    CLEANUP(flat_profile_deinit) struct flat_profile flat;
    flat_profile_init(&flat, &loaded->profile, loaded->metric, GROUP_FUNCTION);
    TRY(find_function(&loaded->profile, &flat, options.function, &options.filter.function));
    options.filter.by_function = true;
    if (options.by != BY_FUNCTION) {
        report_table_fill(&report->rows, &loaded->profile, loaded->metric, options.by, &options.filter);
        return nullptr;
    }
    report->is_function_page = true;
    report_table_fill_flat(&report->rows, &flat,
                           &(struct row_filter){.by_function = true, .function = options.filter.function});
    vector_for_each (column, &report->rows.columns)
        if (column->spec.audience == FOR_SCRIPTS)
            column->spec.audience = FOR_ALL;
    AUTO_VECTOR flat_edge_vector edges = {};
    flat_edges_collect(&flat, options.filter.function, &edges);
    report_table_fill_edges(&report->callers, &flat, &edges, options.filter.function, true);
    report_table_fill_edges(&report->callees, &flat, &edges, options.filter.function, false);
    return nullptr;
}

static void explain_empty_table(struct profile *profile)
{
    if (options.filter.module)
        profile_add_note(profile, false, "No row is in the module '%s'%s; --by module lists the modules.",
                         options.filter.module, options.filter.file ? " and that file" : "");
    else if (options.filter.file)
        profile_add_note(profile, false, "No row is in the file '%s'; --by file lists the files.", options.filter.file);
    else if (options.never_run)
        profile_add_note(profile, false, "Every function that the program's symbols name ran.");
}

static struct error *fill_report(struct report *report, struct loaded_profile *loaded)
{
    if (options.tree || options.callers) {
        fill_tree(report, loaded);
        return nullptr;
    }
    uint64_t usual_rows = options.format == TABLE_TEXT && !options.never_run ? USUAL_TEXT_ROWS : 0;
    report->rows.row_limit = report->callers.row_limit = report->callees.row_limit =
        options.rows == ROWS_NOT_GIVEN ? usual_rows : options.rows;
    options.filter.max_rows = options.sort ? 0 : report->rows.row_limit;
    options.filter.min_share = MAX(options.min_percent, 0) / 100;
    if (options.function) {
        TRY(fill_function(report, loaded));
    } else if (options.never_run) {
        report_table_fill_never_run(&report->rows, &loaded->profile, &options.filter);
        const char *source = profile_text(&loaded->profile, loaded->profile.run.source);
        if (report->rows.order.count == 0 && strcmp(source, "emulate") != 0)
            return error_create("this profile does not say which functions never ran; `sonde emulate` does");
    } else {
        report_table_fill(&report->rows, &loaded->profile, loaded->metric, options.by, &options.filter);
    }
    if (report->rows.order.count == 0)
        explain_empty_table(&loaded->profile);
    if (options.by == BY_SEGMENT && loaded->profile.segments.count == 0)
        profile_add_note(&loaded->profile, false, "This profile does not say where its modules lay; try --by module.");
    return options.sort ? table_sort(&report->rows, options.sort) : nullptr;
}

static void write_text(const struct report *report, const struct loaded_profile *loaded, const struct quality *quality)
{
    struct terminal terminal = terminal_of(stdout);
    summary_print_heading(&terminal, &loaded->profile, loaded->metric, quality);
    const struct table *tables[] = {&report->rows, &report->callers, &report->callees};
    for (size_t i = 0; i < ARRAY_COUNT(tables); i++) {
        fputs(tables[i]->order.count ? "\n" : "", stdout);
        if (i == 0 && report->is_function_page)
            table_write_fields(tables[i], 0, &terminal);
        else
            table_write_text(tables[i], &terminal);
    }
    putchar('\n');
    summary_print_verdict(&terminal, &loaded->profile, loaded->metric, quality, false);
}

static void write_json(struct report *report, const struct loaded_profile *loaded, const struct quality *quality)
{
    struct json json = {stdout};
    json_begin_object(&json, nullptr);
    summary_write_json_totals(&json, &loaded->profile, loaded->metric, quality);
    if (report->streams_tree)
        table_stream_json(add_tree_rows, &report->tree, &json, "rows");
    else
        table_write_json(&report->rows, &json, "rows");
    if (report->is_function_page) {
        table_write_json(&report->callers, &json, "callers");
        table_write_json(&report->callees, &json, "callees");
    }
    summary_write_json_verdict(&json, &loaded->profile, quality);
    json_end_object(&json);
    putchar('\n');
}

static void write_csv(struct report *report)
{
    if (report->is_function_page) {
        table_append_rows(&report->rows, &report->callers, "relation", "caller");
        table_append_rows(&report->rows, &report->callees, "relation", "callee");
        report->rows.row_limit = 0;
    }
    if (report->streams_tree)
        table_stream_csv(add_tree_rows, &report->tree, stdout);
    else
        table_write_csv(&report->rows, stdout);
}

static enum place_detail detail_needed()
{
    if (options.by == BY_ADDRESS || options.by == BY_SEGMENT)
        return DETAIL_ADDRESSES;
    return options.by == BY_FILE || options.by == BY_LINE ? DETAIL_LINES : DETAIL_FUNCTIONS;
}

static struct error *run_report(struct invocation *invocation)
{
    const char *path;
    TRY(check_options());
    TRY(reading_path(invocation, &path));
    if ((options.tree || options.callers) && !strpbrk(path, "/.-") && access(path, F_OK) != 0)
        return error_create("there is no file '%s'; for the tree of one function, put --focus before it", path);
    CLEANUP(loaded_profile_deinit)
    struct loaded_profile loaded = {.detail = detail_needed(), .shows_notes = options.format == TABLE_TEXT};
    TRY(loaded_profile_read(&loaded, path));
    CLEANUP(quality_deinit) struct quality quality = {};
    quality_init(&quality, &loaded.profile, loaded.metric);
    CLEANUP(report_deinit) struct report report = {};
    TRY(fill_report(&report, &loaded));
    console_clear_progress();
    if (options.format == TABLE_TEXT)
        write_text(&report, &loaded, &quality);
    else if (options.format == TABLE_JSON)
        write_json(&report, &loaded, &quality);
    else
        write_csv(&report);
    return nullptr;
}

const struct command report_command = {
    .name = "report",
    .summary = "show where the cost went, as a table or a tree",
    .operands = "[FILE]",
    .example = "sonde report --tree --no-system\nsonde report perf.data --by line --function parse",
    .options = {report_options, reading_options},
    .run = run_report,
};
