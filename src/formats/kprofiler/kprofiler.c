/* kProfiler Mark 2 files: totals for each function and each thread, with no stacks, edges or names. */
#include "formats/kprofiler/data_set.h"
#include "formats/recorded_image.h"
#include "render/text.h"

#include <inttypes.h>

enum { LONGEST_PROLOGUE = 64, ENOUGH_EXACT_ENTRIES = 3, ENOUGH_NEAR_ENTRIES = 8, MOST_CANDIDATES = 2000 };

/* The thread counters, under the names that `sonde trace` gives them. */
static const struct {
    const char *name, *unit;
} counter_figures[KPROFILER_COUNTER_COUNT] = {
    [KPROFILER_STACK_BYTES] = {"deepest_stack_bytes", "bytes"},
    [KPROFILER_CALLS] = {"calls", "count"},
    [KPROFILER_OVERFLOWS] = {"overflows", "count"},
    [KPROFILER_STACK_SWITCHES] = {"stack_switches", "count"},
    [KPROFILER_UNWINDS] = {"unwinds", "count"},
    [KPROFILER_PROFILED_TICKS] = {FIGURE_PROFILED_TIME, "ticks"},
    [KPROFILER_OVERHEAD_TICKS] = {"overhead", "ticks"},
    [KPROFILER_SLEEP_TICKS] = {"asleep_time", "ticks"},
};

struct reader {
    struct profile *profile;
    struct kprofiler_data_set set;
    struct nearby_files files;
    uint32_t program; /* The module of functions that have no segment, or NO_ID. */
};

static void reader_deinit(struct reader *reader)
{
    kprofiler_data_set_deinit(&reader->set);
    nearby_files_deinit(&reader->files);
}

/* Returns the thread that the functions' costs go to. */
static uint32_t add_threads(struct reader *reader)
{
    struct profile *profile = reader->profile;
    const char *program = reader->set.segments.count ? recorded_base_name(reader->set.segments.items[0].path) : "";
    uint32_t process = profile_add_process(profile, 0, program);
    vector_for_each (record, &reader->set.threads) {
        uint32_t thread = profile_add_thread(profile, process, (int32_t)record->id, record->name);
        for (size_t i = 0; i < KPROFILER_COUNTER_COUNT; i++) {
            const char *name = counter_figures[i].name, *unit = counter_figures[i].unit;
            int64_t value = (int64_t)record->counters[i];
            profile_add_figure(profile, OWNER_THREAD, thread, name, unit, value, i == KPROFILER_STACK_BYTES);
            profile_add_figure(profile, OWNER_PROCESS, process, name, unit, value, i == KPROFILER_STACK_BYTES);
            profile_add_figure(profile, OWNER_PROFILE, 0, name, unit, value, i == KPROFILER_STACK_BYTES);
        }
        profile_add_figure(profile, OWNER_THREAD, thread, "stack_base", "address", (int64_t)record->stack_base, true);
        profile_add_figure(profile, OWNER_THREAD, thread, "state", "count", record->state, true);
    }
    if (profile->threads.count == 1)
        return 0;
    uint32_t all = profile_add_thread(profile, process, 0, "[all threads]");
    profile->threads.items[all].stands_for_all = true;
    return all;
}

/* Where a segment starts in its binary. The profiler numbers PE sections from 1, and ELF segments from 0. */
static bool find_segment_start(const struct binary *binary, uint32_t number, uint64_t *address)
{
    uint32_t index = number - binary_is_pe(binary);
    if (!binary || index >= binary_layout(binary)->segments.count)
        return false;
    *address = binary_layout(binary)->segments.items[index].elf_addr;
    return true;
}

static void add_segments(struct reader *reader)
{
    struct profile *profile = reader->profile;
    vector_for_each (record, &reader->set.segments) {
        uint32_t module = recorded_image_module(profile, &reader->files, record->path);
        AUTO_FREE char *name = memory_printf("%s:%u", profile_module_name(profile, module), record->number);
        struct segment segment = {module, NO_ID, profile_intern(profile, name), record->runtime_addr, record->size};
        if (!find_segment_start(profile->modules.items[module].binary, record->number, &segment.offset))
            segment.offset = (uint64_t)record->number << 32 | (uint64_t)1 << 63;
        profile_add_figure(profile, OWNER_SEGMENT, (uint32_t)profile->segments.count, "segment", "count",
                           record->number, true);
        profile_add_figure(profile, OWNER_MODULE, module, "segments", "count", 1, false);
        vector_push(&profile->segments, segment);
    }
}

