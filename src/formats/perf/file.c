#include "formats/perf/file.h"

#include <stddef.h>

enum { PIPE_HEADER_SIZE = 16, OLD_HEADER_SIZE = 72, SECTION_SIZE = 16, MOST_PARTS = 4096 };
enum { MISC_BUILD_ID_SIZE = 1 << 15, UPDATE_NAME = 2 };

static bool has_magic(struct bytes bytes)
{
    return bytes_start_with(bytes, "PERFILE2") || bytes_start_with(bytes, "2ELIFREP") ||
           bytes_start_with(bytes, "PERFFILE");
}

static struct error *map_in_directory(struct mapped_file *file, const char *directory, const char *name)
{
    AUTO_FREE char *path = memory_printf("%s/%s", directory, name);
    return mapped_file_init(file, path);
}

bool perf_file_recognize(const struct input *input)
{
    if (!input->is_directory)
        return has_magic(input->bytes);
    CLEANUP(mapped_file_deinit) struct mapped_file header = {};
    error_destroy(map_in_directory(&header, input->path, "data"));
    return has_magic(header.bytes);
}

/* A big-endian compiler lays bit fields out from the top. */
static uint64_t reverse_bits(uint64_t word)
{
    uint64_t reversed = 0;
    for (unsigned i = 0; i < 64; i++)
        reversed |= (word >> i & 1) << (63 - i);
    return reversed;
}

/* An old attr is shorter and a new one longer: what it lacks reads as 0, and the rest is not needed. */
static struct perf_event_attr parse_attr(struct cursor cursor)
{
    struct perf_event_attr attr = {.type = cursor_u32(&cursor)};
    attr.size = cursor_u32(&cursor);
    attr.config = cursor_u64(&cursor);
    attr.sample_period = cursor_u64(&cursor);
    attr.sample_type = cursor_u64(&cursor);
    attr.read_format = cursor_u64(&cursor);
    uint64_t flags = cursor.big_endian ? reverse_bits(cursor_u64(&cursor)) : cursor_u64(&cursor);
    memcpy((char *)&attr + offsetof(struct perf_event_attr, read_format) + sizeof attr.read_format, &flags,
           sizeof flags);
    cursor_seek(&cursor, offsetof(struct perf_event_attr, branch_sample_type));
    attr.branch_sample_type = cursor_u64(&cursor);
    attr.sample_regs_user = cursor_u64(&cursor);
    attr.sample_stack_user = cursor_u32(&cursor);
    attr.clockid = (int32_t)cursor_u32(&cursor);
    cursor_seek(&cursor, offsetof(struct perf_event_attr, sample_max_stack));
    attr.sample_max_stack = cursor_u16(&cursor);
    return attr;
}

static bool add_event(struct perf_file *file, struct cursor attr_bytes, struct cursor ids)
{
    if (attr_bytes.input.size < PERF_ATTR_SIZE_VER0 || file->events.list.count >= PROFILE_MAX_METRICS)
        return false;
    struct perf_event_attr attr = parse_attr(attr_bytes);
    uint32_t event = perf_events_add(&file->events, &attr, 0);
    vector_push(&file->given_names, nullptr);
    while (cursor_remaining(&ids) >= 8)
        perf_events_add_id(&file->events, event, cursor_u64(&ids));
    return true;
}

/* What the file holds of the section that the cursor describes next. */
static struct cursor take_section(struct cursor *cursor, struct bytes file, uint64_t *missing)
{
    uint64_t offset = cursor_u64(cursor), size = cursor_u64(cursor);
    struct cursor section = {.input = bytes_slice(file, offset, size), .big_endian = cursor->big_endian};
    *missing = size - section.input.size;
    return section;
}

static struct error *read_events(struct perf_file *file, struct bytes bytes, struct cursor entries, uint64_t entry_size)
{
    if (entry_size < PERF_ATTR_SIZE_VER0 + SECTION_SIZE || entries.input.size < entry_size)
        return error_create("its list of events is damaged or cut off; copy or record it again");
    if (entries.input.size / entry_size > PROFILE_MAX_METRICS)
        return error_create("it has more than %d events; record fewer at a time", PROFILE_MAX_METRICS);
    uint64_t missing, id_bytes = 0;
    while (cursor_remaining(&entries) >= entry_size) {
        struct cursor attr = cursor_split(&entries, entry_size - SECTION_SIZE);
        struct cursor ids = take_section(&entries, bytes, &missing);
        if ((id_bytes += ids.input.size) > bytes.size)
            return error_create("its list of events is damaged; copy or record it again");
        add_event(file, attr, ids);
    }
    return nullptr;
}

