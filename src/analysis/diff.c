#include "analysis/diff.h"

#include "analysis/cost_math.h"
#include "analysis/diff_matching.h"
#include "analysis/diff_noise.h"
#include "analysis/flat_profile.h"
#include "base/buffer.h"
#include "base/file.h"
#include "base/parallel.h"
#include "binary/demangle.h"

/* One profile, summed as the grouping needs. */
struct side {
    struct diff *diff;
    enum diff_side side;
    struct profile *profile;
    struct flat_profile flat;
    struct call_tree tree;      /* Only by context. */
    const char **shared_builds; /* For each module: its build id in hex, if the other profile has it too. */
    bool compares_calls, compares_totals;
};

static const struct metric *metric_of(const struct diff_input *input)
{
    return &input->profile->metrics.items[input->metric];
}

static struct error *choose_method(struct diff *diff)
{
    const char *names[DIFF_SIDES], *units[DIFF_SIDES];
    bool exact = true;
    for (int side = 0; side < DIFF_SIDES; side++) {
        const struct metric *metric = metric_of(&diff->inputs[side]);
        names[side] = profile_text(diff->inputs[side].profile, metric->name);
        units[side] = profile_text(diff->inputs[side].profile, metric->unit);
        diff->decimals = MAX(diff->decimals, metric->decimals);
        exact &= metric->exact;
    }
    if (strcmp(names[DIFF_BEFORE], names[DIFF_AFTER]) != 0 || strcmp(units[DIFF_BEFORE], units[DIFF_AFTER]) != 0)
        return error_create(
            "cannot compare unlike metrics: %s has %s (%s) and %s has %s (%s); measure both in the same "
            "way, or choose with --metric",
            diff->inputs[DIFF_BEFORE].label, names[DIFF_BEFORE], units[DIFF_BEFORE], diff->inputs[DIFF_AFTER].label,
            names[DIFF_AFTER], units[DIFF_AFTER]);
    bool is_time = strcmp(units[DIFF_BEFORE], "ns") == 0 || strcmp(units[DIFF_BEFORE], "ticks") == 0;
    diff->method = exact && !is_time ? DIFF_EXACT : DIFF_MEASURED;
    return nullptr;
}

static struct diff_figures figures_of(const struct side *side, int64_t self, int64_t total, uint64_t samples,
                                      uint64_t calls)
{
    unsigned more = side->diff->decimals - metric_of(&side->diff->inputs[side->side])->decimals;
    return (struct diff_figures){cost_add_decimals(self, more), cost_add_decimals(total, more), samples, calls, true};
}

static void sum_side(void *context, size_t item, unsigned)
{
    static const enum grouping groupings[] = {[DIFF_BY_MODULE] = GROUP_MODULE,
                                              [DIFF_BY_FILE] = GROUP_FILE,
                                              [DIFF_BY_LINE] = GROUP_LINE,
                                              [DIFF_BY_CONTEXT] = GROUP_FUNCTION};
    struct side *side = (struct side *)context + item;
    uint16_t metric = side->diff->inputs[item].metric;
    flat_profile_init(&side->flat, side->profile, metric, groupings[side->diff->grouping]);
    side->diff->whole[item] = figures_of(side, side->flat.total, side->flat.total, side->flat.samples, 0);
    if (side->diff->grouping == DIFF_BY_CONTEXT) {
        call_tree_init(&side->tree, side->profile, metric, GROUP_FUNCTION);
        call_tree_order_children(&side->tree, false);
    }
}

static void find_shared_builds(struct side *side, const struct profile *other)
{
    CLEANUP(string_table_deinit) struct string_table builds = {};
    vector_for_each (module, &other->modules)
        string_table_intern(&builds, profile_bytes(other, module->build_id));
    size_t known = string_table_count(&builds);
    side->shared_builds = memory_zeroed(side->profile->modules.count, sizeof *side->shared_builds);
    for (size_t id = 0; id < side->profile->modules.count; id++) {
        struct bytes build_id = profile_bytes(side->profile, side->profile->modules.items[id].build_id);
        if (build_id.size == 0 || string_table_intern(&builds, build_id) >= known)
            continue;
        AUTO_VECTOR struct buffer hex = {};
        buffer_append_hex(&hex, build_id);
        side->shared_builds[id] = arena_copy(&side->diff->arena, buffer_bytes(&hex));
    }
}

