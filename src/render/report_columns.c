#include "render/report_columns.h"

#include <inttypes.h>

enum { MOST_SOURCE_COLUMNS = 100 };

struct report_scope report_scope_of(const struct flat_profile *flat)
{
    return (struct report_scope){flat->keys.profile,     flat->metric,     flat->total,
                                 flat->samples > 0,      flat->has_totals, flat->has_calls,
                                 flat->has_call_extremes};
}

void report_columns_add(struct table *table, const struct report_scope *scope, const char *name_title,
                        enum column_kind name_kind)
{
    struct unit unit = unit_of_metric(scope->profile, scope->metric), count = {"count"};
    const struct column columns[] = {
        [REPORT_NAME] = {"name", name_title, name_kind},
        [REPORT_MODULE] = {"module", "Module", COLUMN_TEXT},
        [REPORT_SELF_SHARE] = {"self_share", "Self%", COLUMN_SHARE, .audience = FOR_PEOPLE},
        [REPORT_SELF] = {"self", "Self", COLUMN_AMOUNT, unit},
        [REPORT_TOTAL_SHARE] = {"total_share", "Total%", COLUMN_SHARE, .audience = FOR_PEOPLE},
        [REPORT_TOTAL] = {"total", "Total", COLUMN_AMOUNT, unit, .optional = true},
        [REPORT_CALLS] = {"calls", "Calls", COLUMN_AMOUNT, count},
        [REPORT_TOTAL_MEAN] = {"total_mean", "Mean", COLUMN_AMOUNT, unit, .optional = true},
        [REPORT_TOTAL_MAX] = {"total_max", "Max", COLUMN_AMOUNT, unit, .optional = true},
        [REPORT_TOTAL_MIN] = {"total_min", "Min", COLUMN_AMOUNT, unit, .optional = true},
        [REPORT_CALLS_MADE] = {"calls_made", "Calls made", COLUMN_AMOUNT, count, .optional = true},
        [REPORT_SELF_MEAN] = {"self_mean", "Self mean", COLUMN_AMOUNT, unit, .optional = true},
        [REPORT_SELF_MAX] = {"self_max", "Self max", COLUMN_AMOUNT, unit, .optional = true},
        [REPORT_SELF_MIN] = {"self_min", "Self min", COLUMN_AMOUNT, unit, .optional = true},
        [REPORT_SAMPLES] = {"samples", "Samples", COLUMN_AMOUNT, count, FOR_SCRIPTS},
        [REPORT_FUNCTION] = {"function", "Function", COLUMN_SYMBOL},
        [REPORT_FILE] = {"file", "File", COLUMN_PATH, .audience = FOR_SCRIPTS},
        [REPORT_LINE] = {"line", "Line", COLUMN_INTEGER, .audience = FOR_SCRIPTS},
        [REPORT_ADDRESS] = {"address", "Address", COLUMN_ADDRESS, .audience = FOR_SCRIPTS},
        [REPORT_INLINED] = {"inlined", "Inlined", COLUMN_FLAG, .audience = FOR_SCRIPTS},
    };
    for (size_t i = 0; i < ARRAY_COUNT(columns); i++)
        table_add_column(table, columns[i]);
}

void report_columns_add_grouped(struct table *table, const struct report_scope *scope, enum grouping grouping)
{
    static const char *const titles[] = {[GROUP_FUNCTION] = "Function",
                                         [GROUP_MODULE] = "Module",
                                         [GROUP_FILE] = "File",
                                         [GROUP_LINE] = "Line",
                                         [GROUP_ADDRESS] = "Address"};
    report_columns_add(table, scope, titles[grouping], grouping == GROUP_FUNCTION ? COLUMN_SYMBOL : COLUMN_PATH);
    if (grouping == GROUP_MODULE || grouping == GROUP_ADDRESS)
        table->columns.items[REPORT_MODULE].spec.audience = FOR_SCRIPTS;
    table->columns.items[REPORT_MODULE].spec.optional = grouping == GROUP_LINE;
}

