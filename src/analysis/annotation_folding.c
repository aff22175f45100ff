/* Decides which stretches of an annotation are cold. */
#include "analysis/annotator.h"

constexpr double HOT_SHARE = 0.005;
enum { LINE_CONTEXT = 2, INSTRUCTION_CONTEXT = 3, SHORTEST_FOLD = 5, ROWS_OF_THIN_SPREAD = 20 };

typedef VECTOR(struct annotated_cost) cost_vector;

/* Judged against the function's own instructions too, which a costly call would otherwise put in the shade. */
static bool is_hot(const struct annotation *annotation, struct annotated_cost cost)
{
    int64_t own = annotated_cost_own(cost);
    return annotation->is_whole_only ||
           (cost.total && (double)cost.total >= HOT_SHARE * (double)annotation->cost.total) ||
           (own && (double)own >= HOT_SHARE * (double)annotated_cost_own(annotation->cost));
}

/* Where the cost is spread so thinly that hot rows have under half of it, the costliest rows count as hot too.
 * The caller frees the flags. */
static bool *find_hot(const struct annotation *annotation, const cost_vector *rows)
{
    const struct annotated_cost *costs = rows->items;
    size_t count = rows->count, hot_count = 0;
    bool *flags = memory_zeroed(count, sizeof *flags);
    int64_t all = 0, hot = 0;
    for (size_t i = 0; i < count; i++) {
        flags[i] = is_hot(annotation, costs[i]);
        all = cost_add(all, costs[i].total);
        hot = cost_add(hot, flags[i] ? costs[i].total : 0);
        hot_count += flags[i];
    }
    for (; hot < all / 2 && hot_count < ROWS_OF_THIN_SPREAD; hot_count++) {
        size_t next = count;
        for (size_t i = 0; i < count; i++)
            if (!flags[i] && costs[i].total > (next < count ? costs[next].total : 0))
                next = i;
        if (next == count)
            break;
        flags[next] = true;
    }
    return flags;
}

/* Turns "is hot" into "is cold": far from anything hot, in a stretch that is worth folding. */
static void mark_cold(bool *flags, size_t count, size_t context)
{
    for (size_t start = 0, end; start < count; start = end + 1) {
        for (end = start; end < count && !flags[end];)
            end++;
        size_t first = start + (start ? context : 0), after_last = end - (end < count ? MIN(context, end) : 0);
        for (size_t i = start; i < end; i++)
            flags[i] = first + SHORTEST_FOLD <= after_last && i >= first && i < after_last;
        if (end < count)
            flags[end] = false;
    }
}

void annotation_fold_lines(struct annotation *annotation)
{
    AUTO_VECTOR cost_vector costs = {};
    vector_for_each (line, &annotation->lines)
        vector_push(&costs, line->cost);
    AUTO_FREE bool *flags = find_hot(annotation, &costs);
    vector_for_each (listing, &annotation->listings)
        mark_cold(flags + listing->first_line, listing->line_count, LINE_CONTEXT);
    for (size_t i = 0; i < annotation->lines.count; i++)
        annotation->lines.items[i].cold = flags[i];
}

void annotation_fold_instructions(struct annotation *annotation)
{
    AUTO_VECTOR cost_vector costs = {};
    vector_for_each (instruction, &annotation->instructions)
        vector_push(&costs, instruction->cost);
    AUTO_FREE bool *flags = find_hot(annotation, &costs);
    mark_cold(flags, annotation->instructions.count, INSTRUCTION_CONTEXT);
    for (size_t i = 0; i < annotation->instructions.count; i++)
        annotation->instructions.items[i].cold = flags[i];
}