/* An address names a function only within one build, so other unnamed code is compared as a whole. */
static void name_function(const struct side *side, uint32_t id, struct diff_entry *entry)
{
    const struct profile *profile = side->profile;
    const struct function *function = &profile->functions.items[id];
    entry->key = entry->loose_key = entry->row.name = profile_function_name(profile, id);
    entry->row.module = profile_module_name(profile, function->module);
    entry->row.file = function->file ? profile_text(profile, function->file) : nullptr;
    const char *build = side->shared_builds[function->module], *offset = strrchr(entry->key, '+');
    if (!(function->flags & FUNCTION_UNNAMED) || !offset) {
        const char *linked = profile_text(profile, function->name);
        struct bytes base = symbol_base_name(linked);
        entry->loose_key = linked[base.size] ? arena_copy(&side->diff->arena, base) : linked;
    } else if (build) {
        entry->key = entry->loose_key = arena_printf(&side->diff->arena, "%s%s", build, offset);
    } else {
        entry->key = entry->loose_key = entry->row.name = "[unnamed code]";
        entry->row.has_total = false;
    }
}

static void name_module(const struct side *side, uint32_t id, struct diff_entry *entry)
{
    const char *name = profile_module_name(side->profile, id), *version = strstr(name, ".so");
    entry->key = entry->loose_key = entry->row.name = *name ? name : "[unknown]";
    if (version)
        entry->loose_key = arena_printf(&side->diff->arena, "%.*s.so", (int)(version - name), name);
    entry->may_be_renamed = side->profile->modules.items[id].kind == MODULE_PROGRAM;
}

static void name_source(const struct side *side, const struct frame *frame, struct diff_entry *entry)
{
    const char *file = frame->file ? profile_text(side->profile, frame->file) : nullptr;
    if (side->diff->grouping == DIFF_BY_LINE) {
        name_function(side, frame->function, entry);
        entry->row.line = frame->line;
    } else {
        entry->key = entry->loose_key = "";
        entry->row.name = file ? file : "[no source]";
        entry->row.module = profile_module_name(side->profile, side->profile->functions.items[frame->function].module);
    }
    entry->row.file = file;
}

static void list_frames(const struct side *side, diff_entry_vector *entries)
{
    for (uint32_t key = 0; key < side->flat.count; key++) {
        const struct flat_row *flat = &side->flat.rows[key];
        if (!flat->present)
            continue;
        struct diff_entry entry = {side->side, key};
        entry.row.sides[side->side] = figures_of(side, flat->self, flat->total, flat->samples, flat->calls.calls);
        entry.row.has_total = side->compares_totals;
        entry.row.has_calls = side->compares_calls && !flat->only_inlined;
        if (side->flat.keys.grouping == GROUP_FUNCTION)
            name_function(side, key, &entry);
        else if (side->flat.keys.grouping == GROUP_MODULE)
            name_module(side, key, &entry);
        else
            name_source(side, &side->profile->frames.items[side->flat.keys.sites.items[key].frame], &entry);
        vector_push(entries, entry);
    }
}

/* Pids differ between runs, so threads and processes of one name add up. */
static void list_threads(const struct side *side, diff_entry_vector *entries)
{
    const struct profile *profile = side->profile;
    AUTO_FREE struct diff_figures *sums = memory_zeroed(profile->threads.count, sizeof *sums);
    vector_for_each (cost, &profile->costs) {
        struct diff_figures figures = figures_of(side, cost->value, 0, cost->samples, 0);
        if (cost->metric == side->flat.metric)
            diff_figures_add(&sums[cost->thread], &figures);
    }
    for (uint32_t id = 0; id < profile->threads.count; id++) {
        const struct thread *thread = &profile->threads.items[id];
        uint32_t name = side->diff->grouping == DIFF_BY_THREAD && thread->name
                            ? thread->name
                            : profile->processes.items[thread->process].name;
        struct diff_entry entry = {side->side, id, .may_be_renamed = true};
        entry.key = entry.loose_key = entry.row.name = name ? profile_text(profile, name) : "[unnamed]";
        entry.row.sides[side->side] = sums[id];
        if (sums[id].present)
            vector_push(entries, entry);
    }
}

