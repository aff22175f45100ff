#include "render/report_tables.h"

#include "analysis/owner_costs.h"

bool report_grouping(enum report_by by, enum grouping *out)
{
    static const enum grouping groupings[] = {
        [BY_FUNCTION] = GROUP_FUNCTION, [BY_MODULE] = GROUP_MODULE,   [BY_FILE] = GROUP_FILE,
        [BY_LINE] = GROUP_LINE,         [BY_ADDRESS] = GROUP_ADDRESS, [BY_SEGMENT] = GROUP_FUNCTION};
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

static bool key_passes(const struct row_filter *filter, const struct call_tree *tree, uint32_t key)
{
    const struct profile *profile = tree->profile;
    if (tree->grouping == GROUP_MODULE)
        return module_passes(filter, profile, key);
    if (tree->grouping == GROUP_FUNCTION)
        return frame_passes(filter, profile, key, profile->functions.items[key].file);
    /* An address belongs to every function of its inlined chain. */
    struct call_site site = tree->sites.items[key];
    uint32_t first = tree->grouping == GROUP_ADDRESS ? profile->locations.items[site.location].first_frame : site.frame;
    for (uint32_t id = first; id <= site.frame; id++)
        if (frame_passes(filter, profile, profile->frames.items[id].function, profile->frames.items[id].file))
            return true;
    return false;
}

static int compare_by_cost(const void *a, const void *b, void *rows)
{
    uint32_t left_id = *(const uint32_t *)a, right_id = *(const uint32_t *)b;
    const struct flat_row *left = (const struct flat_row *)rows + left_id,
                          *right = (const struct flat_row *)rows + right_id;
    if (left->self != right->self)
        return COMPARE(right->self, left->self);
    return left->total != right->total ? COMPARE(right->total, left->total) : COMPARE(left_id, right_id);
}

/* Adds a row with its figures for each of `listed`, the costliest first, and returns the row of each key. */
static uint32_t *add_ranked_rows(struct table *table, const struct report_scope *scope, const struct flat_row *rows,
                                 size_t count, id_vector *listed, double min_share)
{
    uint32_t *row_of_key = memory_no_ids(count);
    if (listed->count)
        qsort_r(listed->items, listed->count, sizeof *listed->items, compare_by_cost, (void *)rows);
    struct flat_row small = {0};
    size_t small_count = 0;
    vector_for_each (key, listed) {
        if (min_share > 0 && (double)rows[*key].self < min_share * (double)scope->total) {
            small.self = cost_add(small.self, rows[*key].self);
            small.samples += rows[*key].samples;
            small_count++;
            continue;
        }
        row_of_key[*key] = (uint32_t)table_add_row(table);
        vector_push(&table->ids, *key);
        report_set_figures(table, row_of_key[*key], scope, &rows[*key]);
    }
    if (small_count) {
        size_t row = table_add_row(table);
        struct report_scope self_only = {scope->profile, scope->metric, scope->total, scope->has_samples};
        report_set_figures(table, row, &self_only, &small);
        table_set_text(table, row, REPORT_NAME,
                       arena_printf(&table->arena, "[%zu below %g%%]", small_count, min_share * 100));
    }
    return row_of_key;
}

void report_table_fill_flat(struct table *table, const struct call_tree *tree, const struct flat_profile *flat,
                            const struct row_filter *filter)
{
    struct report_scope scope = report_scope_of(tree, flat);
    report_columns_add_for_tree(table, &scope, tree);
    AUTO_FREE bool *has_figures = memory_zeroed(flat->count, sizeof *has_figures);
    vector_for_each (figure, &tree->profile->figures)
        if (tree->grouping == GROUP_MODULE && figure->owner_kind == OWNER_MODULE)
            has_figures[figure->owner] = true;
    AUTO_VECTOR id_vector listed = {0};
    for (uint32_t key = 0; key < flat->count; key++)
        if ((flat->rows[key].present || has_figures[key]) && key_passes(filter, tree, key))
            vector_push(&listed, key);
    AUTO_FREE uint32_t *row_of_key =
        add_ranked_rows(table, &scope, flat->rows, flat->count, &listed, filter->min_share);
    vector_for_each (key, &listed)
        if (row_of_key[*key] != NO_ID)
            report_set_identity(table, row_of_key[*key], tree, *key);
    if (tree->grouping == GROUP_MODULE)
        report_add_source_figures(table, tree->profile, OWNER_MODULE, row_of_key);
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
    CLEANUP(flat_profile_deinit) struct flat_profile flat = {0};
    owner_costs_init(&flat, profile, metric, kind);
    struct report_scope scope = {profile, metric, .has_totals = flat.has_totals};
    AUTO_VECTOR id_vector listed = {0};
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
    AUTO_FREE uint32_t *row_of_owner =
        add_ranked_rows(table, &scope, flat.rows, flat.count, &listed, filter->min_share);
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

void report_table_fill(struct table *table, struct profile *profile, uint16_t metric, enum report_by by,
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
    CLEANUP(call_tree_deinit) struct call_tree tree = {0};
    CLEANUP(flat_profile_deinit) struct flat_profile flat = {0};
    call_tree_init(&tree, profile, metric, grouping);
    flat_profile_init(&flat, &tree);
    report_table_fill_flat(table, &tree, &flat, filter);
}

void report_table_fill_edges(struct table *table, const struct call_tree *tree, const flat_edge_vector *edges,
                             uint32_t function, bool callers)
{
    struct report_scope scope = {tree->profile, tree->metric, tree->total};
    report_columns_add(table, &scope, callers ? "Caller" : "Callee", COLUMN_SYMBOL);
    vector_for_each (edge, edges) {
        if ((callers ? edge->callee : edge->caller) != function)
            continue;
        size_t row = table_add_row(table);
        report_set_identity(table, row, tree, callers ? edge->caller : edge->callee);
        report_set_total(table, row, &scope, edge->total);
        if (edge->calls)
            table_set_number(table, row, REPORT_CALLS, (int64_t)edge->calls);
    }
}

void report_table_fill_never_run(struct table *table, const struct profile *profile, const struct row_filter *filter)
{
    const struct call_tree by_function = {.profile = profile, .grouping = GROUP_FUNCTION};
    report_columns_add_for_tree(table, &(struct report_scope){profile}, &by_function);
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
