/* The part of file.h that names events: as the file does, or else as perf would. */
#include "formats/perf/file.h"

#include <inttypes.h>

static const char *described_name(const struct perf_file *file, uint32_t event)
{
    struct cursor section = file->features[FEATURE_EVENT_NAMES];
    uint32_t count = cursor_u32(&section), attr_size = cursor_u32(&section);
    const char *name = "";
    for (uint32_t i = 0; i <= event && event < count; i++) {
        cursor_take(&section, attr_size);
        uint64_t id_count = cursor_u32(&section);
        name = perf_take_string(&section);
        cursor_take(&section, id_count * 8);
    }
    return name;
}

/* simpleperf has a line of "name,type,config" for each event. */
static struct bytes simpleperf_name(const struct perf_file *file, uint32_t event)
{
    for (struct cursor info = file->features[FEATURE_SIMPLEPERF_INFO]; cursor_remaining(&info);) {
        const char *key = cursor_string(&info), *line = cursor_string(&info);
        if (strcmp(key, "event_type_info") != 0)
            continue;
        for (uint32_t i = 0; i < event && line; i++)
            line = strchr(line, '\n') ? strchr(line, '\n') + 1 : nullptr;
        if (line)
            return (struct bytes){(const uint8_t *)line, strcspn(line, ",\n")};
    }
    return (struct bytes){};
}

static bool append_generic_name(struct buffer *out, const struct perf_event_attr *attr)
{
    static const char *const hardware[] = {
        "cycles",        "instructions", "cache-references",        "cache-misses",           "branches",
        "branch-misses", "bus-cycles",   "stalled-cycles-frontend", "stalled-cycles-backend", "ref-cycles"};
    static const char *const software[] = {"cpu-clock",        "task-clock",   "page-faults",  "context-switches",
                                           "cpu-migrations",   "minor-faults", "major-faults", "alignment-faults",
                                           "emulation-faults", "dummy",        "bpf-output",   "cgroup-switches"};
    static const char *const caches[] = {"L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"};
    static const char *const accesses[][2] = {
        {"loads", "load-misses"}, {"stores", "store-misses"}, {"prefetches", "prefetch-misses"}};
    uint32_t config = (uint32_t)attr->config; /* The upper half may choose among a hybrid CPU's counters. */
    uint32_t cache = config & 0xff, access = config >> 8 & 0xff, result = config >> 16;
    if (attr->type == PERF_TYPE_HARDWARE && config < ARRAY_COUNT(hardware))
        buffer_append_string(out, hardware[config]);
    else if (attr->type == PERF_TYPE_SOFTWARE && config < ARRAY_COUNT(software))
        buffer_append_string(out, software[config]);
    else if (attr->type == PERF_TYPE_HW_CACHE && cache < ARRAY_COUNT(caches) && access < ARRAY_COUNT(accesses) &&
             result < 2)
        buffer_printf(out, "%s-%s", caches[cache], accesses[access][result]);
    return out->count > 0;
}

static void append_modifiers(struct buffer *out, const struct perf_event_attr *attr)
{
    size_t plain_size = out->count;
    bool has_levels = attr->exclude_kernel || attr->exclude_user || attr->exclude_hv;
    buffer_append_string(out, ":");
    if (has_levels)
        buffer_printf(out, "%s%s%s", attr->exclude_kernel ? "" : "k", attr->exclude_user ? "" : "u",
                      attr->exclude_hv ? "" : "h");
    buffer_append(out, "ppp", attr->precise_ip);
    if (attr->exclude_host || attr->exclude_guest == (has_levels || attr->precise_ip))
        buffer_printf(out, "%s%s", attr->exclude_host ? "" : "H", attr->exclude_guest ? "" : "G");
    if (out->count == plain_size + 1)
        out->count = plain_size;
}

const char *perf_file_event_name(struct perf_file *file, uint32_t event)
{
    const char *name = file->given_names.items[event];
    if (!name || !*name)
        name = described_name(file, event);
    if (*name)
        return name;
    const struct perf_event_attr *attr = &file->events.list.items[event].attr;
    AUTO_VECTOR struct buffer text = {};
    struct bytes given = simpleperf_name(file, event);
    if (append_generic_name(&text, attr))
        append_modifiers(&text, attr);
    else if (given.size)
        buffer_append(&text, given.data, given.size);
    else if (attr->type == PERF_TYPE_RAW)
        buffer_printf(&text, "r%" PRIx64, (uint64_t)attr->config);
    else
        buffer_printf(&text, "%" PRIu32 "/config=%#" PRIx64 "/", attr->type, (uint64_t)attr->config);
    return arena_copy(&file->arena, buffer_bytes(&text));
}
