#include "formats/watcom/link_names.h"

void link_names_add_function(struct link_names *names, uint64_t link_addr, uint64_t end, uint32_t name, uint32_t file)
{
    if (name && end > link_addr)
        vector_push(&names->functions,
                    (struct link_function){link_addr, end, name, file, (uint32_t)names->functions.count});
}

void link_names_add_line(struct link_names *names, uint64_t link_addr, uint32_t file, uint32_t line)
{
    vector_push(&names->lines, (struct link_line){link_addr, file, line, (uint32_t)names->lines.count});
}

static int compare_functions(const void *a, const void *b)
{
    const struct link_function *left = a, *right = b;
    return left->link_addr != right->link_addr ? COMPARE(left->link_addr, right->link_addr)
                                               : COMPARE(left->order, right->order);
}

static int compare_lines(const void *a, const void *b)
{
    const struct link_line *left = a, *right = b;
    return left->link_addr != right->link_addr ? COMPARE(left->link_addr, right->link_addr)
                                               : COMPARE(left->order, right->order);
}

void link_names_finish(struct link_names *names)
{
    vector_sort(&names->functions, compare_functions);
    vector_sort(&names->lines, compare_lines);
    size_t kept = 0;
    vector_for_each (function, &names->functions) {
        struct link_function *last = kept ? &names->functions.items[kept - 1] : nullptr;
        if (last && last->link_addr == function->link_addr)
            continue;
        if (last)
            last->end = MIN(last->end, function->link_addr);
        names->functions.items[kept++] = *function;
    }
    names->functions.count = kept;
}

const struct link_function *link_names_function(const struct link_names *names, uint64_t link_addr)
{
    const struct link_function *function = vector_last_at_most(&names->functions, link_addr, link_addr);
    return function && link_addr < function->end ? function : nullptr;
}

const struct link_line *link_names_line(const struct link_names *names, const struct link_function *function,
                                        uint64_t link_addr)
{
    const struct link_line *line = vector_last_at_most(&names->lines, link_addr, link_addr);
    return line && line->link_addr >= function->link_addr ? line : nullptr;
}

void link_names_deinit(struct link_names *names)
{
    vector_deinit(&names->functions);
    vector_deinit(&names->lines);
}
