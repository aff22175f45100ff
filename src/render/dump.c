#include "render/dump.h"

#include "render/text.h"

#include <inttypes.h>

enum { DEEPEST_INDENT = 64 };

#define TEXT(string) profile_text(profile, string)
#define ID(row, table) (size_t)((row) - profile->table.items)

static const char *location_name(const struct profile *profile, uint32_t location)
{
    return profile_function_name(profile, profile_innermost_frame(profile, location)->function);
}

static const char *stack_name(const struct profile *profile, uint32_t stack)
{
    return location_name(profile, profile->stacks.items[stack].location);
}

static const char *metric_name(const struct profile *profile, uint16_t metric)
{
    return TEXT(profile->metrics.items[metric].name);
}

static struct short_text metric_value(const struct profile *profile, uint16_t metric, int64_t value)
{
    return format_fixed(value, profile->metrics.items[metric].decimals);
}

static void dump_run(const struct profile *profile, FILE *out)
{
    static const char *const owners[OWNER_KIND_COUNT] = {"profile", "process", "thread", "module", "segment"};
    text_print_line(out, "run source=%s duration=%" PRIu64 " time_unit=%s command=%s", TEXT(profile->run.source),
                    profile->run.duration, TEXT(profile->run.time_unit), TEXT(profile->run.command));
    vector_for_each (row, &profile->properties)
        text_print_line(out, "property %s=%s", TEXT(row->name), TEXT(row->value));
    vector_for_each (row, &profile->metrics)
        text_print_line(out, "metric unit=%s name=%s", TEXT(row->unit), TEXT(row->name));
    vector_for_each (row, &profile->processes)
        text_print_line(out, "process id=%zu pid=%d name=%s", ID(row, processes), row->pid, TEXT(row->name));
    vector_for_each (row, &profile->threads)
        text_print_line(out, "thread id=%zu process=%u tid=%d name=%s", ID(row, threads), row->process, row->tid,
                        TEXT(row->name));
    vector_for_each (row, &profile->modules) {
        AUTO_VECTOR struct buffer hex = {};
        buffer_append_hex(&hex, profile_bytes(profile, row->build_id));
        text_print_line(out, "module id=%zu build_id=%s path=%s", ID(row, modules), buffer_string(&hex),
                        TEXT(row->path));
    }
    vector_for_each (row, &profile->segments)
        text_print_line(out, "segment id=%zu module=%u process=%d address=0x%" PRIx64 " size=0x%" PRIx64 " name=%s",
                        ID(row, segments), row->module, (int)row->process, row->runtime_addr, row->size,
                        TEXT(row->name));
    vector_for_each (row, &profile->figures)
        text_print_line(out, "figure %s=%u %s=%" PRId64, owners[row->owner_kind], row->owner, TEXT(row->name),
                        row->value);
    vector_for_each (row, &profile->marks)
        text_print_line(out, "mark time=%" PRIu64 " thread=%d text=%s", row->time, (int)row->thread, TEXT(row->text));
    vector_for_each (row, &profile->notes)
        text_print_line(out, "note text=%s", TEXT(row->text));
}

static void dump_stacks(const struct profile *profile, FILE *out)
{
    static const char *const kinds[LOCATION_KIND_COUNT] = {"executing", "return", "function", "run", "source"};
    vector_for_each (location, &profile->locations) {
        text_print_line(out, "location id=%zu module=%u address=0x%" PRIx64 " kind=%s", ID(location, locations),
                        location->module, location->address, kinds[location->kind]);
        for (uint32_t i = 0; i < location->frame_count; i++) {
            const struct frame *frame = &profile_frames_of(profile, location)[i];
            text_print_line(out, "frame location=%zu inlined=%d source=%s:%u function=%s", ID(location, locations),
                            frame->inlined, TEXT(frame->file), frame->line,
                            profile_function_name(profile, frame->function));
        }
    }
    for (size_t id = STACK_ROOT_COUNT; id < profile->stacks.count; id++) {
        struct stack stack = profile->stacks.items[id];
        if (stack_is_root(stack.parent))
            text_print_line(out, "stack id=%zu root=%s location=%u", id,
                            stack.parent == STACK_WHOLE ? "whole" : "truncated", stack.location);
        else
            text_print_line(out, "stack id=%zu parent=%u location=%u", id, stack.parent, stack.location);
    }
}

