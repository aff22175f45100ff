#include "render/mix_report.h"

#include "analysis/cost_math.h"
#include "render/summary.h"

enum { NAME, SHARE, SELF, SAMPLES, FUNCTION, MODULE, PROCESS, THREAD, PID, TID, ORIGIN, VECTOR_SHARE, FLOAT_SHARE };
enum { PART_NAME_WIDTH = 60 };

static void add_columns(struct table *table, const struct mix_report *report, const char *amount_key)
{
    static const char *const titles[] = {"Mnemonic", "Class", "Extension", "Instruction"};
    const struct column columns[] = {
        [NAME] = {"name", titles[report->grouping], COLUMN_SYMBOL},
        [SHARE] = {"share", "Self%", COLUMN_SHARE, .audience = FOR_PEOPLE},
        [SELF] = {amount_key, "Self", COLUMN_AMOUNT, unit_of_metric(report->profile, report->metric)},
        [SAMPLES] = {"samples", nullptr, COLUMN_AMOUNT, .audience = FOR_SCRIPTS},
        [FUNCTION] = {"function", "Function", COLUMN_SYMBOL},
        [MODULE] = {"module", "Module", COLUMN_TEXT},
        [PROCESS] = {"process", "Process", COLUMN_TEXT},
        [THREAD] = {"thread", "Thread", COLUMN_TEXT},
        [PID] = {"pid", "PID", COLUMN_INTEGER},
        [TID] = {"tid", "TID", COLUMN_INTEGER},
        [ORIGIN] = {"origin", "From", COLUMN_PATH},
        [VECTOR_SHARE] = {"vector_share", nullptr, COLUMN_SHARE},
        [FLOAT_SHARE] = {"float_vector_share", nullptr, COLUMN_SHARE},
    };
    for (size_t i = 0; i < ARRAY_COUNT(columns); i++)
        table_add_column(table, columns[i]);
}

static void set_owner(struct table *table, size_t row, const struct mix_report *report, uint32_t owner)
{
    const struct profile *profile = report->profile;
    enum mix_split split = report->split;
    if (split == MIX_PER_FUNCTION) {
        table_set_text(table, row, FUNCTION, profile_function_name(profile, owner));
        owner = profile->functions.items[owner].module;
    } else if (split == MIX_PER_THREAD) {
        table_set_text(table, row, THREAD, profile_text(profile, profile->threads.items[owner].name));
        table_set_number(table, row, TID, profile->threads.items[owner].tid);
        owner = profile->threads.items[owner].process;
    }
    if (split == MIX_PER_FUNCTION || split == MIX_PER_MODULE) {
        table_set_text(table, row, MODULE, profile_module_name(profile, owner));
    } else if (split != MIX_PER_PROFILE) {
        table_set_text(table, row, PROCESS, profile_text(profile, profile->processes.items[owner].name));
        table_set_number(table, row, PID, profile->processes.items[owner].pid);
        table_set_text(table, row, ORIGIN, profile_text(profile, profile->processes.items[owner].origin));
    }
}

static size_t add_row(struct table *table, const struct mix_report *report, const struct mix_row *figures,
                      int64_t whole)
{
    size_t row = table_add_row(table);
    table_set_text(table, row, NAME, figures->name);
    table_set_real(table, row, SHARE, cost_share(figures->self, whole));
    table_set_number(table, row, SELF, figures->self);
    if (report->mix->samples)
        table_set_number(table, row, SAMPLES, (int64_t)figures->samples);
    return row;
}

static void fill_all_rows(struct table *table, const struct mix_report *report)
{
    add_columns(table, report, "self");
    vector_for_each (figures, &report->mix->rows)
        set_owner(table, add_row(table, report, figures, report->mix->total), report,
                  report->mix->parts.items[figures->part].owner);
    if (report->split != MIX_PER_PROFILE)
        error_destroy(table_sort(table, "self"));
    table->row_limit = report->row_limit;
}

/* Appends nothing if there is no arithmetic. */
static void append_vector_use(struct buffer *out, const struct vector_use *use)
{
    if (use->arithmetic)
        buffer_printf(out, "%s of arithmetic is vector", format_share(cost_share(use->vector, use->arithmetic)).text);
    if (use->float_arithmetic)
        buffer_printf(out, " (%s of floating-point arithmetic)",
                      format_share(cost_share(use->float_vector, use->float_arithmetic)).text);
}

static void collect_notes(const struct mix_report *report, struct arena *arena, string_vector *notes)
{
    static const char *const reasons[MIX_GAP_COUNT] = {
        [MIX_GAP_NO_ADDRESS] = "is known only by function or line; `sonde record` and `sonde emulate` see instructions",
        [MIX_GAP_NO_BYTES] = "is in the kernel, JIT code or a binary that was not found; --symbols can find one",
        [MIX_GAP_UNDECODED] = "is in instructions that the disassembler does not know",
        [MIX_GAP_HIDDEN] = "is in code that the selection hides",
    };
    const struct mix *mix = report->mix;
    for (int gap = MIX_GAP_NONE + 1; gap < MIX_GAP_COUNT; gap++)
        if (mix->gaps[gap])
            vector_push(notes, arena_printf(arena, "%s of the cost %s.",
                                            format_share(cost_share(mix->gaps[gap], mix->total)).text, reasons[gap]));
    if (mix->decoder_problem)
        vector_push(notes, arena_printf(arena, "ARM instructions cannot be named: %s.", mix->decoder_problem));
    if (!report->profile->metrics.items[report->metric].exact && mix->gaps[MIX_GAP_NONE])
        vector_push(notes, "These are samples: cost lands just after a slow instruction, not on it. `sonde emulate` "
                           "counts exactly.");
}