static void match_sides(struct diff *diff, const struct side *sides)
{
    AUTO_VECTOR diff_entry_vector entries = {};
    bool by_thread = diff->grouping == DIFF_BY_THREAD || diff->grouping == DIFF_BY_PROCESS;
    for (int side = 0; side < DIFF_SIDES; side++)
        (by_thread ? list_threads : list_frames)(&sides[side], &entries);
    diff_match(diff, &entries);
    if (diff->grouping != DIFF_BY_FUNCTION && diff->grouping != DIFF_BY_CONTEXT)
        return;
    for (int side = 0; side < DIFF_SIDES; side++)
        diff->row_of_function[side] = memory_no_ids(sides[side].profile->functions.count);
    vector_for_each (entry, &entries)
        diff->row_of_function[entry->side][entry->source] = entry->matched_row;
}

/* The two call trees as one, whose nodes become the diff's rows. */
struct contexts {
    struct diff_row *functions;
    struct id_map ids; /* By parent and function. */
    id_vector parents;
};

static uint32_t context_of(struct diff *diff, struct contexts *contexts, uint32_t parent, uint32_t function)
{
    uint32_t id = id_map_intern(&contexts->ids, id_pair(parent, function), (uint32_t)diff->rows.count);
    if (id < diff->rows.count)
        return id;
    struct diff_row row = {"[truncated]", .has_total = true};
    if (function != NO_ID) {
        const struct diff_row *named = &contexts->functions[function];
        row = (struct diff_row){named->name, named->module, named->file, .has_total = true,
                                .has_calls = named->has_calls};
    }
    row.depth = parent == NO_ID ? 0 : diff->rows.items[parent].depth + 1;
    vector_push(&diff->rows, row);
    vector_push(&contexts->parents, parent);
    return id;
}

static void add_contexts(const struct side *side, struct contexts *contexts)
{
    struct diff *diff = side->diff;
    const struct call_tree *tree = &side->tree;
    AUTO_FREE uint32_t *row_of_node = memory_no_ids(tree->nodes.count);
    for (uint32_t id = TREE_TRUNCATED; id < tree->nodes.count; id++) {
        const struct call_node *node = &tree->nodes.items[id];
        uint64_t calls = tree->calls ? tree->calls[id].calls : 0;
        bool is_root = id == TREE_TRUNCATED;
        if ((node->self == 0 && calls == 0 && tree->first_child[id] == NO_ID) || (is_root && !tree->has_callers))
            continue;
        uint32_t row = row_of_node[id] = is_root ? context_of(diff, contexts, NO_ID, NO_ID)
                                                 : context_of(diff, contexts, row_of_node[node->parent],
                                                              diff->row_of_function[side->side][node->key]);
        struct diff_figures figures = figures_of(side, node->self, node->total, 0, calls);
        diff_figures_add(&diff->rows.items[row].sides[side->side], &figures);
        diff->rows.items[row].has_calls &= tree->calls != nullptr;
    }
}

static uint64_t self_distance(const struct diff_row *row)
{
    return cost_distance(row->sides[DIFF_BEFORE].self, row->sides[DIFF_AFTER].self);
}

static uint64_t total_distance(const struct diff_row *row)
{
    return row->has_total ? cost_distance(row->sides[DIFF_BEFORE].total, row->sides[DIFF_AFTER].total) : 0;
}

static int rank_of(const struct diff_row *row)
{
    return row->self_changed ? 0 : diff_row_changed(row) ? 1 : 2;
}

static int compare_rows(const void *a, const void *b, void *context)
{
    const struct diff *diff = context;
    uint32_t left_id = *(const uint32_t *)a, right_id = *(const uint32_t *)b;
    const struct diff_row *left = &diff->rows.items[left_id], *right = &diff->rows.items[right_id];
    bool is_tree = diff->grouping == DIFF_BY_CONTEXT;
    if (!is_tree && rank_of(left) != rank_of(right))
        return COMPARE(rank_of(left), rank_of(right));
    if (!is_tree && !left->self_changed && left->evidence != right->evidence)
        return COMPARE(right->evidence, left->evidence);
    if (!is_tree && self_distance(left) != self_distance(right))
        return COMPARE(self_distance(right), self_distance(left));
    if (total_distance(left) != total_distance(right))
        return COMPARE(total_distance(right), total_distance(left));
    int by_size = COMPARE(right->sides[DIFF_AFTER].self, left->sides[DIFF_AFTER].self);
    return by_size ? by_size : COMPARE(left_id, right_id);
}