static void set_with_share(struct table *table, size_t row, enum report_column share_column, int64_t value,
                           int64_t total)
{
    table_set_number(table, row, share_column + 1, value);
    /* A total that the source states may include cost that the selection left out. */
    if (total && (value <= total || total < 0))
        table_set_real(table, row, share_column, (double)value / (double)total);
}

void report_set_total(struct table *table, size_t row, const struct report_scope *scope, int64_t total)
{
    set_with_share(table, row, REPORT_TOTAL_SHARE, total, scope->total);
}

static void set_call_times(struct table *table, size_t row, const struct report_scope *scope,
                           const struct flat_row *figures)
{
    const struct call_extremes *extremes = &figures->calls.extremes;
    int64_t calls = (int64_t)MIN(figures->calls.calls, INT64_MAX);
    if (extremes->total_min > extremes->total_max) /* No call finished. */
        return;
    /* A forked child adds time to the calls that it inherits, which is part of no single call. */
    table_set_number(table, row, REPORT_TOTAL_MEAN, MIN(figures->sum_of_calls / calls, (int64_t)extremes->total_max));
    table_set_number(table, row, REPORT_TOTAL_MIN, (int64_t)extremes->total_min);
    table_set_number(table, row, REPORT_TOTAL_MAX, (int64_t)extremes->total_max);
    if (scope->profile->run.self_extremes_void) {
        table_set_number(table, row, REPORT_SELF_MEAN, MIN(figures->self / calls, (int64_t)extremes->total_max));
        return;
    }
    table_set_number(table, row, REPORT_SELF_MEAN, MIN(figures->self / calls, (int64_t)extremes->self_max));
    table_set_number(table, row, REPORT_SELF_MIN, (int64_t)extremes->self_min);
    table_set_number(table, row, REPORT_SELF_MAX, (int64_t)extremes->self_max);
}

void report_set_figures(struct table *table, size_t row, const struct report_scope *scope,
                        const struct flat_row *figures)
{
    set_with_share(table, row, REPORT_SELF_SHARE, figures->self, scope->total);
    if (scope->has_totals)
        report_set_total(table, row, scope, figures->total);
    if (scope->has_samples)
        table_set_number(table, row, REPORT_SAMPLES, (int64_t)figures->samples);
    if (figures->only_inlined)
        table_set_number(table, row, REPORT_INLINED, true);
    if (!scope->has_calls || figures->only_inlined)
        return;
    table_set_number(table, row, REPORT_CALLS, (int64_t)figures->calls.calls);
    table_set_number(table, row, REPORT_CALLS_MADE, (int64_t)figures->calls.calls_made);
    if (scope->has_call_extremes && figures->calls.calls)
        set_call_times(table, row, scope, figures);
}

static void set_source_position(struct table *table, size_t row, const char *file, uint32_t line)
{
    table_set_text(table, row, REPORT_FILE, file);
    if (line)
        table_set_number(table, row, REPORT_LINE, line);
}

static void set_function(struct table *table, size_t row, const struct profile *profile, uint32_t id)
{
    const struct function *function = &profile->functions.items[id];
    table_set_text(table, row, REPORT_NAME, profile_function_name(profile, id));
    table_set_text(table, row, REPORT_MODULE, profile_module_name(profile, function->module));
    set_source_position(table, row, profile_text(profile, function->file), function->line);
    if (function->address || function->size)
        table_set_number(table, row, REPORT_ADDRESS, (int64_t)function->address);
}

