#include "render/annotation_report.h"
#include "render/summary.h"

enum {
    KIND,
    SHARE,
    ADDRESS,
    SOURCE_FILE,
    LINE,
    SELF,
    INLINED,
    TOTAL,
    TEXT,
    TARGET,
    TARGET_ADDRESS,
    FUNCTION,
    INLINED_FILE,
    INLINED_LINE,
    SOURCE_STATE,
};

/* Each kind of row goes to its own array in JSON, and all go to one table otherwise. */
struct tables {
    const struct annotation_report *report;
    bool for_json, folded;
    struct table lines, inlined_lines, instructions;
};

static void add_columns(struct table *table, struct unit unit)
{
    const struct column columns[] = {
        [KIND] = {"kind", "Kind", COLUMN_TEXT},
        [SHARE] = {"share", "Share", COLUMN_SHARE, .audience = FOR_PEOPLE},
        [ADDRESS] = {"address", "Address", COLUMN_ADDRESS},
        [SOURCE_FILE] = {"file", "File", COLUMN_PATH, .audience = FOR_SCRIPTS},
        [LINE] = {"line", "Line", COLUMN_INTEGER},
        [SELF] = {"self", nullptr, COLUMN_AMOUNT, unit, FOR_SCRIPTS},
        [INLINED] = {"inlined", nullptr, COLUMN_AMOUNT, unit, FOR_SCRIPTS},
        [TOTAL] = {"total", "Total", COLUMN_AMOUNT, unit},
        [TEXT] = {"text", "Text", COLUMN_TEXT},
        [TARGET] = {"target", "Target", COLUMN_SYMBOL},
        [TARGET_ADDRESS] = {"target_address", nullptr, COLUMN_ADDRESS, .audience = FOR_SCRIPTS},
        [FUNCTION] = {"inlined_function", "Inlined from", COLUMN_SYMBOL},
        [INLINED_FILE] = {"inlined_file", nullptr, COLUMN_PATH, .audience = FOR_SCRIPTS},
        [INLINED_LINE] = {"inlined_line", nullptr, COLUMN_INTEGER, .audience = FOR_SCRIPTS},
        [SOURCE_STATE] = {"source_is_newer", nullptr, COLUMN_FLAG, .audience = FOR_SCRIPTS},
    };
    for (size_t i = 0; i < ARRAY_COUNT(columns); i++)
        table_add_column(table, columns[i]);
}

static size_t add_row(const struct tables *tables, struct table *table, const char *kind, struct annotated_cost cost)
{
    size_t row = table_add_row(table);
    int64_t whole = tables->report->annotation->cost.total;
    table_set_text(table, row, KIND, tables->for_json ? nullptr : kind);
    if (whole && cost.total)
        table_set_real(table, row, SHARE, (double)cost.total / (double)whole);
    table_set_number(table, row, SELF, cost.self);
    table_set_number(table, row, INLINED, cost.inlined);
    table_set_number(table, row, TOTAL, cost.total);
    return row;
}

/* The line's column follows the file's. */
static void set_position(struct table *table, size_t row, size_t file_column, const struct source_file *file,
                         uint32_t line)
{
    table_set_text(table, row, file_column, file ? file->path : nullptr);
    if (line)
        table_set_number(table, row, file_column + 1, line);
}

static void add_listing(struct tables *tables, const struct annotated_listing *listing)
{
    const struct annotation *annotation = tables->report->annotation;
    const struct profile *profile = tables->report->profile;
    bool is_own = listing->function == annotation->function;
    struct table *table = is_own || !tables->for_json ? &tables->lines : &tables->inlined_lines;
    for (size_t i = 0; i < listing->line_count; i++) {
        const struct annotated_line *line = &annotation->lines.items[listing->first_line + i];
        if (line->cold && tables->folded)
            continue;
        size_t row = add_row(tables, table, is_own ? "line" : "inlined_line", line->cost);
        set_position(table, row, SOURCE_FILE, listing->file, line->number);
        table_set_text(table, row, TEXT, line->text);
        table_set_text(table, row, TARGET,
                       line->callee == NO_ID ? nullptr : profile_function_name(profile, line->callee));
        table_set_text(table, row, FUNCTION, is_own ? nullptr : profile_function_name(profile, listing->function));
        if (listing->file->state == SOURCE_NEWER)
            table_set_number(table, row, SOURCE_STATE, true);
    }
}