static void print_part_heading(const struct terminal *terminal, const struct mix_report *report,
                               const struct mix_part *part)
{
    CLEANUP(table_deinit) struct table owner = {};
    add_columns(&owner, report, "self");
    set_owner(&owner, table_add_row(&owner), report, part->owner);
    AUTO_VECTOR struct buffer text = {};
    static const int shown[] = {FUNCTION, MODULE, THREAD, TID, PROCESS, PID, ORIGIN};
    for (size_t i = 0; i < ARRAY_COUNT(shown); i++) {
        const struct table_column *column = &owner.columns.items[shown[i]];
        const struct cell *cell = column_cell(column, 0);
        if (cell)
            buffer_append_string(&text, text.count ? ", " : "");
        if (cell && column_holds_text(column->spec.kind))
            text_append_symbol(&text, cell->text, terminal->width ? PART_NAME_WIDTH : SIZE_MAX);
        else if (cell)
            buffer_printf(&text, "%s %d", column->spec.key, (int)cell->number);
    }
    buffer_printf(&text, ": %s (%s)", format_amount(part->total, owner.columns.items[SELF].spec.unit).text,
                  format_share(cost_share(part->total, report->mix->total)).text);
    terminal_print_wrapped(terminal, STYLE_BOLD, "", buffer_string(&text));
}

static void print_vector_use(const struct terminal *terminal, const struct vector_use *use)
{
    AUTO_VECTOR struct buffer text = {};
    append_vector_use(&text, use);
    if (text.count)
        terminal_print_wrapped(terminal, STYLE_CYAN, "", buffer_string(&text));
}

static void write_text(const struct mix_report *report, const struct quality *totals, const string_vector *notes,
                       FILE *out)
{
    const struct mix *mix = report->mix;
    struct terminal terminal = terminal_of(out);
    summary_print_heading(&terminal, report->profile, report->metric, totals);
    print_vector_use(&terminal, &mix->vector_use);
    size_t shown = report->part_limit ? MIN(report->part_limit, mix->parts.count) : mix->parts.count;
    for (size_t id = 0; id < shown; id++) {
        const struct mix_part *part = &mix->parts.items[id];
        fputc('\n', out);
        if (report->split != MIX_PER_PROFILE) {
            print_part_heading(&terminal, report, part);
            print_vector_use(&terminal, &part->vector_use);
        }
        CLEANUP(table_deinit) struct table table = {.row_limit = report->row_limit};
        add_columns(&table, report, "self");
        for (size_t i = 0; i < part->row_count; i++)
            add_row(&table, report, &mix->rows.items[part->first_row + i], part->total);
        table_write_text(&table, &terminal);
    }
    if (shown < mix->parts.count)
        fprintf(out, "\n… and %s more; -n 0 shows all\n", format_count(mix->parts.count - shown).text);
    fputs(notes->count ? "\n" : "", out);
    vector_for_each (note, notes)
        terminal_print_wrapped(&terminal, STYLE_PLAIN, "Note: ", *note);
}

static void set_vector_use(struct table *table, size_t row, const struct vector_use *use)
{
    if (use->arithmetic)
        table_set_real(table, row, VECTOR_SHARE, cost_share(use->vector, use->arithmetic));
    if (use->float_arithmetic)
        table_set_real(table, row, FLOAT_SHARE, cost_share(use->float_vector, use->float_arithmetic));
}

static void write_json(const struct mix_report *report, const struct quality *totals, const struct table *rows,
                       const string_vector *notes, FILE *out)
{
    struct json json = {out};
    json_begin_object(&json, nullptr);
    summary_write_json_totals(&json, report->profile, report->metric, totals);
    json_bool(&json, "exact", report->profile->metrics.items[report->metric].exact);
    CLEANUP(table_deinit) struct table whole = {};
    add_columns(&whole, report, "total");
    set_vector_use(&whole, table_add_row(&whole), &report->mix->vector_use);
    table_write_json_members(&whole, 0, &json);
    table_write_json(rows, &json, "rows");
    if (report->split != MIX_PER_PROFILE) {
        CLEANUP(table_deinit) struct table parts = {};
        add_columns(&parts, report, "total");
        vector_for_each (part, &report->mix->parts) {
            size_t row = table_add_row(&parts);
            set_owner(&parts, row, report, part->owner);
            table_set_number(&parts, row, SELF, part->total);
            set_vector_use(&parts, row, &part->vector_use);
        }
        table_write_json(&parts, &json, "parts");
    }
    json_break_line(&json);
    json_begin_array(&json, "notes");
    vector_for_each (note, notes)
        json_string(&json, nullptr, *note);
    json_end_array(&json);
    json_end_object(&json);
    fputc('\n', out);
}

static void write_markdown(const struct mix_report *report, const struct table *rows, FILE *out)
{
    AUTO_VECTOR struct buffer text = {};
    append_vector_use(&text, &report->mix->vector_use);
    if (text.count)
        fprintf(out, "%s.\n\n", buffer_string(&text));
    table_write_markdown(rows, out);
}

void mix_report_write(const struct mix_report *report, enum table_format format, FILE *out)
{
    const struct quality totals = {.total = report->mix->total, .samples = report->mix->samples};
    CLEANUP(table_deinit) struct table rows = {};
    AUTO_VECTOR string_vector notes = {};
    collect_notes(report, &rows.arena, &notes);
    if (format == TABLE_TEXT) {
        write_text(report, &totals, &notes, out);
        return;
    }
    fill_all_rows(&rows, report);
    if (format == TABLE_JSON)
        write_json(report, &totals, &rows, &notes, out);
    else if (format == TABLE_CSV)
        table_write_csv(&rows, out);
    else
        write_markdown(report, &rows, out);
}