static void read_features(struct perf_file *file, struct bytes bytes, struct cursor bitmap, uint64_t table_offset)
{
    struct cursor table = {.input = bytes_slice(bytes, table_offset, UINT64_MAX), .big_endian = bitmap.big_endian};
    uint64_t words[FEATURE_COUNT / 64];
    for (size_t i = 0; i < ARRAY_COUNT(words); i++)
        words[i] = cursor_u64(&bitmap);
    /* A 32-bit big-endian machine has the halves of each word the other way round. */
    bool halves_swapped = bitmap.big_endian && !(words[0] >> FEATURE_HOST & 1) && words[0] >> (32 + FEATURE_HOST) & 1;
    for (unsigned bit = 0; bit < FEATURE_COUNT; bit++) {
        if (!(words[bit / 64] >> ((bit % 64) ^ (halves_swapped ? 32 : 0)) & 1))
            continue;
        uint64_t missing;
        file->features[bit] = take_section(&table, bytes, &missing);
        file->missing_features += missing || table.failed;
    }
}

static struct error *read_header(struct perf_file *file, struct bytes bytes)
{
    /* The first version's magic is the same in both byte orders, but its header is always small. */
    struct cursor header = {.input = bytes, .offset = 8};
    header.big_endian = file->events.big_endian = bytes.data[0] == '2' || (bytes.size > 15 && bytes.data[15]);
    uint64_t header_size = cursor_u64(&header);
    if (header_size == PIPE_HEADER_SIZE) {
        file->is_pipe = true;
        file->data = bytes_slice(bytes, PIPE_HEADER_SIZE, UINT64_MAX);
        return nullptr;
    }
    uint64_t entry_size = cursor_u64(&header), missing;
    struct cursor entries = take_section(&header, bytes, &missing);
    uint64_t data_offset = cursor_u64(&header), data_size = cursor_u64(&header);
    cursor_take(&header, SECTION_SIZE);
    if (header.failed || header_size < OLD_HEADER_SIZE)
        return error_create("its perf.data header is damaged or cut short; copy or record it again");
    TRY(read_events(file, bytes, entries, entry_size));

    file->data = bytes_slice(bytes, data_offset, data_size);
    file->missing_data = data_size - file->data.size;
    if (header_size > OLD_HEADER_SIZE && !file->missing_data)
        read_features(file, bytes, header, data_offset + data_size);
    if (data_size == 0 && (file->missing_features || !*perf_file_string(file, FEATURE_HOST))) {
        memset(file->features, 0, sizeof file->features);
        file->missing_features = 0;
        file->data = bytes_slice(bytes, data_offset, UINT64_MAX);
        file->is_unfinished = true;
    }
    return nullptr;
}

static void map_parts(struct perf_file *file)
{
    for (unsigned i = 0; i < MOST_PARTS; i++) {
        struct mapped_file part = {};
        struct error *error = map_in_directory(&part, file->directory, arena_printf(&file->arena, "data.%u", i));
        bool is_absent = error;
        error_destroy(error);
        if (is_absent)
            return;
        vector_push(&file->parts, part);
    }
}

struct error *perf_file_init(struct perf_file *file, const struct input *input)
{
    *file = (struct perf_file){.is_mapped = input->is_mapped || input->is_directory};
    if (strcmp(input->path, "-") != 0) {
        file->path = memory_printf(input->is_directory ? "%s/data" : "%s", input->path);
        file->directory = path_directory(file->path);
    }
    if (input->is_directory)
        TRY(map_in_directory(&file->header_file, input->path, "data"));
    struct bytes bytes = input->is_directory ? file->header_file.bytes : input->bytes;
    if (!has_magic(bytes))
        return error_create("not a perf.data file");
    TRY(read_header(file, bytes));
    if (file->directory && (input->is_directory || file->features[FEATURE_DIRECTORY].input.size))
        map_parts(file);
    return nullptr;
}

void perf_file_deinit(struct perf_file *file)
{
    perf_events_deinit(&file->events);
    vector_deinit(&file->given_names);
    vector_for_each (part, &file->parts)
        mapped_file_deinit(part);
    vector_deinit(&file->parts);
    mapped_file_deinit(&file->header_file);
    arena_deinit(&file->arena);
    free(file->path);
    free(file->directory);
}

static bool take_attr(struct perf_file *file, struct cursor body)
{
    struct cursor size_field = body;
    cursor_u32(&size_field);
    uint32_t size = cursor_u32(&size_field);
    struct cursor attr = cursor_split(&body, size ? size : PERF_ATTR_SIZE_VER0);
    return add_event(file, attr, body);
}

