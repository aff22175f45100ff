#include "formats/kprofiler/data_set.h"

enum { MAGIC = 0x19700101, HEADER_SIZE = 0x60, THREAD_NAME_SIZE = 32, LAST_THREAD_STATE = 4 };
enum table_index { FUNCTIONS, SEGMENTS, THREADS, STACKS, TABLE_COUNT };

/* Segments have no fixed size, and are counted in bytes. */
struct table {
    const char *name;
    uint64_t capacity, count, offset, record_size;
};

struct layout {
    struct bytes file;
    size_t pointer_size;
    struct table tables[TABLE_COUNT];
    uint64_t frames_per_stack, command_offset, command_length;
};

bool kprofiler_data_set_recognize(struct bytes file)
{
    return cursor_u32(&(struct cursor){.input = file}) == MAGIC;
}

static uint64_t read_pointer(const struct layout *layout, struct cursor *cursor)
{
    return layout->pointer_size == 8 ? cursor_u64(cursor) : cursor_u32(cursor);
}

static struct error *read_header(struct kprofiler_data_set *set, struct layout *layout)
{
    if (layout->file.size < HEADER_SIZE)
        return error_create("it is cut short inside its header");
    struct cursor header = {.input = layout->file, .offset = 4};
    set->bits = cursor_u32(&header);
    if (set->bits != 32 && set->bits != 64)
        return error_create("its width is %u bits, not 32 or 64", set->bits);
    layout->pointer_size = set->bits / 8;
    set->address_mask = UINT64_MAX >> (64 - set->bits);
    set->base = cursor_u64(&header) & set->address_mask;
    uint32_t size = cursor_u32(&header);
    if (size > layout->file.size)
        return error_create("it is cut short: it has %zu of its %u bytes", layout->file.size, size);
    cursor_take(&header, 4);
    static const char *const names[TABLE_COUNT] = {"function", "module segment", "thread", "stack"};
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        struct table *table = &layout->tables[i];
        table->name = names[i];
        table->capacity = cursor_u32(&header);
        table->count = cursor_u32(&header);
        table->offset = cursor_u32(&header);
        table->record_size = i == SEGMENTS ? 1 : cursor_u32(&header);
    }
    layout->frames_per_stack = cursor_u32(&header);
    layout->command_offset = cursor_u32(&header);
    layout->command_length = cursor_u32(&header);
    return nullptr;
}

static struct error *check_record_sizes(const struct layout *layout)
{
    bool wide = layout->pointer_size == 8;
    const uint64_t smallest[TABLE_COUNT] = {wide ? 80 : 72, 1, wide ? 128 : 116, 0};
    const uint64_t largest[TABLE_COUNT] = {wide ? 80 : 72, 1, wide ? 128 : 120,
                                           8 + MAX(layout->frames_per_stack, 1) * (wide ? 72 : 64)};
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        const struct table *table = &layout->tables[i];
        if (table->record_size < smallest[i] || table->record_size > largest[i])
            return error_create("its %s records have the wrong size, %zu bytes", table->name,
                                (size_t)table->record_size);
    }
    return nullptr;
}

static struct error *check_tables(const struct layout *layout)
{
    TRY(check_record_sizes(layout));
    uint64_t taken = HEADER_SIZE + layout->tables[FUNCTIONS].count * 4;
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        const struct table *table = &layout->tables[i];
        uint64_t size = table->capacity * table->record_size;
        if (table->count > table->capacity)
            return error_create("its %s count is above the table's capacity", table->name);
        if (table->offset == 0 && table->count && i != STACKS)
            return error_create("its %s table has entries but no offset", table->name);
        if (table->offset == 0)
            continue;
        if (table->offset < taken)
            return error_create("its %s table overlaps what comes before it", table->name);
        if (table->offset > layout->file.size || size > layout->file.size - table->offset)
            return error_create("its %s table runs past the end of the file", table->name);
        taken = table->offset + size;
    }
    struct cursor lookup = {.input = layout->file, .offset = HEADER_SIZE};
    for (uint64_t i = 0; i < layout->tables[FUNCTIONS].count; i++)
        if (cursor_u32(&lookup) >= layout->tables[FUNCTIONS].count)
            return error_create("its lookup table names a function that is not there");
    return nullptr;
}

static struct cursor records_of(const struct layout *layout, enum table_index index)
{
    const struct table *table = &layout->tables[index];
    return (struct cursor){.input = bytes_slice(layout->file, table->offset, table->count * table->record_size)};
}

