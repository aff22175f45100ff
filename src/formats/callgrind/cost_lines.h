/* A profile as the lines of a callgrind file: for each thread and function, its self cost by place, its calls, and
 * the totals that recursion hides from those calls. */
#pragma once
#include "formats/callgrind/callgrind.h"

/* Values of `callee` that are not functions. */
constexpr uint32_t LINE_SELF_COST = NO_ID;
constexpr uint32_t LINE_TOTALS = NO_ID - 1;

/* What one line is about. A line of totals has no place. */
struct line_key {
    uint64_t address;
    uint32_t thread, function, file, line, callee;
};

struct cost_line {
    struct line_key key;
    uint64_t calls, calls_made;
    size_t first_value;
};

struct cost_lines {
    const struct profile *profile;
    id_vector metrics;             /* One for each column. */
    VECTOR(struct cost_line) rows; /* By thread, function, file and line, with a function's totals first. */
    VECTOR(int64_t) values;

    uint32_t *column_of_metric;
    struct hash_index index;
};

void cost_lines_init(struct cost_lines *lines, const struct export_request *request);
void cost_lines_deinit(struct cost_lines *lines);

/* A value for each column. */
static inline int64_t *cost_line_values(const struct cost_lines *lines, const struct cost_line *line)
{
    return lines->values.items + line->first_value;
}
