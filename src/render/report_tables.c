#include "render/report_tables.h"

#include "analysis/owner_costs.h"

bool report_grouping(enum report_by by, enum grouping *out)
{
    static const enum grouping groupings[] = {[BY_FUNCTION] = GROUP_FUNCTION, [BY_MODULE] = GROUP_MODULE,
                                              [BY_FILE] = GROUP_FILE,         [BY_LINE] = GROUP_LINE,
                                              [BY_ADDRESS] = GROUP_ADDRESS,   [BY_SEGMENT] = GROUP_FUNCTION};
    *out = groupings[by];
    return by != BY_THREAD && by != BY_PROCESS && by != BY_SEGMENT;
}

static bool path_ends_with(const char *path, const char *end)
{
    size_t size = strlen(path), end_size = strlen(end);
    return size >= end_size && strcmp(path + size - end_size, end) == 0 &&
           (size == end_size || strchr("/\\", path[size - end_size - 1]));
}

/* "libc" also names libc.so.6. */
static bool names_module(const char *typed, const char *name)
{
    size_t size = strlen(typed);
    return strncmp(name, typed, size) == 0 && (!name[size] || strncmp(name + size, ".so", 3) == 0);
}

static bool module_passes(const struct row_filter *filter, const struct profile *profile, uint32_t module)
{
    return !filter->module || names_module(filter->module, profile_module_name(profile, module)) ||
           path_ends_with(profile_text(profile, profile->modules.items[module].path), filter->module);
}

static bool frame_passes(const struct row_filter *filter, const struct profile *profile, uint32_t function,
                         uint32_t file)
{
    return module_passes(filter, profile, profile->functions.items[function].module) &&
           (!filter->by_function || function == filter->function) &&
           (!filter->file || path_ends_with(profile_text(profile, file), filter->file));
}

static bool key_passes(const struct row_filter *filter, const struct frame_keys *keys, uint32_t key)
{
    const struct profile *profile = keys->profile;
    if (keys->grouping == GROUP_MODULE)
        return module_passes(filter, profile, key);
    if (keys->grouping == GROUP_FUNCTION)
        return frame_passes(filter, profile, key, profile->functions.items[key].file);
    /* An address belongs to every function of its inlined chain. */
    struct call_site site = keys->sites.items[key];
    uint32_t first = keys->grouping == GROUP_ADDRESS ? profile->locations.items[site.location].first_frame : site.frame;
    for (uint32_t id = first; id <= site.frame; id++)
        if (frame_passes(filter, profile, profile->frames.items[id].function, profile->frames.items[id].file))
            return true;
    return false;
}

struct ranked_row {
    int64_t self, total;
    uint32_t key;
};

typedef VECTOR(struct ranked_row) ranking;

static int compare_by_cost(const void *a, const void *b)
{
    const struct ranked_row *left = a, *right = b;
    if (left->self != right->self)
        return COMPARE(right->self, left->self);
    return left->total != right->total ? COMPARE(right->total, left->total) : COMPARE(left->key, right->key);
}

/* Sorts, and keeps the first `most` unless that is 0. A few of a million rows take one pass. */
static void keep_costliest(ranking *rows, size_t most)
{
    size_t kept = 0;
    bool has_bound = false;
    vector_for_each (row, rows) {
        if (has_bound && compare_by_cost(row, &rows->items[most - 1]) > 0)
            continue;
        rows->items[kept++] = *row;
        if (most && kept / 2 == most) {
            qsort(rows->items, kept, sizeof *rows->items, compare_by_cost);
            kept = most;
            has_bound = true;
        }
    }
    rows->count = kept;
    vector_sort(rows, compare_by_cost);
    rows->count = most ? MIN(kept, most) : kept;
}

/* Adds a row with its figures for each of `listed`, the costliest first, with its key in the table's ids. Returns the
 * row of each key. */
static uint32_t *add_ranked_rows(struct table *table, const struct report_scope *scope, const struct flat_profile *flat,
                                 const id_vector *listed, const struct row_filter *filter)
{
    AUTO_VECTOR ranking ranked = {};
    struct flat_row small = {};
    vector_for_each (key, listed) {
        const struct flat_row *row = &flat->rows[*key];
        if (filter->min_share > 0 && (double)row->self < filter->min_share * (double)scope->total) {
            small.self = cost_add(small.self, row->self);
            small.samples += row->samples;
        } else {
            vector_push(&ranked, (struct ranked_row){row->self, row->total, *key});
        }
    }
    size_t small_count = listed->count - ranked.count;
    keep_costliest(&ranked, filter->max_rows);
    table->omitted_rows = listed->count - small_count - ranked.count;

    uint32_t *row_of_key = memory_no_ids(flat->count);
    vector_for_each (row, &ranked) {
        row_of_key[row->key] = (uint32_t)table_add_row(table);
        vector_push(&table->ids, row->key);
        report_set_figures(table, row_of_key[row->key], scope, &flat->rows[row->key]);
    }
    if (small_count) {
        size_t row = table_add_row(table);
        struct report_scope self_only = {scope->profile, scope->metric, scope->total, scope->has_samples};
        report_set_figures(table, row, &self_only, &small);
        report_set_name(table, row,
                        arena_printf(&table->arena, "[%zu below %g%%]", small_count, filter->min_share * 100));
    }
    return row_of_key;
}