/* Turns an order of all rows into one where each is followed by its descendants. A parent's id is the lower. */
static void place_in_preorder(const uint32_t *order, const id_vector *parents, uint32_t *place)
{
    size_t count = parents->count;
    AUTO_FREE uint32_t *size = memory_zeroed(count, sizeof *size);
    AUTO_FREE uint32_t *used = memory_zeroed(count + 1, sizeof *used);
    for (size_t id = count; id-- > 0;) {
        size[id]++;
        if (parents->items[id] != NO_ID)
            size[parents->items[id]] += size[id];
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t *siblings_size = &used[MIN(parents->items[order[i]], count)];
        place[order[i]] = *siblings_size;
        *siblings_size += size[order[i]];
    }
    for (size_t id = 0; id < count; id++)
        place[id] += parents->items[id] == NO_ID ? 0 : place[parents->items[id]] + 1;
}

/* Within the one array, since rows are large. Uses `place` up. */
static void move_rows(struct diff_row *rows, size_t count, uint32_t *place)
{
    for (uint32_t start = 0; start < count; start++) {
        struct diff_row carried = rows[start];
        for (uint32_t to = place[start], next; to != start; to = next) {
            struct diff_row displaced = rows[to];
            rows[to] = carried;
            carried = displaced;
            next = place[to];
            place[to] = to;
        }
        rows[start] = carried;
    }
}

static void order_rows(struct diff *diff, const id_vector *parents)
{
    size_t count = diff->rows.count;
    AUTO_FREE uint32_t *order = memory_no_ids(count);
    AUTO_FREE uint32_t *place = memory_no_ids(count);
    for (uint32_t id = 0; id < count; id++)
        order[id] = id;
    qsort_r(order, count, sizeof *order, compare_rows, diff);
    for (uint32_t i = 0; i < count; i++)
        place[order[i]] = i;
    if (diff->grouping == DIFF_BY_CONTEXT)
        place_in_preorder(order, parents, place);

    for (int side = 0; side < DIFF_SIDES && diff->grouping == DIFF_BY_FUNCTION; side++)
        for (size_t id = 0; id < diff->inputs[side].profile->functions.count; id++)
            if (diff->row_of_function[side][id] != NO_ID)
                diff->row_of_function[side][id] = place[diff->row_of_function[side][id]];
    move_rows(diff->rows.items, count, place);
}

struct error *diff_compute(struct diff *diff)
{
    TRY(choose_method(diff));
    struct side sides[DIFF_SIDES];
    for (int side = 0; side < DIFF_SIDES; side++)
        sides[side] = (struct side){diff, side, diff->inputs[side].profile};
    parallel_for(DIFF_SIDES, sum_side, sides);
    for (int side = 0; side < DIFF_SIDES; side++) {
        find_shared_builds(&sides[side], sides[!side].profile);
        sides[side].compares_calls = sides[side].flat.has_calls && sides[!side].flat.has_calls;
        sides[side].compares_totals = sides[side].flat.has_totals && sides[!side].flat.has_totals;
    }
    if (diff->method == DIFF_MEASURED && (diff->whole[DIFF_BEFORE].samples || diff->whole[DIFF_AFTER].samples))
        diff->method = DIFF_SAMPLED;
    match_sides(diff, sides);

    struct contexts contexts = {};
    if (diff->grouping == DIFF_BY_CONTEXT) {
        contexts.functions = diff->rows.items;
        memset(&diff->rows, 0, sizeof diff->rows);
        for (int side = 0; side < DIFF_SIDES; side++)
            add_contexts(&sides[side], &contexts);
    }
    diff_judge(diff);
    order_rows(diff, &contexts.parents);

    free(contexts.functions);
    id_map_deinit(&contexts.ids);
    vector_deinit(&contexts.parents);
    for (int side = 0; side < DIFF_SIDES; side++) {
        call_tree_deinit(&sides[side].tree);
        flat_profile_deinit(&sides[side].flat);
        free(sides[side].shared_builds);
    }
    return nullptr;
}

void diff_deinit(struct diff *diff)
{
    vector_deinit(&diff->rows);
    for (int side = 0; side < DIFF_SIDES; side++)
        free(diff->row_of_function[side]);
    arena_deinit(&diff->arena);
}