static void dump_costs(const struct profile *profile, FILE *out)
{
    vector_for_each (row, &profile->samples)
        text_print_line(out, "sample time=%" PRIu64 " thread=%u stack=%u %s=%s function=%s", row->time, row->thread,
                        row->stack, metric_name(profile, row->metric),
                        metric_value(profile, row->metric, row->weight).text, stack_name(profile, row->stack));
    vector_for_each (row, &profile->spans)
        text_print_line(out, "span end=%" PRIu64 " duration=%" PRIu64 " thread=%u stack=%u function=%s", row->end_time,
                        row->duration, row->thread, row->stack, stack_name(profile, row->stack));
    vector_for_each (row, &profile->costs)
        if (!row->from_samples)
            text_print_line(out, "cost thread=%u stack=%u %s=%s function=%s", row->thread, row->stack,
                            metric_name(profile, row->metric), metric_value(profile, row->metric, row->value).text,
                            stack_name(profile, row->stack));
    vector_for_each (row, &profile->call_counts)
        text_print_line(out, "calls thread=%u stack=%u calls=%" PRIu64 " function=%s", row->thread, row->stack,
                        row->calls, stack_name(profile, row->stack));
    vector_for_each (row, &profile->edges)
        text_print_line(out, "edge thread=%u calls=%" PRIu64 " %s=%s caller=%s callee=%s", row->thread, row->calls,
                        metric_name(profile, row->metric), metric_value(profile, row->metric, row->total).text,
                        location_name(profile, row->caller), location_name(profile, row->callee));
    vector_for_each (row, &profile->totals)
        text_print_line(out, "total thread=%u calls=%" PRIu64 " calls_made=%" PRIu64 " %s=%s function=%s", row->thread,
                        row->calls, row->calls_made, metric_name(profile, row->metric),
                        metric_value(profile, row->metric, row->total).text, location_name(profile, row->location));
}

void dump_profile(const struct profile *profile, FILE *out)
{
    dump_run(profile, out);
    dump_stacks(profile, out);
    dump_costs(profile, out);
}

static uint64_t start_of(const struct span *span)
{
    return span->end_time - MIN(span->duration, span->end_time);
}

/* A caller comes before its callees. */
static int compare_spans(const void *a, const void *b, void *context)
{
    const struct span *left = a, *right = b;
    const uint32_t *depths = context;
    if (left->thread != right->thread)
        return COMPARE(left->thread, right->thread);
    if (start_of(left) != start_of(right))
        return COMPARE(start_of(left), start_of(right));
    return depths[left->stack] != depths[right->stack] ? COMPARE(depths[left->stack], depths[right->stack])
                                                       : COMPARE(left->end_time, right->end_time);
}

void dump_calls(struct profile *profile, FILE *out)
{
    AUTO_FREE uint32_t *depths = memory_zeroed(profile->stacks.count, sizeof *depths);
    for (size_t id = STACK_ROOT_COUNT; id < profile->stacks.count; id++)
        depths[id] = depths[profile->stacks.items[id].parent] + 1;
    if (profile->spans.count)
        qsort_r(profile->spans.items, profile->spans.count, sizeof *profile->spans.items, compare_spans, depths);

    struct unit unit = {TEXT(profile->run.time_unit)};
    bool counts_ns = strcmp(unit.name, "ns") == 0;
    AUTO_VECTOR struct buffer name = {};
    uint32_t current_thread = NO_ID;
    vector_for_each (span, &profile->spans) {
        const struct thread *thread = &profile->threads.items[span->thread];
        if (span->thread != current_thread) {
            text_print_line(out, "# thread %d (%s) of process %d", thread->tid, TEXT(thread->name),
                            profile->processes.items[thread->process].pid);
            text_print_line(out, "# %12s %12s  function", counts_ns ? "start (s)" : "start", "duration");
        }
        current_thread = span->thread;
        name.count = 0;
        uint32_t depth = depths[span->stack] - 1;
        if (depth > DEEPEST_INDENT)
            buffer_printf(&name, "[%u] ", depth);
        text_append_safe(&name, stack_name(profile, span->stack));
        if (counts_ns)
            fprintf(out, "%4" PRIu64 ".%09" PRIu64, start_of(span) / (uint64_t)NS_PER_SECOND,
                    start_of(span) % (uint64_t)NS_PER_SECOND);
        else
            fprintf(out, "%14" PRIu64, start_of(span));
        struct short_text duration = format_amount((int64_t)span->duration, unit);
        fprintf(out, " %*s  %*s%s\n", strstr(duration.text, "µ") ? 13 : 12, duration.text,
                2 * (int)MIN(depth, DEEPEST_INDENT), "", buffer_string(&name));
    }
}