static void set_site(struct table *table, size_t row, const struct frame_keys *keys, struct call_site site)
{
    const struct profile *profile = keys->profile;
    const struct frame *frame = &profile->frames.items[site.frame];
    const struct location *location = &profile->locations.items[site.location];
    const char *file = profile_text(profile, frame->file), *name = file;
    const char *module = profile_module_name(profile, profile->functions.items[frame->function].module);
    set_source_position(table, row, file, keys->grouping == GROUP_FILE ? 0 : frame->line);
    if (keys->grouping != GROUP_FILE)
        table_set_text(table, row, REPORT_FUNCTION, profile_function_name(profile, frame->function));
    table_set_text(table, row, REPORT_MODULE, module);

    if (keys->grouping == GROUP_ADDRESS && location->kind == LOCATION_SOURCE) {
        name = "[no address]";
    } else if (keys->grouping == GROUP_ADDRESS) {
        name = arena_printf(&table->arena, "%s+0x%" PRIx64 "%s", module, location->address,
                            location->kind == LOCATION_RETURN ? " (return)" : "");
        table_set_number(table, row, REPORT_ADDRESS, (int64_t)location->address);
    } else if (!*file) {
        name = "[no source]";
    } else if (keys->grouping == GROUP_LINE) {
        name = frame->line ? arena_printf(&table->arena, "%s:%u", file, frame->line) : file;
    }
    table_set_text(table, row, REPORT_NAME, name);
}

void report_set_name(struct table *table, size_t row, const char *name)
{
    /* Every row has a name and a module, so that scripts need not check. */
    *table_cell(table, row, REPORT_NAME) = (struct cell){.text = name, .present = true};
    *table_cell(table, row, REPORT_MODULE) = (struct cell){.text = "", .present = true};
}

void report_set_identity(struct table *table, size_t row, const struct frame_keys *keys, uint32_t key)
{
    report_set_name(table, row, "");
    if (keys->grouping == GROUP_FUNCTION) {
        set_function(table, row, keys->profile, key);
    } else if (keys->grouping == GROUP_MODULE) {
        const char *name = profile_module_name(keys->profile, key);
        table_set_text(table, row, REPORT_NAME, *name ? name : "[no module]");
        table_set_text(table, row, REPORT_MODULE, name);
        table_set_text(table, row, REPORT_FILE, profile_text(keys->profile, keys->profile->modules.items[key].path));
    } else {
        set_site(table, row, keys, keys->sites.items[key]);
    }
}

static size_t column_of_figure(struct table *table, const struct profile *profile, const struct figure *figure)
{
    const char *key = profile_text(profile, figure->name);
    struct column spec = {key, nullptr, COLUMN_AMOUNT, {profile_text(profile, figure->unit)}, .optional = true};
    if (strcmp(spec.unit.name, "address") == 0)
        spec.kind = COLUMN_ADDRESS;
    size_t column = table_find_column(table, key);
    if (column == SIZE_MAX)
        return table_add_column(table, spec);
    /* What the source states replaces what was worked out. */
    struct table_column *known = &table->columns.items[column];
    if (known->spec.kind != COLUMN_AMOUNT)
        return SIZE_MAX;
    known->cells.count = 0;
    return column;
}

void report_add_source_figures(struct table *table, const struct profile *profile, enum figure_owner kind,
                               const uint32_t *row_of_owner)
{
    CLEANUP(id_map_deinit) struct id_map columns = {};
    vector_for_each (figure, &profile->figures) {
        if (figure->owner_kind != kind || row_of_owner[figure->owner] == NO_ID)
            continue;
        uint32_t column = id_map_find(&columns, figure->name);
        if (column == NO_ID) {
            size_t found = columns.count < MOST_SOURCE_COLUMNS ? column_of_figure(table, profile, figure) : SIZE_MAX;
            if (found == SIZE_MAX)
                continue;
            column = id_map_intern(&columns, figure->name, (uint32_t)found);
        }
        struct cell *cell = table_cell(table, row_of_owner[figure->owner], column);
        if (!cell->present)
            *cell = (struct cell){.number = figure->value, .present = true};
        else
            cell->number =
                figure->is_maximum ? MAX(cell->number, figure->value) : cost_add(cell->number, figure->value);
    }
}
