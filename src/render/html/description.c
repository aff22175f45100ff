/* The page's block of JSON: the run, its metrics with their tables, and the names behind every id. */
#include "analysis/mix.h"
#include "render/diff_report.h"
#include "render/html/page.h"
#include "render/report_tables.h"
#include "render/summary.h"

enum { SHORT_NAME_WIDTH = 80, BRIEF_NAME_WIDTH = 26, MOST_MARKS = 20000 };
/* Module 0 holds the made-up functions. Outside a comparison, the profile's modules follow it in order. */
enum { FIRST_MODULE = 1 };

static void write_table_column(struct json *json, const struct column *spec)
{
    static const char *const kinds[] = {
        [COLUMN_INTEGER] = "integer", [COLUMN_AMOUNT] = "amount", [COLUMN_ADDRESS] = "address", [COLUMN_FLAG] = "flag"};
    json_begin_object(json, nullptr);
    json_string(json, "key", spec->key);
    json_string(json, "title", spec->title ? spec->title : "");
    json_string(json, "kind", spec->kind < ARRAY_COUNT(kinds) && kinds[spec->kind] ? kinds[spec->kind] : "text");
    json_string(json, "unit", spec->unit.name ? spec->unit.name : "count");
    json_integer(json, "decimals", spec->unit.decimals);
    json_end_object(json);
}

static void write_table(struct json *json, const char *key, const struct page_metric *metric, enum report_by by)
{
    CLEANUP(table_deinit) struct table table = {};
    report_table_fill(&table, metric->source->profile, metric->metric, by, &(struct row_filter){});
    json_begin_object(json, key);
    json_begin_array(json, "columns");
    vector_for_each (column, &table.columns)
        if (column->spec.audience != FOR_PEOPLE && column->cells.count)
            write_table_column(json, &column->spec);
    json_end_array(json);
    table_write_json(&table, json, "rows");
    json_begin_array(json, "ids");
    vector_for_each (id, &table.ids)
        json_integer(json, nullptr, by == BY_MODULE ? FIRST_MODULE + *id : *id);
    json_end_array(json);
    json_end_object(json);
}

