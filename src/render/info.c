#include "render/info.h"

#include "analysis/cost_math.h"
#include "render/report_columns.h"
#include "render/summary.h"

#include <time.h>

enum { LISTED_IN_TEXT = 40 };

struct info_tables {
    struct table facts, metrics, marks, modules;
};

static void add_fact(struct table *facts, const char *key, const char *text)
{
    size_t column = table_find_column(facts, key);
    if (column == SIZE_MAX)
        column = table_add_column(facts, (struct column){key, nullptr, COLUMN_TEXT});
    if (facts->columns.items[column].spec.kind == COLUMN_TEXT)
        table_set_text(facts, 0, column, text);
}

static void add_amount(struct table *facts, const char *key, const char *unit, uint64_t value)
{
    table_set_number(facts, 0, table_add_column(facts, (struct column){key, nullptr, COLUMN_AMOUNT, {unit}}),
                     (int64_t)value);
}

static void fill_facts(struct table *facts, const struct profile *profile)
{
    const struct run_facts *run = &profile->run;
    table_add_row(facts);
    add_fact(facts, "format", profile->format);
    add_fact(facts, "source", profile_text(profile, run->source));
    add_fact(facts, "command", profile_text(profile, run->command));
    time_t start = (time_t)(run->start_unix_ns / NS_PER_SECOND);
    struct tm parts;
    char date[32];
    if (start && gmtime_r(&start, &parts) && strftime(date, sizeof date, "%FT%TZ", &parts))
        add_fact(facts, "started", arena_printf(&facts->arena, "%s", date));
    if (run->duration) {
        add_amount(facts, "duration", profile_text(profile, run->time_unit), run->duration);
        add_fact(facts, "time_unit", profile_text(profile, run->time_unit));
    }
    add_amount(facts, "processes", "count", profile->processes.count);
    size_t real_threads = 0;
    vector_for_each (thread, &profile->threads)
        real_threads += !thread->stands_for_all;
    add_amount(facts, "threads", "count", real_threads);
    if (profile->spans_seen)
        add_amount(facts, "timeline_calls", "count", profile->spans_seen);
    vector_for_each (property, &profile->properties)
        if (facts->columns.count < 1000)
            add_fact(facts, profile_text(profile, property->name), profile_text(profile, property->value));
    report_add_source_figures(facts, profile, OWNER_PROFILE, &(uint32_t){});
}

static void fill_metrics(struct table *table, const struct profile *profile)
{
    enum { NAME, UNIT, TOTAL, SHOWN_TOTAL, SAMPLES, EXACT };
    unsigned decimals = 0;
    vector_for_each (metric, &profile->metrics)
        decimals = MAX(decimals, metric->decimals);
    table_add_column(table, (struct column){"name", "Metric", COLUMN_SYMBOL});
    table_add_column(table, (struct column){"unit", "Unit", COLUMN_TEXT});
    table_add_column(table, (struct column){"total", nullptr, COLUMN_AMOUNT, {"", decimals}, FOR_SCRIPTS});
    table_add_column(table, (struct column){"shown_total", "Total", COLUMN_TEXT, .audience = FOR_PEOPLE});
    table_add_column(table, (struct column){"samples", "Samples", COLUMN_AMOUNT, {"count"}});
    table_add_column(table, (struct column){"exact", nullptr, COLUMN_FLAG, .audience = FOR_SCRIPTS});
    AUTO_FREE struct cost *sums = memory_zeroed(profile->metrics.count, sizeof *sums);
    vector_for_each (cost, &profile->costs) {
        sums[cost->metric].value = cost_add(sums[cost->metric].value, cost->value);
        sums[cost->metric].samples += cost->samples;
    }
    for (uint16_t id = 0; id < profile->metrics.count; id++) {
        const struct metric *metric = &profile->metrics.items[id];
        size_t row = table_add_row(table);
        table_set_text(table, row, NAME, profile_text(profile, metric->name));
        table_set_text(table, row, UNIT, profile_text(profile, metric->unit));
        table_set_number(table, row, TOTAL, cost_add_decimals(sums[id].value, decimals - metric->decimals));
        table_set_text(
            table, row, SHOWN_TOTAL,
            arena_printf(&table->arena, "%s", format_amount(sums[id].value, unit_of_metric(profile, id)).text));
        if (sums[id].samples || (sums[id].value == 0 && !metric->exact))
            table_set_number(table, row, SAMPLES, (int64_t)sums[id].samples);
        table_set_number(table, row, EXACT, metric->exact);
    }
}

