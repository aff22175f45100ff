#include "collect/sampling/events.h"

#include "base/buffer.h"

#include <linux/perf_event.h>
#include <stdio.h>

#define HARDWARE(id) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id
#define SOFTWARE(id) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id
#define CACHE(id, result) PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##id | PERF_COUNT_HW_CACHE_RESULT_##result << 16

static const struct known_event {
    const char *name, *alias;
    uint32_t type;
    uint64_t config;
} known_events[] = {
    /* Cycles give CPU time where they can, since they also interrupt kernel code that no timer can. */
    {"cpu-time", nullptr, HARDWARE(CPU_CYCLES)},
    {"cpu-clock", nullptr, SOFTWARE(CPU_CLOCK)},
    {"task-clock", nullptr, SOFTWARE(TASK_CLOCK)},
    {"page-faults", "faults", SOFTWARE(PAGE_FAULTS)},
    {"minor-faults", nullptr, SOFTWARE(PAGE_FAULTS_MIN)},
    {"major-faults", nullptr, SOFTWARE(PAGE_FAULTS_MAJ)},
    {"context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES)},
    {"cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS)},
    {"alignment-faults", nullptr, SOFTWARE(ALIGNMENT_FAULTS)},
    {"emulation-faults", nullptr, SOFTWARE(EMULATION_FAULTS)},
    {"cycles", "cpu-cycles", HARDWARE(CPU_CYCLES)},
    {"ref-cycles", nullptr, HARDWARE(REF_CPU_CYCLES)},
    {"bus-cycles", nullptr, HARDWARE(BUS_CYCLES)},
    {"instructions", nullptr, HARDWARE(INSTRUCTIONS)},
    {"branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-misses", nullptr, HARDWARE(BRANCH_MISSES)},
    {"cache-references", nullptr, HARDWARE(CACHE_REFERENCES)},
    {"cache-misses", nullptr, HARDWARE(CACHE_MISSES)},
    {"stalled-cycles-frontend", nullptr, HARDWARE(STALLED_CYCLES_FRONTEND)},
    {"stalled-cycles-backend", nullptr, HARDWARE(STALLED_CYCLES_BACKEND)},
    {"L1-dcache-loads", nullptr, CACHE(L1D, ACCESS)},
    {"L1-dcache-load-misses", nullptr, CACHE(L1D, MISS)},
    {"L1-icache-load-misses", nullptr, CACHE(L1I, MISS)},
    {"LLC-loads", nullptr, CACHE(LL, ACCESS)},
    {"LLC-load-misses", nullptr, CACHE(LL, MISS)},
    {"dTLB-load-misses", nullptr, CACHE(DTLB, MISS)},
    {"iTLB-load-misses", nullptr, CACHE(ITLB, MISS)},
};

static struct event event_of(const struct known_event *known)
{
    bool is_clock = known->type == PERF_TYPE_SOFTWARE &&
                    (known->config == PERF_COUNT_SW_CPU_CLOCK || known->config == PERF_COUNT_SW_TASK_CLOCK);
    struct event event = {.type = known->type, .config = known->config};
    event.is_cpu_time = is_clock || known == known_events;
    snprintf(event.name, sizeof event.name, "%s", known->name);
    return event;
}

static bool find_event(const char *name, struct event *out)
{
    for (const struct known_event *known = known_events; known < known_events + ARRAY_COUNT(known_events); known++) {
        if (strcmp(name, known->name) == 0 || (known->alias && strcmp(name, known->alias) == 0)) {
            *out = event_of(known);
            return true;
        }
    }
    size_t digits = name[0] == 'r' ? strspn(name + 1, "0123456789abcdefABCDEF") : 0;
    if (digits == 0 || digits > 16 || name[1 + digits])
        return false;
    *out = (struct event){.type = PERF_TYPE_RAW, .config = strtoull(name + 1, nullptr, 16)};
    snprintf(out->name, sizeof out->name, "%s", name);
    return true;
}

static struct error *unknown_event(const char *name)
{
    AUTO_VECTOR struct buffer names = {};
    for (size_t i = 0; i < ARRAY_COUNT(known_events); i++)
        buffer_printf(&names, "%s, ", known_events[i].name);
    return error_usage("unknown event '%s'; use %sor a raw one such as r01c2", name, buffer_string(&names));
}

static struct error *add_event(event_list *events, char *text)
{
    const char *name = strsep(&text, ":"), *modifier = text;
    struct event event;
    if (!find_event(name, &event))
        return unknown_event(name);
    if (modifier) {
        if (strcmp(modifier, "u") != 0 && strcmp(modifier, "k") != 0)
            return error_usage("unknown modifier in %s:%s; use :u for user code or :k for the kernel", name, modifier);
        event.exclude_kernel = *modifier == 'u';
        event.exclude_user = *modifier == 'k';
        size_t length = strlen(event.name);
        snprintf(event.name + length, sizeof event.name - length, ":%c", *modifier);
    }
    vector_for_each (earlier, events) {
        if (strcmp(earlier->name, event.name) == 0)
            return nullptr;
        if (earlier->is_cpu_time && event.is_cpu_time)
            return error_usage("%s and %s both measure CPU time; give only one", earlier->name, event.name);
    }
    vector_push(events, event);
    return nullptr;
}

struct error *events_parse(event_list *events, const char *names)
{
    AUTO_FREE char *copy = memory_require(strdup(names));
    for (char *rest = copy, *name; (name = strsep(&rest, ","));)
        TRY(add_event(events, name));
    return nullptr;
}

void events_require_cpu_time(event_list *events)
{
    vector_for_each (event, events)
        if (event->is_cpu_time)
            return;
    vector_push(events, event_of(known_events));
}

char *events_replace_hardware(event_list *events, bool (*is_available)(const struct event *event))
{
    AUTO_VECTOR struct buffer removed = {};
    size_t kept = 0;
    vector_for_each (event, events) {
        if (event->is_cpu_time || !event_needs_counters(event) || (is_available && is_available(event)))
            events->items[kept++] = *event;
        else
            buffer_printf(&removed, "%s%s", removed.count ? " or " : "", event->name);
    }
    if (kept == events->count)
        return nullptr;
    events->count = kept;
    events_require_cpu_time(events);
    return memory_printf("No hardware counter for %s is available, so the CPU clock was sampled instead; "
                         "`sonde emulate` counts instructions without one.",
                         buffer_string(&removed));
}

bool event_needs_counters(const struct event *event)
{
    return event->type != PERF_TYPE_SOFTWARE;
}

bool event_needs_kernel(const struct event *event)
{
    return event->exclude_user ||
           (event->type == PERF_TYPE_SOFTWARE &&
            (event->config == PERF_COUNT_SW_CPU_MIGRATIONS || event->config == PERF_COUNT_SW_CONTEXT_SWITCHES));
}