void report_table_fill_flat(struct table *table, const struct flat_profile *flat, const struct row_filter *filter)
{
    const struct frame_keys *keys = &flat->keys;
    struct report_scope scope = report_scope_of(flat);
    report_columns_add_grouped(table, &scope, keys->grouping);
    AUTO_FREE bool *has_figures = memory_zeroed(flat->count, sizeof *has_figures);
    vector_for_each (figure, &keys->profile->figures)
        if (keys->grouping == GROUP_MODULE && figure->owner_kind == OWNER_MODULE)
            has_figures[figure->owner] = true;
    AUTO_VECTOR id_vector listed = {};
    for (uint32_t key = 0; key < flat->count; key++)
        if ((flat->rows[key].present || has_figures[key]) && key_passes(filter, keys, key))
            vector_push(&listed, key);
    AUTO_FREE uint32_t *row_of_key = add_ranked_rows(table, &scope, flat, &listed, filter);
    for (size_t row = 0; row < table->ids.count; row++)
        report_set_identity(table, row, keys, table->ids.items[row]);
    if (keys->grouping == GROUP_MODULE)
        report_add_source_figures(table, keys->profile, OWNER_MODULE, row_of_key);
}

enum { OWNER_PID = REPORT_INLINED + 1, OWNER_TID, OWNER_PROCESS_NAME, OWNER_ORIGIN, OWNER_SIZE, OWNER_OFFSET };

static void add_owner_columns(struct table *table, enum figure_owner kind)
{
    table_add_column(table, (struct column){"pid", "Pid", COLUMN_INTEGER});
    table_add_column(table, (struct column){"tid", "Tid", COLUMN_INTEGER});
    table_add_column(table, (struct column){"process", "Process", COLUMN_TEXT, .optional = true});
    table_add_column(table, (struct column){"origin", "From", COLUMN_PATH});
    table_add_column(table, (struct column){"size", "Size", COLUMN_ADDRESS});
    table_add_column(table, (struct column){"offset", "Offset", COLUMN_ADDRESS, .optional = true});
    /* For these owners the total only repeats the self cost. */
    struct table_column *columns = table->columns.items;
    columns[REPORT_TOTAL].spec.audience = columns[REPORT_TOTAL_SHARE].spec.audience = FOR_SCRIPTS;
    columns[REPORT_ADDRESS].spec.audience = kind == OWNER_SEGMENT ? FOR_ALL : FOR_SCRIPTS;
}

static void set_process(struct table *table, size_t row, const struct profile *profile, uint32_t id, size_t name_column)
{
    const struct process *process = &profile->processes.items[id];
    if (process->pid || profile->processes.count > 1) /* A source that has no pids makes one process, 0. */
        table_set_number(table, row, OWNER_PID, process->pid);
    table_set_text(table, row, name_column, profile_text(profile, process->name));
    table_set_text(table, row, OWNER_ORIGIN, profile_text(profile, process->origin));
}

static void set_segment(struct table *table, size_t row, const struct profile *profile, const struct segment *segment)
{
    const char *module = profile_module_name(profile, segment->module);
    table_set_text(table, row, REPORT_NAME, segment->name ? profile_text(profile, segment->name) : module);
    table_set_text(table, row, REPORT_MODULE, module);
    table_set_number(table, row, REPORT_ADDRESS, (int64_t)segment->runtime_addr);
    table_set_number(table, row, OWNER_SIZE, (int64_t)segment->size);
    table_set_number(table, row, OWNER_OFFSET, (int64_t)segment->offset);
    if (segment->process != NO_ID)
        set_process(table, row, profile, segment->process, OWNER_PROCESS_NAME);
}

static void set_owner(struct table *table, size_t row, const struct profile *profile, enum figure_owner kind,
                      uint32_t id)
{
    table_set_text(table, row, REPORT_NAME, kind == OWNER_SEGMENT ? "[no segment]" : "[unnamed]");
    if (kind == OWNER_PROCESS) {
        set_process(table, row, profile, id, REPORT_NAME);
    } else if (kind == OWNER_THREAD) {
        const struct thread *thread = &profile->threads.items[id];
        table_set_text(table, row, REPORT_NAME, profile_text(profile, thread->name));
        table_set_number(table, row, OWNER_TID, thread->tid);
        set_process(table, row, profile, thread->process, OWNER_PROCESS_NAME);
    } else if (id < profile->segments.count) {
        set_segment(table, row, profile, &profile->segments.items[id]);
    }
}