/* The page sums these by mnemonic, class and extension. */
static void write_mix(struct json *json, const struct page_metric *metric)
{
    CLEANUP(mix_deinit) struct mix mix = {};
    mix_init(&mix, metric->source->profile, metric->metric, MIX_BY_ALL_KINDS, MIX_PER_PROFILE);
    if (mix.gaps[MIX_GAP_NONE] == 0)
        return;
    json_begin_array(json, "mix");
    vector_for_each (row, &mix.rows) {
        json_begin_object(json, nullptr);
        json_string(json, "name", row->name);
        json_integer(json, "self", row->self);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_metric(struct json *json, const struct page *page, const struct page_metric *metric)
{
    const struct profile *profile = metric->source->profile;
    const struct metric *row = &profile->metrics.items[metric->metric];
    CLEANUP(quality_deinit) struct quality quality = {};
    quality_init(&quality, profile, metric->metric);
    json_begin_object(json, nullptr);
    json_string(json, "name", profile_text(profile, row->name));
    json_string(json, "unit", profile_text(profile, row->unit));
    json_integer(json, "decimals", page->diff ? page->diff->decimals : row->decimals);
    json_bool(json, "exact", row->exact);
    json_integer(json, "total", page_scaled(metric->source, quality.total));
    json_integer(json, "samples", (int64_t)quality.samples);
    summary_write_json_verdict(json, profile, &quality);
    json_begin_object(json, "tables");
    if (!page->diff) {
        write_table(json, "thread", metric, BY_THREAD);
        write_table(json, "process", metric, BY_PROCESS);
        write_table(json, "module", metric, BY_MODULE);
        if (profile->segments.count)
            write_table(json, "segment", metric, BY_SEGMENT);
    }
    json_end_object(json);
    if (!page->diff)
        write_mix(json, metric);
    json_end_object(json);
}

struct module_list {
    VECTOR(struct module_entry {
        const struct profile *profile;
        uint32_t module;
    }) entries;
    struct string_table names; /* In a comparison, where modules match by name. */
};

static uint32_t module_id(struct module_list *list, const struct page *page, const struct profile *profile,
                          uint32_t module)
{
    if (!page->diff)
        return FIRST_MODULE + module;
    uint32_t id = string_table_intern(&list->names, bytes_of_string(profile_module_name(profile, module)));
    if (id > list->entries.count)
        vector_push(&list->entries, (struct module_entry){profile, module});
    return id;
}

static void write_module(struct json *json, const char *name, const char *path, enum module_kind kind)
{
    static const char *const kinds[MODULE_KIND_COUNT] = {
        [MODULE_PROGRAM] = "program", [MODULE_SYSTEM] = "system",           [MODULE_KERNEL] = "kernel",
        [MODULE_JIT] = "jit",         [MODULE_INTERPRETED] = "interpreted", [MODULE_UNKNOWN] = "unknown"};
    json_begin_object(json, nullptr);
    json_string(json, "name", name);
    json_string(json, "path", path);
    json_string(json, "kind", kinds[kind]);
    json_end_object(json);
}

static void write_shortened(struct json *json, const char *key, const char *name, size_t width)
{
    if (strlen(name) <= width)
        return;
    AUTO_VECTOR struct buffer text = {};
    text_append_symbol(&text, name, width);
    json_string(json, key, buffer_string(&text));
}

static void write_function(struct json *json, const struct page *page, struct page_function shown, uint32_t module)
{
    const struct profile *profile = shown.source->profile;
    const struct function *function = &profile->functions.items[shown.function];
    const char *name = profile_function_name(profile, shown.function);
    json_begin_object(json, nullptr);
    json_string(json, "name", name);
    write_shortened(json, "short", name, SHORT_NAME_WIDTH);
    if (strstr(name, "::"))
        write_shortened(json, "brief", name, BRIEF_NAME_WIDTH);
    json_integer(json, "module", module);
    if (function->file)
        json_string(json, "file", profile_text(profile, function->file));
    if (function->line)
        json_integer(json, "line", function->line);
    if (function->address || function->size) {
        json_string(json, "address", format_address(function->address).text);
        json_integer(json, "size", (int64_t)function->size);
    }
    if (page->diff && shown.source->diff_rows[shown.function] != NO_ID) {
        const struct diff_row *row = &page->diff->rows.items[shown.source->diff_rows[shown.function]];
        json_bool(json, "selfChanged", row->self_changed);
        json_bool(json, "totalChanged", row->total_changed);
    }
    json_end_object(json);
}

static void write_functions_and_modules(struct json *json, const struct page *page)
{
    static const char *const made_up[MADE_UP_FUNCTIONS] = {[FN_ROOT] = "all",
                                                           [FN_TRUNCATED] = "[truncated]",
                                                           [FN_HIDDEN] = "[hidden]",
                                                           [FN_SYSTEM] = "[system]",
                                                           [FN_SMALL_CALLS] = "[small calls]"};
    struct module_list modules = {};
    for (uint32_t id = 0; !page->diff && id < page->sources[0].profile->modules.count; id++)
        vector_push(&modules.entries, (struct module_entry){page->sources[0].profile, id});
    json_begin_array(json, "functions");
    for (size_t id = 0; id < MADE_UP_FUNCTIONS; id++) {
        json_begin_object(json, nullptr);
        json_string(json, "name", made_up[id]);
        json_integer(json, "module", 0);
        json_end_object(json);
    }
    for (size_t id = MADE_UP_FUNCTIONS; id < page->functions.count; id++) {
        struct page_function shown = page->functions.items[id];
        const struct profile *profile = shown.source->profile;
        write_function(json, page, shown,
                       module_id(&modules, page, profile, profile->functions.items[shown.function].module));
    }
    json_end_array(json);
    json_begin_array(json, "modules");
    write_module(json, "", "", MODULE_UNKNOWN);
    vector_for_each (entry, &modules.entries) {
        const struct module *module = &entry->profile->modules.items[entry->module];
        write_module(json, profile_text(entry->profile, module->name), profile_text(entry->profile, module->path),
                     module->kind);
    }
    json_end_array(json);
    vector_deinit(&modules.entries);
    string_table_deinit(&modules.names);
}

static void write_threads(struct json *json, const struct page *page)
{
    const struct profile *profile = page->sources[0].profile;
    json_begin_array(json, "threads");
    for (size_t id = 0; id < (page->diff ? 1 : profile->threads.count); id++) {
        struct thread thread = page->diff ? (struct thread){} : profile->threads.items[id];
        json_begin_object(json, nullptr);
        json_string(json, "name", profile_text(profile, thread.name));
        json_integer(json, "tid", thread.tid);
        json_integer(json, "process", thread.process);
        json_integer(json, "start", (int64_t)thread.start_time);
        json_integer(json, "end", (int64_t)thread.end_time);
        json_end_object(json);
    }
    json_end_array(json);
    json_begin_array(json, "processes");
    for (size_t id = 0; id < (page->diff ? 1 : profile->processes.count); id++) {
        struct process process = page->diff ? (struct process){} : profile->processes.items[id];
        json_begin_object(json, nullptr);
        json_string(json, "name", profile_text(profile, process.name));
        json_integer(json, "pid", process.pid);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_marks(struct json *json, struct page *page)
{
    const struct profile *profile = page->sources[0].profile;
    AUTO_VECTOR VECTOR(struct mark) marks = {};
    vector_for_each (mark, &profile->marks)
        if (page->timeline_end && mark->time >= page->timeline_start && mark->time <= page->timeline_end)
            vector_push(&marks, *mark);
    size_t count = MIN(marks.count, MOST_MARKS);
    json_begin_array(json, "marks");
    for (size_t i = 0; i < count; i++) {
        const struct mark *mark = &marks.items[i * marks.count / count];
        json_begin_object(json, nullptr);
        json_integer(json, "time", (int64_t)mark->time);
        json_integer(json, "thread", mark->thread == NO_ID ? -1 : (int64_t)mark->thread);
        json_string(json, "text", profile_text(profile, mark->text));
        json_end_object(json);
    }
    json_end_array(json);
    if (count < marks.count)
        vector_push(&page->limits,
                    arena_printf(&page->arena, "The timeline shows %s of %s marks, evenly spread; --time keeps more.",
                                 format_count(count).text, format_count(marks.count).text));
}

static void write_facts(struct json *json, const struct profile *profile)
{
    json_begin_object(json, "facts");
    json_string(json, "source", profile_text(profile, profile->run.source));
    vector_for_each (property, &profile->properties)
        json_string(json, profile_text(profile, property->name), profile_text(profile, property->value));
    CLEANUP(table_deinit) struct table figures = {};
    table_add_row(&figures);
    report_add_source_figures(&figures, profile, OWNER_PROFILE, &(uint32_t){});
    vector_for_each (column, &figures.columns)
        json_string(json, column->spec.key, format_amount(column->cells.items[0].number, column->spec.unit).text);
    json_end_object(json);
}

static void write_comparison(struct json *json, const struct diff *diff)
{
    AUTO_FREE char *verdict = diff_verdict(diff);
    json_begin_object(json, "comparison");
    json_string(json, "before", diff->inputs[DIFF_BEFORE].label);
    json_string(json, "after", diff->inputs[DIFF_AFTER].label);
    json_string(json, "verdict", verdict);
    json_bool(json, "exact", diff->method == DIFF_EXACT);
    json_end_object(json);
}

static void write_run(struct json *json, const struct page *page)
{
    const struct profile *profile = page->sources[0].profile;
    bool has_stacks = true;
    for (size_t i = 0; i < page->source_count; i++)
        has_stacks &= profile_has_callers(page->sources[i].profile);
    json_string(json, "version", SONDE_VERSION);
    json_integer(json, "duration", (int64_t)MIN(page->duration, INT64_MAX));
    json_begin_object(json, "period");
    json_integer(json, "start", (int64_t)MIN(page->timeline_start, INT64_MAX));
    json_integer(json, "end", (int64_t)MIN(page->timeline_end, INT64_MAX - 1) + 1);
    json_end_object(json);
    json_integer(json, "startMs", (int64_t)(profile->run.start_unix_ns / NS_PER_MS));
    json_string(json, "timeUnit", profile_text(profile, profile->run.time_unit));
    json_bool(json, "hasStacks", has_stacks);
    json_bool(json, "hasCalls", !page->diff && profile->run.has_calls);
    json_bool(json, "hasExtremes", profile->run.has_call_extremes);
    json_bool(json, "hasSelfExtremes", !profile->run.self_extremes_void);
    write_facts(json, profile);
    if (page->diff)
        write_comparison(json, page->diff);
}

void page_write_description(struct page *page, const char *title)
{
    CLEANUP(text_block_deinit) struct text_block block;
    text_block_init(&block);
    struct json json = {block.out};
    json_begin_object(&json, nullptr);
    json_string(&json, "title", title);
    write_run(&json, page);
    json_integer(&json, "metric", page->first_shown_metric);
    json_begin_array(&json, "metrics");
    for (uint32_t i = 0; i < page->metric_count; i++)
        write_metric(&json, page, &page->metrics[i]);
    json_end_array(&json);
    write_functions_and_modules(&json, page);
    write_threads(&json, page);
    write_marks(&json, page);
    json_begin_array(&json, "limits");
    vector_for_each (limit, &page->limits)
        json_string(&json, nullptr, *limit);
    json_end_array(&json);
    json_end_object(&json);
    payload_write_block(page->out, "description", text_block_bytes(&block));
}