static bool holds_code_at(const struct binary *binary, uint64_t address)
{
    vector_for_each (segment, &binary_layout(binary)->segments)
        if (segment->executable && address - segment->elf_addr < segment->memory_size)
            return true;
    return false;
}

/* The hooks sit at the start of a function, so in the program that ran, each entry is at the start of another. */
static bool entries_fit(const struct kprofiler_data_set *set, struct binary *binary)
{
    CLEANUP(id_map_deinit) struct id_map entry_of_symbol = {};
    bool exact = true;
    vector_for_each (function, &set->functions) {
        struct symbol symbol;
        if (function->segment != NO_ID || !holds_code_at(binary, function->runtime_addr))
            continue;
        if (!binary_find_symbol(binary, function->runtime_addr, &symbol))
            return false;
        uint64_t offset = function->runtime_addr - symbol.elf_addr;
        if (offset > LONGEST_PROLOGUE || id_map_intern(&entry_of_symbol, symbol.elf_addr, (uint32_t)offset) != offset)
            return false;
        exact &= offset == 0;
    }
    return entry_of_symbol.count >= (exact ? ENOUGH_EXACT_ENTRIES : ENOUGH_NEAR_ENTRIES);
}

/* A file with no segments names no program. The user may; or else exactly one nearby must fit the addresses. */
static const char *find_unrecorded_program(struct reader *reader)
{
    const char *found = nullptr;
    struct binary *found_binary = nullptr;
    for (size_t i = 0; i < MIN(reader->files.paths.count, MOST_CANDIDATES); i++) {
        struct binary *binary = nullptr;
        error_destroy(binary_open(reader->profile->finder, reader->files.paths.items[i], &binary));
        if (!binary || binary == found_binary || binary_layout(binary)->position_independent ||
            binary_layout(binary)->address_size * 8U != reader->set.bits)
            continue;
        if (i < reader->files.named_count)
            return reader->files.paths.items[i];
        if (!entries_fit(&reader->set, binary))
            continue;
        if (found)
            return nullptr;
        found = reader->files.paths.items[i];
        found_binary = binary;
    }
    return found;
}

static uint32_t locate_bare_address(struct reader *reader, uint64_t address)
{
    struct profile *profile = reader->profile;
    if (reader->program != NO_ID && holds_code_at(profile->modules.items[reader->program].binary, address))
        return profile_location(profile, reader->program, address, LOCATION_FUNCTION);
    return profile_location(profile, profile_module(profile, "[unknown]", (struct bytes){}), address,
                            LOCATION_FUNCTION);
}

static uint32_t locate_function(struct reader *reader, const struct kprofiler_function *function)
{
    struct profile *profile = reader->profile;
    if (function->segment == NO_ID)
        return locate_bare_address(reader, function->runtime_addr);
    const struct segment *segment = &profile->segments.items[function->segment];
    uint64_t offset = (function->runtime_addr - segment->runtime_addr) & reader->set.address_mask;
    uint32_t location = profile_location(profile, segment->module, segment->offset + offset, LOCATION_FUNCTION);
    struct symbol symbol;
    if (profile->locations.items[location].frame_count == 0 &&
        !recorded_image_find_symbol(profile->modules.items[segment->module].binary, segment->offset + offset,
                                    &symbol)) {
        if (segment->offset >> 63)
            profile->locations.items[location].address = offset;
        location_set_unnamed(profile, location, "%s+0x%" PRIx64, profile_text(profile, segment->name), offset);
    }
    return location;
}