static struct error *read_segments(struct kprofiler_data_set *set, const struct layout *layout,
                                   struct id_map *by_offset)
{
    for (struct cursor records = records_of(layout, SEGMENTS); cursor_remaining(&records);) {
        struct kprofiler_segment segment = {.record_offset =
                                                (uint32_t)(layout->tables[SEGMENTS].offset + records.offset)};
        segment.runtime_addr = (set->base + read_pointer(layout, &records)) & set->address_mask;
        segment.size = read_pointer(layout, &records) + 1;
        segment.number = cursor_u32(&records);
        cursor_take(&records, 2);
        uint16_t path_length = cursor_u16(&records);
        segment.path = cursor_string(&records);
        cursor_seek(&records, roundup(records.offset, layout->pointer_size));
        if (records.failed)
            return error_create("a module segment runs past the end of its table");
        if (strlen(segment.path) != path_length)
            return error_create("a module's path is not as long as its record says");
        id_map_set(by_offset, segment.record_offset, (uint32_t)set->segments.count);
        vector_push(&set->segments, segment);
    }
    return nullptr;
}

static struct error *read_functions(struct kprofiler_data_set *set, const struct layout *layout,
                                    const struct id_map *segments)
{
    for (struct cursor records = records_of(layout, FUNCTIONS); cursor_remaining(&records);) {
        struct kprofiler_function function = {};
        function.runtime_addr = (set->base + read_pointer(layout, &records)) & set->address_mask;
        uint32_t segment_offset = (uint32_t)read_pointer(layout, &records);
        function.segment = id_map_find(segments, segment_offset);
        if (segment_offset && function.segment == NO_ID)
            return error_create("function %zu points to no module segment", set->functions.count);
        uint64_t *const counters[] = {&function.calls,
                                      &function.calls_made,
                                      &function.extremes.total_min,
                                      &function.extremes.total_max,
                                      &function.on_stack_ticks,
                                      &function.extremes.self_min,
                                      &function.extremes.self_max,
                                      &function.on_top_ticks};
        for (size_t i = 0; i < ARRAY_COUNT(counters); i++)
            *counters[i] = cursor_u64(&records);
        vector_push(&set->functions, function);
    }
    return nullptr;
}

static struct error *read_threads(struct kprofiler_data_set *set, const struct layout *layout)
{
    for (struct cursor records = records_of(layout, THREADS); cursor_remaining(&records);) {
        struct cursor record = cursor_split(&records, layout->tables[THREADS].record_size);
        struct kprofiler_thread thread = {.id = cursor_u64(&record)};
        struct cursor name = cursor_split(&record, THREAD_NAME_SIZE);
        thread.name = cursor_string(&name);
        thread.state = cursor_u32(&record);
        if (name.failed)
            return error_create("the name of thread %zu has no end", set->threads.count);
        if (thread.state == 0 || thread.state > LAST_THREAD_STATE)
            return error_create("thread %zu has the impossible state %u", set->threads.count, thread.state);
        cursor_take(&record, 4);
        thread.stack_base = (set->base + read_pointer(layout, &record)) & set->address_mask;
        thread.counters[KPROFILER_STACK_BYTES] = read_pointer(layout, &record);
        for (size_t i = KPROFILER_CALLS; i < KPROFILER_COUNTER_COUNT; i++)
            thread.counters[i] = cursor_u64(&record);
        vector_push(&set->threads, thread);
    }
    return nullptr;
}

static struct error *read_all(struct kprofiler_data_set *set, struct bytes file)
{
    struct layout layout = {file};
    TRY(read_header(set, &layout));
    TRY(check_tables(&layout));
    struct cursor command = {.input = bytes_slice(file, layout.command_offset, layout.command_length + 1)};
    set->command = layout.command_offset ? cursor_string(&command) : "";
    if (command.failed || (layout.command_offset && command.input.size <= layout.command_length))
        return error_create("its command line runs past its stated length or the end of the file");
    set->functions_full = layout.tables[FUNCTIONS].count == layout.tables[FUNCTIONS].capacity;
    set->threads_full = layout.tables[THREADS].count == layout.tables[THREADS].capacity;
    CLEANUP(id_map_deinit) struct id_map segments = {};
    TRY(read_segments(set, &layout, &segments));
    TRY(read_functions(set, &layout, &segments));
    return read_threads(set, &layout);
}

struct error *kprofiler_data_set_init(struct kprofiler_data_set *set, struct bytes file)
{
    struct error *fault = read_all(set, file);
    struct error *error =
        fault ? error_create("not a valid kProfiler2 data set: %s; copy or record it again", fault->message) : nullptr;
    error_destroy(fault);
    return error;
}

void kprofiler_data_set_deinit(struct kprofiler_data_set *set)
{
    vector_deinit(&set->segments);
    vector_deinit(&set->functions);
    vector_deinit(&set->threads);
}