static void add_instruction(struct tables *tables, const struct annotated_instruction *instruction)
{
    struct table *table = tables->for_json ? &tables->instructions : &tables->lines;
    size_t row = add_row(tables, table, "instruction", instruction->cost);
    table_set_number(table, row, ADDRESS, (int64_t)instruction->address);
    set_position(table, row, SOURCE_FILE, instruction->file, instruction->line);
    table_set_text(table, row, TEXT, instruction->text);
    table_set_text(table, row, TARGET, instruction->comment);
    if (instruction->jumps_within)
        table_set_number(table, row, TARGET_ADDRESS, (int64_t)instruction->target);
    table_set_text(table, row, FUNCTION, instruction->inlined_function);
    set_position(table, row, INLINED_FILE, instruction->inlined_file, instruction->inlined_line);
}

static void write_json_function(struct json *json, const struct annotation_report *report)
{
    const struct annotation *annotation = report->annotation;
    const struct profile *profile = report->profile;
    const struct function *function = &profile->functions.items[annotation->function];
    unsigned decimals = profile->metrics.items[report->metric].decimals;
    json_break_line(json);
    json_begin_object(json, "function");
    json_string(json, "name", profile_function_name(profile, annotation->function));
    json_string(json, "module", profile_module_name(profile, function->module));
    json_fixed(json, "self", annotation->cost.self, decimals);
    json_fixed(json, "inlined", annotation->cost.inlined, decimals);
    json_fixed(json, "total", annotation->cost.total, decimals);
    if (function->file)
        json_string(json, "file", profile_text(profile, function->file));
    if (function->line)
        json_integer(json, "line", function->line);
    if (annotation->has_address)
        json_string(json, "address", format_address(annotation->address).text);
    if (annotation->section) {
        json_string(json, "section", annotation->section);
        json_string(json, "section_offset", format_address(annotation->section_offset).text);
        json_string(json, "file_offset", format_address(annotation->file_offset).text);
    }
    json_end_object(json);
}

static void write_json(const struct tables *tables, FILE *out)
{
    const struct annotation_report *report = tables->report;
    struct json json = {out};
    json_begin_object(&json, nullptr);
    summary_write_json_totals(&json, report->profile, report->metric, &report->totals);
    write_json_function(&json, report);
    if (report->shows_source) {
        table_write_json(&tables->lines, &json, "lines");
        table_write_json(&tables->inlined_lines, &json, "inlined_lines");
    }
    if (report->shows_assembly)
        table_write_json(&tables->instructions, &json, "instructions");
    json_break_line(&json);
    json_begin_array(&json, "notes");
    vector_for_each (note, &report->annotation->notes)
        json_string(&json, nullptr, *note);
    json_end_array(&json);
    json_end_object(&json);
    fputc('\n', out);
}

void annotation_write_tables(const struct annotation_report *report, enum table_format format, FILE *out)
{
    struct tables tables = {report, format == TABLE_JSON, format == TABLE_MARKDOWN && !report->unfolded};
    struct table *all[] = {&tables.lines, &tables.inlined_lines, &tables.instructions};
    for (size_t i = 0; i < ARRAY_COUNT(all); i++)
        add_columns(all[i], unit_of_metric(report->profile, report->metric));
    vector_for_each (listing, &report->annotation->listings)
        if (report->shows_source)
            add_listing(&tables, listing);
    vector_for_each (instruction, &report->annotation->instructions)
        if (report->shows_assembly && !(instruction->cold && tables.folded))
            add_instruction(&tables, instruction);
    if (format == TABLE_JSON)
        write_json(&tables, out);
    else
        (format == TABLE_CSV ? table_write_csv : table_write_markdown)(&tables.lines, out);
    for (size_t i = 0; i < ARRAY_COUNT(all); i++)
        table_deinit(all[i]);
}
