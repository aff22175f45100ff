#include "formats/perf/jit_doubts.h"

#define JAVA_KEEPS_CODE "-XX:-MethodFlushing"
/* Less of the cost than this is not worth a note. */
constexpr double LEAST_DOUBTED_SHARE = 0.001;

static bool is_javas(const struct jit_code *jit)
{
    vector_for_each (function, &jit->functions)
        if (strcmp(string_table_text(&jit->strings, function->name), "Interpreter") == 0)
            return true;
    return false;
}

static void add_overlaps(struct jit_doubts *doubts, uint32_t process, const struct jit_code *jit)
{
    AUTO_VECTOR struct range_index lines = {};
    vector_for_each (function, &jit->functions)
        range_index_add(&lines, function->runtime_addr, function->runtime_addr + function->size, function->name);
    vector_sort_by_address(&lines);
    struct range furthest = {};
    vector_for_each (line, &lines) {
        if (line->start < MIN(line->end, furthest.end) && line->id != furthest.id)
            range_index_add(&doubts->reused, line->start, MIN(line->end, furthest.end), process);
        if (line->end > furthest.end)
            furthest = *line;
    }
}

void jit_doubts_add_map(struct jit_doubts *doubts, uint32_t process, const struct jit_code *jit, bool was_followed)
{
    doubts->has_snapshot |= is_javas(jit);
    if (!was_followed)
        add_overlaps(doubts, process, jit);
}

static bool was_reused(const struct jit_doubts *doubts, uint32_t process, uint64_t runtime_addr)
{
    const struct range *range = range_index_find(&doubts->reused, runtime_addr);
    while (range && range->id != process)
        range = range_index_next(&doubts->reused, range, runtime_addr);
    return range != nullptr;
}

/* Of the first metric's self cost. */
static double share_in_reused_code(const struct jit_doubts *doubts, const struct profile *profile, uint32_t module)
{
    double reused = 0, all = 0;
    vector_for_each (cost, &profile->costs) {
        const struct location *location = &profile->locations.items[profile->stacks.items[cost->stack].location];
        double value = cost->metric == 0 ? (double)cost->value : 0;
        all += value;
        if (location->module == module &&
            was_reused(doubts, profile->threads.items[cost->thread].process, location->offset))
            reused += value;
    }
    return all > 0 ? reused / all : 0;
}

void jit_doubts_tell(struct jit_doubts *doubts, struct profile *profile, uint32_t module)
{
    if (doubts->has_snapshot && !strstr(profile_text(profile, profile->run.command), JAVA_KEEPS_CODE))
        profile_add_note(profile, false,
                         "Java's perf map lists only the code that was left at the end, so code that was freed earlier "
                         "has no name or that of its successor, unless Java ran with " JAVA_KEEPS_CODE ".");
    range_index_finish(&doubts->reused);
    double share = doubts->reused.count ? share_in_reused_code(doubts, profile, module) : 0;
    if (share >= LEAST_DOUBTED_SHARE)
        profile_add_note(profile, false,
                         "%.1f%% of the cost is at addresses that a perf map gives to several functions, and has the "
                         "last one's name; a jitdump (node --perf-prof) or `sonde record` can tell them apart.",
                         100 * share);
}

void jit_doubts_deinit(struct jit_doubts *doubts)
{
    vector_deinit(&doubts->reused);
}
