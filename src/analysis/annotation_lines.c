/* An annotation's source: a listing for the function, and one for each function inlined into it. */
#include "analysis/annotator.h"

enum { CONTEXT = 2, LONGEST_FILLED_GAP = 40 };

/* A line that has code, and maybe cost. */
struct code_line {
    uint32_t function, number;
    const struct source_file *file;
    struct annotated_cost cost;
    uint32_t callee;
    int64_t callee_cost;
};

typedef VECTOR(struct code_line) code_line_vector;

/* Neighbouring instructions mostly share a line, and one entry for them all spares the sort. */
static void push_line(code_line_vector *lines, struct code_line line)
{
    struct code_line *last = lines->count ? vector_last(lines) : nullptr;
    if (last && last->function == line.function && last->number == line.number && last->file == line.file &&
        last->callee == line.callee) {
        annotated_cost_add(&last->cost, line.cost);
        last->callee_cost = cost_add(last->callee_cost, line.callee_cost);
    } else {
        vector_push(lines, line);
    }
}

/* `last_hit` has, for each function, the last hit that gave it a line: inlined recursion counts once. */
static void add_hit(struct annotating *work, const struct hit *hit, struct id_map *last_hit, code_line_vector *lines)
{
    const struct location *location = hit_location(work, hit);
    const struct frame *frames = profile_frames_of(work->profile, location);
    const struct callee_vote *called = &work->annotator->callees[hit->location];
    int64_t own = annotated_cost_own(hit->cost);
    uint32_t hit_id = (uint32_t)(hit - work->hits.items);
    for (uint32_t depth = location->frame_count; depth-- > hit->depth;) {
        if (id_map_find(last_hit, frames[depth].function) == hit_id)
            continue;
        id_map_set(last_hit, frames[depth].function, hit_id);
        struct code_line line = {frames[depth].function, frames[depth].line,
                                 annotating_source(work, profile_text(work->profile, frames[depth].file))};
        if (depth + 1 < location->frame_count) {
            line.cost = (struct annotated_cost){0, own, hit->cost.total};
            line.callee = frames[depth + 1].function;
        } else {
            line.cost = (struct annotated_cost){own, 0, hit->cost.total};
            line.callee = called->any && location->kind != LOCATION_FUNCTION ? called->function : NO_ID;
        }
        line.callee_cost = cost_subtract(line.cost.total, line.cost.self);
        push_line(lines, line);
    }
}

static void collect_code_lines(struct annotating *work, code_line_vector *lines)
{
    uint32_t id = work->annotation->function;
    struct id_map last_hit = {};
    vector_for_each (hit, &work->hits)
        add_hit(work, hit, &last_hit, lines);
    id_map_deinit(&last_hit);
    vector_for_each (instruction, &work->annotation->instructions)
        if (instruction->file && instruction->line)
            push_line(lines, (struct code_line){id, instruction->line, instruction->file, .callee = NO_ID});
    const struct function *function = &work->profile->functions.items[id];
    const struct source_file *file = annotating_source(work, profile_text(work->profile, function->file));
    bool is_listed = false;
    vector_for_each (line, lines)
        is_listed |= line->file == file && line->function == id;
    if (is_listed && function->line)
        vector_push(lines, (struct code_line){id, function->line, file, .callee = NO_ID});
}

static int compare_code_lines(const void *a, const void *b)
{
    const struct code_line *left = a, *right = b;
    if (left->function != right->function)
        return COMPARE(left->function, right->function);
    if (left->file != right->file)
        return strcmp(left->file->path, right->file->path);
    return left->number != right->number ? COMPARE(left->number, right->number) : COMPARE(left->callee, right->callee);
}

static void add_line(struct annotation *annotation, const struct source_file *file, struct annotated_line line)
{
    struct bytes text = source_file_line(file, line.number);
    if (text.data)
        line.text = arena_copy(&annotation->arena, (struct bytes){text.data, MIN(text.size, LONGEST_SOURCE_LINE)});
    if (line.text || line.cost.total || annotated_cost_own(line.cost))
        vector_push(&annotation->lines, line);
}