static bool take_feature(struct perf_file *file, struct cursor body)
{
    uint64_t feature = cursor_u64(&body);
    struct bytes contents = cursor_take(&body, cursor_remaining(&body));
    if (feature < FEATURE_COUNT && contents.size)
        file->features[feature] = (struct cursor){{(const uint8_t *)arena_copy(&file->arena, contents), contents.size},
                                                  .big_endian = body.big_endian};
    return !body.failed;
}

static bool take_event_update(struct perf_file *file, struct cursor body)
{
    uint64_t kind = cursor_u64(&body);
    uint32_t event = id_map_find(&file->events.by_id, cursor_u64(&body));
    if (kind == UPDATE_NAME && event != NO_ID)
        file->given_names.items[event] = arena_copy(&file->arena, bytes_of_string(cursor_string(&body)));
    return !body.failed;
}

static bool take_event_ids(struct perf_file *file, struct cursor body)
{
    for (uint64_t count = cursor_u64(&body); count && !body.failed; count--) {
        uint64_t event = cursor_u64(&body), id = cursor_u64(&body);
        if (!body.failed && event < file->events.list.count)
            perf_events_add_id(&file->events, (uint32_t)event, id);
    }
    return !body.failed;
}

bool perf_file_take_record(struct perf_file *file, const struct perf_record *record)
{
    switch (record->type) {
    case RECORD_ATTR:
        return !file->is_pipe || take_attr(file, record->body);
    case RECORD_FEATURE:
        return take_feature(file, record->body);
    case RECORD_EVENT_UPDATE:
        return take_event_update(file, record->body);
    case RECORD_EVENT_IDS:
        return take_event_ids(file, record->body);
    default:
        return true;
    }
}

const char *perf_take_string(struct cursor *cursor)
{
    struct cursor text = cursor_split(cursor, cursor_u32(cursor));
    return cursor_string(&text);
}

const char *perf_file_string(const struct perf_file *file, enum perf_feature feature)
{
    struct cursor section = file->features[feature];
    return perf_take_string(&section);
}

enum isa perf_file_isa(const struct perf_file *file)
{
    static const struct {
        const char *prefix;
        enum isa isa;
    } machines[] = {{"x86_64", ISA_X86_64},   {"amd64", ISA_X86_64},  {"i", ISA_X86_32}, {"x86", ISA_X86_32},
                    {"aarch64", ISA_AARCH64}, {"arm64", ISA_AARCH64}, {"arm", ISA_ARM},  {"riscv64", ISA_RISCV64}};
    const char *machine = perf_file_string(file, FEATURE_ARCH);
    for (size_t i = 0; i < ARRAY_COUNT(machines); i++)
        if (bytes_start_with(bytes_of_string(machine), machines[i].prefix))
            return machines[i].isa;
    return *machine ? ISA_UNKNOWN : ISA_HOST;
}

bool perf_file_is_simpleperf(const struct perf_file *file)
{
    struct cursor command = file->features[FEATURE_COMMAND];
    cursor_u32(&command);
    return file->features[FEATURE_SIMPLEPERF_INFO].input.size ||
           strncmp(path_base_name(perf_take_string(&command)), "simpleperf", 10) == 0;
}

bool perf_next_build_id(const struct perf_file *file, struct cursor *table, struct perf_record *out)
{
    struct cursor header = *table;
    cursor_take(&header, PERF_HEADER_SIZE - 2);
    uint16_t size = cursor_u16(&header);
    *out = perf_record_open(&file->events, cursor_take(table, MAX(size, PERF_HEADER_SIZE)));
    out->type = RECORD_BUILD_ID;
    return !table->failed;
}

bool perf_parse_build_id(const struct perf_record *record, struct perf_build_id *out)
{
    struct cursor body = record->body;
    cursor_u32(&body);
    struct bytes id = cursor_take(&body, 20);
    uint8_t size = cursor_u8(&body);
    cursor_take(&body, 3);
    uint16_t mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    *out = (struct perf_build_id){cursor_string(&body), id, mode == PERF_RECORD_MISC_KERNEL};
    if (record->misc & MISC_BUILD_ID_SIZE)
        out->id = bytes_slice(id, 0, size);
    else
        while (out->id.size && memcmp(out->id.data + out->id.size - 4, "\0\0\0\0", 4) == 0)
            out->id.size -= 4;
    return !body.failed && mode != PERF_RECORD_MISC_GUEST_KERNEL && mode != PERF_RECORD_MISC_GUEST_USER;
}