static void fill_marks(struct table *table, const struct profile *profile)
{
    enum { TEXT, TIME, TID };
    table_add_column(table, (struct column){"name", "Mark", COLUMN_SYMBOL});
    table_add_column(table,
                     (struct column){"time", "Time", COLUMN_AMOUNT, {profile_text(profile, profile->run.time_unit)}});
    table_add_column(table, (struct column){"tid", "Tid", COLUMN_INTEGER});
    vector_for_each (mark, &profile->marks) {
        size_t row = table_add_row(table);
        table_set_text(table, row, TEXT, profile_text(profile, mark->text));
        table_set_number(table, row, TIME, (int64_t)mark->time);
        if (mark->thread != NO_ID)
            table_set_number(table, row, TID, profile->threads.items[mark->thread].tid);
    }
}

static void fill_modules(struct table *table, const struct profile *profile)
{
    static const char *const states[MODULE_STATUS_COUNT] = {
        [MODULE_HAS_DEBUG_INFO] = "debug info", [MODULE_HAS_SYMBOLS] = "symbols",
        [MODULE_STRIPPED] = "stripped",         [MODULE_NOT_FOUND] = "not found",
        [MODULE_MISMATCHED] = "other build",    [MODULE_UNVERIFIED] = "unverified"};
    enum { NAME, STATUS, PATH, BUILD_ID, DETAIL };
    table_add_column(table, (struct column){"name", "Module", COLUMN_SYMBOL});
    table_add_column(table, (struct column){"names", "Names", COLUMN_TEXT});
    table_add_column(table, (struct column){"path", "Path", COLUMN_PATH, .audience = FOR_SCRIPTS});
    table_add_column(table, (struct column){"build_id", "Build id", COLUMN_TEXT, .audience = FOR_SCRIPTS});
    table_add_column(table, (struct column){"detail", "From", COLUMN_PATH});
    AUTO_FREE bool *was_hit = memory_zeroed(profile->modules.count, sizeof *was_hit);
    vector_for_each (location, &profile->locations)
        was_hit[location->module] = true;
    AUTO_VECTOR struct buffer hex = {};
    vector_for_each (module, &profile->modules) {
        if (!module->name || !(was_hit[module - profile->modules.items] || module->detail))
            continue;
        size_t row = table_add_row(table);
        hex.count = 0;
        buffer_append_hex(&hex, profile_bytes(profile, module->build_id));
        table_set_text(table, row, NAME, profile_text(profile, module->name));
        table_set_text(table, row, STATUS, states[module->status]);
        table_set_text(table, row, PATH, profile_text(profile, module->path));
        table_set_text(table, row, BUILD_ID, arena_copy(&table->arena, buffer_bytes(&hex)));
        table_set_text(table, row, DETAIL, profile_text(profile, module->detail));
    }
}

static void write_text(struct info_tables *tables, const struct terminal *terminal)
{
    table_write_fields(&tables->facts, 0, terminal);
    tables->marks.row_limit = tables->modules.row_limit = terminal->width ? LISTED_IN_TEXT : 0;
    const struct table *lists[] = {&tables->metrics, &tables->marks, &tables->modules};
    for (size_t i = 0; i < ARRAY_COUNT(lists); i++) {
        fputs(lists[i]->order.count ? "\n" : "", terminal->out);
        table_write_text(lists[i], terminal);
    }
    fputc('\n', terminal->out);
}

void info_write(const struct profile *profile, uint16_t metric, enum table_format format, FILE *out)
{
    struct info_tables tables = {};
    fill_facts(&tables.facts, profile);
    fill_metrics(&tables.metrics, profile);
    fill_marks(&tables.marks, profile);
    fill_modules(&tables.modules, profile);
    CLEANUP(quality_deinit) struct quality quality = {};
    quality_init(&quality, profile, metric);

    if (format == TABLE_TEXT) {
        struct terminal terminal = terminal_of(out);
        write_text(&tables, &terminal);
        summary_print_verdict(&terminal, profile, metric, &quality, true);
    } else if (format == TABLE_JSON) {
        struct json json = {out};
        json_begin_object(&json, nullptr);
        table_write_json_members(&tables.facts, 0, &json);
        table_write_json(&tables.metrics, &json, "metrics");
        table_write_json(&tables.marks, &json, "marks");
        table_write_json(&tables.modules, &json, "modules");
        summary_write_json_verdict(&json, profile, &quality);
        json_end_object(&json);
        fputc('\n', out);
    } else {
        table_write_csv(&tables.metrics, out);
    }
    table_deinit(&tables.facts);
    table_deinit(&tables.metrics);
    table_deinit(&tables.marks);
    table_deinit(&tables.modules);
}