static void add_functions(struct reader *reader, uint32_t thread)
{
    struct profile *profile = reader->profile;
    vector_for_each (function, &reader->set.functions) {
        size_t known_locations = profile->locations.count;
        uint32_t location = locate_function(reader, function);
        if (location >= known_locations) {
            profile_add_figure(profile, OWNER_MODULE, profile->locations.items[location].module, "functions", "count",
                               1, false);
            if (function->segment != NO_ID)
                profile_add_figure(profile, OWNER_SEGMENT, function->segment, "functions", "count", 1, false);
        }
        /* Several records of one function have one location, and so add up. */
        profile_sum_cost(profile, (struct cost){thread, profile_stack(profile, STACK_NOT_RECORDED, location),
                                                .value = (int64_t)function->on_top_ticks});
        vector_push(&profile->totals,
                    (struct function_total){thread, location, 0, (int64_t)function->on_stack_ticks, function->calls,
                                            function->calls_made, function->extremes});
    }
}

static void find_program(struct reader *reader)
{
    struct profile *profile = reader->profile;
    reader->program = NO_ID;
    if (reader->set.segments.count || reader->set.functions.count == 0)
        return;
    const char *path = find_unrecorded_program(reader);
    uint32_t module = path ? recorded_image_module(profile, &reader->files, path) : NO_ID;
    if (module != NO_ID && profile->modules.items[module].binary)
        reader->program = module;
    else
        profile_add_note(profile, false, "This file does not say which program ran; name it with --symbols FILE.");
}

static struct error *read_kprofiler(struct profile *profile, const struct input *input)
{
    CLEANUP(reader_deinit) struct reader reader = {profile};
    TRY(kprofiler_data_set_init(&reader.set, input->bytes));
    nearby_files_init(&reader.files, profile, input);
    profile_metric(profile, "time", "ticks", true);
    profile->run.command = profile_intern(profile, reader.set.command);
    profile->run.has_calls = profile->run.has_call_extremes = true;
    profile_add_property(profile, "address_bits", "%u", reader.set.bits);
    profile_add_note(profile, false,
                     "Totals are kProfiler's on-stack sums, as recorded. They count each level of recursion again, so "
                     "they can exceed 100%%.");
    if (reader.set.functions_full || reader.set.threads_full)
        profile_add_note(profile, true, "The profiler's table of %s was full, so some may be missing.",
                         reader.set.functions_full ? "functions" : "threads");
    add_segments(&reader);
    find_program(&reader);
    add_functions(&reader, add_threads(&reader));
    return nullptr;
}

static struct error *dump_kprofiler(const struct input *input, FILE *out)
{
    CLEANUP(kprofiler_data_set_deinit) struct kprofiler_data_set set = {};
    TRY(kprofiler_data_set_init(&set, input->bytes));
    text_print_line(out, "header bits=%u base=0x%" PRIx64 " command=%s", set.bits, set.base, set.command);
    vector_for_each (row, &set.segments)
        text_print_line(out, "segment id=%td number=%u address=0x%" PRIx64 " size=0x%" PRIx64 " path=%s",
                        row - set.segments.items, row->number, row->runtime_addr, row->size, row->path);
    vector_for_each (row, &set.functions)
        text_print_line(out,
                        "function address=0x%" PRIx64 " segment=%d calls=%" PRIu64 " calls_made=%" PRIu64
                        " total_min=%" PRIu64 " total_max=%" PRIu64 " total=%" PRIu64 " self_min=%" PRIu64
                        " self_max=%" PRIu64 " self=%" PRIu64,
                        row->runtime_addr, (int)row->segment, row->calls, row->calls_made, row->extremes.total_min,
                        row->extremes.total_max, row->on_stack_ticks, row->extremes.self_min, row->extremes.self_max,
                        row->on_top_ticks);
    vector_for_each (row, &set.threads) {
        fprintf(out, "thread id=%" PRIu64 " state=%u stack_base=0x%" PRIx64, row->id, row->state, row->stack_base);
        for (size_t i = 0; i < KPROFILER_COUNTER_COUNT; i++)
            fprintf(out, " %s=%" PRIu64, counter_figures[i].name, row->counters[i]);
        text_print_line(out, " name=%s", row->name);
    }
    return nullptr;
}

static bool recognize(const struct input *input)
{
    return kprofiler_data_set_recognize(input->bytes);
}

const struct format kprofiler_format = {"kprofiler2", recognize, read_kprofiler, dump_kprofiler};
