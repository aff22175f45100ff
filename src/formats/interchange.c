#include "formats/interchange.h"

#include "formats/text_lines.h"

enum { MOST_SPELLED_OUT_FRAMES = 1000000000 };

uint32_t interchange_module(struct profile *profile, const char *path, struct bytes build_id)
{
    uint32_t module = profile_module(profile, path, build_id);
    const char *backslash = strrchr(profile_module_name(profile, module), '\\');
    if (backslash && backslash[1] && path[0] != '/')
        profile->modules.items[module].name = profile_intern(profile, backslash + 1);
    return module;
}

uint32_t stack_builder_finish(struct stack_builder *builder, struct profile *profile, enum stack_end end)
{
    const uint32_t *locations = builder->locations.items;
    size_t count = builder->locations.count, shared = 0;
    size_t comparable = end == builder->previous_end ? MIN(count, builder->previous.count) : 0;
    while (shared < comparable && builder->previous.items[shared].location == locations[count - 1 - shared])
        shared++;
    builder->previous.count = shared;
    builder->previous_end = end;
    builder->locations.count = 0;
    uint32_t stack = shared ? vector_last(&builder->previous)->stack : end;
    for (size_t i = count - shared; i-- > 0;) {
        stack = profile_stack(profile, stack, locations[i]);
        vector_push(&builder->previous, (struct built_frame){locations[i], stack});
    }
    return stack;
}

void stack_builder_deinit(struct stack_builder *builder)
{
    vector_deinit(&builder->locations);
    vector_deinit(&builder->previous);
}

void numbering_deinit(struct numbering *numbering)
{
    id_map_deinit(&numbering->ids);
    vector_deinit(&numbering->keys);
}

char *scaled_unit_format(const char *unit, unsigned decimals)
{
    return decimals ? memory_printf("0.%0*d %s", (int)decimals, 1, unit) : memory_printf("%s", unit);
}

uint8_t scaled_unit_take_decimals(struct bytes *unit)
{
    struct bytes rest = *unit;
    struct bytes factor = bytes_take_word(&rest);
    uint64_t digits;
    if (!bytes_take_prefix(&factor, "0.") || !bytes_to_number(factor, 10, &digits) || digits != 1 ||
        factor.size > MOST_DECIMALS)
        return 0;
    *unit = rest;
    return (uint8_t)factor.size;
}

struct error *check_spelled_out_size(const struct profile *profile, const char *format_name, enum spelling spelling)
{
    AUTO_FREE uint32_t *depths = memory_zeroed(profile->stacks.count, sizeof *depths);
    for (size_t id = STACK_ROOT_COUNT; id < profile->stacks.count; id++)
        depths[id] = depths[profile->stacks.items[id].parent] + 1;
    double frames = 0;
    vector_for_each (cost, &profile->costs) {
        uint32_t parts = profile->locations.items[profile->stacks.items[cost->stack].location].part_count;
        uint64_t times = spelling == SPELL_EACH_INSTRUCTION                    ? parts
                         : spelling == SPELL_EACH_SAMPLE && cost->from_samples ? cost->samples
                                                                               : 1;
        frames += (double)depths[cost->stack] * (double)MAX(times, 1);
        if (spelling == SPELL_EACH_STACK || !cost->from_samples)
            depths[cost->stack] = 0;
    }
    if (frames <= MOST_SPELLED_OUT_FRAMES)
        return nullptr;
    return error_create("%s spells out every stack, and these hold over a billion frames; add --fold-recursion, or "
                        "export --to callgrind",
                        format_name);
}

uint32_t *export_list_metrics(const struct export_request *request, size_t limit, id_vector *metrics)
{
    vector_push(metrics, request->metric);
    for (uint32_t id = 0; !request->metric_chosen && id < request->profile->metrics.count; id++)
        if (id != request->metric && metrics->count < limit)
            vector_push(metrics, id);
    uint32_t *columns = memory_no_ids(request->profile->metrics.count);
    for (uint32_t column = 0; column < metrics->count; column++)
        columns[metrics->items[column]] = column;
    return columns;
}

const char *export_title(const struct profile *profile)
{
    uint32_t title = profile->run.command;
    if (!title && profile->processes.count)
        title = profile->processes.items[0].name;
    return title ? profile_text(profile, title) : "profile";
}