static void fill_owners(struct table *table, const struct profile *profile, uint16_t metric, enum figure_owner kind,
                        const struct row_filter *filter)
{
    CLEANUP(flat_profile_deinit) struct flat_profile flat = {};
    owner_costs_init(&flat, profile, metric, kind);
    struct report_scope scope = {profile, metric, .has_totals = flat.has_totals};
    AUTO_VECTOR id_vector listed = {};
    for (uint32_t id = 0; id < flat.count; id++) {
        scope.total = cost_add(scope.total, flat.rows[id].self);
        scope.has_samples |= flat.rows[id].samples > 0;
        bool is_segment = kind == OWNER_SEGMENT && id < profile->segments.count;
        if (is_segment && profile->segments.items[id].size == 0) /* Only a landmark. */
            continue;
        if (is_segment ? module_passes(filter, profile, profile->segments.items[id].module) : flat.rows[id].present)
            vector_push(&listed, id);
    }
    report_columns_add(table, &scope,
                       kind == OWNER_THREAD    ? "Thread"
                       : kind == OWNER_PROCESS ? "Process"
                                               : "Segment",
                       COLUMN_SYMBOL);
    add_owner_columns(table, kind);
    AUTO_FREE uint32_t *row_of_owner = add_ranked_rows(table, &scope, &flat, &listed, filter);
    vector_for_each (id, &listed) {
        if (row_of_owner[*id] == NO_ID)
            continue;
        set_owner(table, row_of_owner[*id], profile, kind, *id);
        if (flat.has_calls)
            table_set_number(table, row_of_owner[*id], REPORT_CALLS, (int64_t)flat.rows[*id].calls.calls);
    }
    table->columns.items[REPORT_TOTAL_SHARE].cells.count = 0;
    report_add_source_figures(table, profile, kind, row_of_owner);
}

void report_table_fill(struct table *table, const struct profile *profile, uint16_t metric, enum report_by by,
                       const struct row_filter *filter)
{
    enum grouping grouping;
    if (!report_grouping(by, &grouping)) {
        fill_owners(table, profile, metric,
                    by == BY_THREAD    ? OWNER_THREAD
                    : by == BY_PROCESS ? OWNER_PROCESS
                                       : OWNER_SEGMENT,
                    filter);
        return;
    }
    CLEANUP(flat_profile_deinit) struct flat_profile flat;
    flat_profile_init(&flat, profile, metric, grouping);
    report_table_fill_flat(table, &flat, filter);
}

void report_table_fill_edges(struct table *table, const struct flat_profile *flat, const flat_edge_vector *edges,
                             uint32_t function, bool callers)
{
    struct report_scope scope = report_scope_of(flat);
    report_columns_add(table, &scope, callers ? "Caller" : "Callee", COLUMN_SYMBOL);
    vector_for_each (edge, edges) {
        if ((callers ? edge->callee : edge->caller) != function)
            continue;
        size_t row = table_add_row(table);
        report_set_identity(table, row, &flat->keys, callers ? edge->caller : edge->callee);
        report_set_total(table, row, &scope, edge->total);
        if (edge->calls)
            table_set_number(table, row, REPORT_CALLS, (int64_t)edge->calls);
    }
}

void report_table_fill_never_run(struct table *table, const struct profile *profile, const struct row_filter *filter)
{
    const struct frame_keys by_function = {.profile = profile, .grouping = GROUP_FUNCTION};
    report_columns_add_grouped(table, &(struct report_scope){profile}, GROUP_FUNCTION);
    table->columns.items[REPORT_FILE].spec.audience = FOR_ALL;
    size_t size_column = table_add_column(table, (struct column){"size", "Size", COLUMN_AMOUNT, {"bytes"}});
    /* A function may have run in only one of the profiles that were merged, or only where it was inlined. */
    AUTO_FREE bool *ran = memory_zeroed(profile->functions.count, sizeof *ran);
    vector_for_each (frame, &profile->frames)
        ran[frame->function] = true;
    for (uint32_t id = 0; id < profile->functions.count; id++) {
        const struct function *function = &profile->functions.items[id];
        if (!(function->flags & FUNCTION_NEVER_RAN) || ran[id] || !key_passes(filter, &by_function, id))
            continue;
        size_t row = table_add_row(table);
        report_set_identity(table, row, &by_function, id);
        if (function->size)
            table_set_number(table, row, size_column, (int64_t)function->size);
    }
}