static void add_plain_lines(struct annotation *annotation, const struct source_file *file, uint64_t first, uint64_t end)
{
    for (uint64_t number = first; number < MIN(end, file->lines.count + 1); number++)
        add_line(annotation, file, (struct annotated_line){.number = (uint32_t)number, .callee = NO_ID});
}

/* Sums the entries for one line, which start at `*next`, and moves past them. */
static struct annotated_line sum_line(const struct code_line **next, const struct code_line *end)
{
    struct annotated_line line = {.number = (*next)->number};
    struct callee_vote vote = {};
    for (; *next < end && (*next)->number == line.number; ++*next) {
        annotated_cost_add(&line.cost, (*next)->cost);
        if ((*next)->callee != NO_ID)
            callee_vote_add(&vote, (*next)->callee, (*next)->callee_cost);
    }
    line.callee = vote.any ? vote.function : NO_ID;
    return line;
}

static void add_listing(struct annotation *annotation, const struct code_line *next, const struct code_line *end)
{
    const struct source_file *file = next->file;
    struct annotated_listing listing = {next->function, file, .first_line = annotation->lines.count};
    /* The function's own lines reach from its declaration to its end; of inlined ones, only some are known. */
    uint64_t margin = next->function == annotation->function ? 0 : CONTEXT, previous = 0;
    while (next < end) {
        struct annotated_line line = sum_line(&next, end);
        if (previous == 0) {
            add_plain_lines(annotation, file, line.number > margin ? line.number - margin : 1, line.number);
        } else if (line.number - previous <= LONGEST_FILLED_GAP) {
            add_plain_lines(annotation, file, previous + 1, line.number);
        } else {
            add_plain_lines(annotation, file, previous + 1, previous + 1 + CONTEXT);
            add_plain_lines(annotation, file, line.number - CONTEXT, line.number);
        }
        add_line(annotation, file, line);
        annotated_cost_add(&listing.cost, line.cost);
        previous = line.number;
    }
    if (previous)
        add_plain_lines(annotation, file, previous + 1, previous + 1 + MAX(margin, 1));
    listing.line_count = annotation->lines.count - listing.first_line;
    if (listing.line_count)
        vector_push(&annotation->listings, listing);
}

/* The function's own file, then others that hold its code, then what was inlined. */
static int rank_of(const struct annotating *work, const struct annotated_listing *listing)
{
    uint32_t own = work->annotation->function;
    if (listing->function != own)
        return 2;
    return strcmp(listing->file->path, profile_text(work->profile, work->profile->functions.items[own].file)) != 0;
}

static int compare_listings(const void *a, const void *b, void *work)
{
    const struct annotated_listing *left = a, *right = b;
    if (rank_of(work, left) != rank_of(work, right))
        return COMPARE(rank_of(work, left), rank_of(work, right));
    return left->cost.total != right->cost.total ? COMPARE(right->cost.total, left->cost.total)
                                                 : COMPARE(left->first_line, right->first_line);
}

void annotate_lines(struct annotating *work)
{
    struct annotation *annotation = work->annotation;
    AUTO_VECTOR code_line_vector lines = {};
    collect_code_lines(work, &lines);
    vector_sort(&lines, compare_code_lines);
    for (size_t start = 0, end; start < lines.count; start = end) {
        const struct code_line *first = &lines.items[start];
        for (end = start; end < lines.count; end++)
            if (lines.items[end].function != first->function || lines.items[end].file != first->file)
                break;
        add_listing(annotation, first, lines.items + end);
    }
    if (annotation->listings.count)
        qsort_r(annotation->listings.items, annotation->listings.count, sizeof *annotation->listings.items,
                compare_listings, work);
    annotation_fold_lines(annotation);
}
