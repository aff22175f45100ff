#include "formats/perf/records.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

/* Newer than some kernel headers. */
enum { FORMAT_LOST = 1 << 4, BRANCH_HW_INDEX = 1 << 17, BRANCH_COUNTERS = 1 << 19, MISC_MMAP_BUILD_ID = 1 << 14 };

enum {
    TRAILER_FIELDS = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU |
                     PERF_SAMPLE_IDENTIFIER,
};

uint32_t perf_events_add(struct perf_events *events, const struct perf_event_attr *attr, uint16_t metric)
{
    vector_push(&events->list, (struct perf_event){*attr, metric});
    return (uint32_t)events->list.count - 1;
}

void perf_events_add_id(struct perf_events *events, uint32_t event, uint64_t id)
{
    id_map_set(&events->by_id, id, event);
}

void perf_events_deinit(struct perf_events *events)
{
    vector_deinit(&events->list);
    id_map_deinit(&events->by_id);
}

struct perf_record perf_record_open(const struct perf_events *events, struct bytes record)
{
    struct cursor cursor = {.input = record, .big_endian = events->big_endian};
    struct perf_record opened = {.type = cursor_u32(&cursor)};
    opened.misc = cursor_u16(&cursor);
    cursor_u16(&cursor);
    opened.body = cursor_split(&cursor, cursor_remaining(&cursor));
    return opened;
}

/* The bytes that these fields take, each being a word. */
static size_t size_of_fields(uint64_t sample_type, uint64_t fields)
{
    size_t size = 0;
    for (uint64_t present = sample_type & fields; present; present &= present - 1)
        size += 8;
    return size;
}

static uint64_t word_at(struct cursor cursor, uint64_t offset)
{
    cursor_seek(&cursor, offset);
    return cursor_u64(&cursor);
}

/* All events put their id at the same place, so the first one's layout finds it. Null if it is nobody's. */
static const struct perf_event *event_of(const struct perf_events *events, const struct perf_record *record)
{
    if (events->list.count <= 1)
        return events->list.count ? events->list.items : nullptr;
    uint64_t type = events->list.items[0].attr.sample_type, id = 0;
    size_t last_word = record->body.input.size - 8;
    bool is_sample = record->type == PERF_RECORD_SAMPLE;
    if (type & PERF_SAMPLE_IDENTIFIER)
        id = word_at(record->body, is_sample ? 0 : last_word);
    else if (type & PERF_SAMPLE_ID && is_sample)
        id = word_at(record->body,
                     size_of_fields(type, PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR));
    else if (type & PERF_SAMPLE_ID)
        id = word_at(record->body, last_word - size_of_fields(type, PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU));
    uint32_t event = id_map_find(&events->by_id, id);
    if (event != NO_ID)
        return &events->list.items[event];
    return id == 0 || !is_sample ? events->list.items : nullptr;
}

static struct cursor take_array(struct cursor *cursor, uint64_t count, size_t item_size)
{
    return cursor_split(cursor, count > UINT32_MAX ? UINT64_MAX : count * item_size);
}

static size_t size_of_times(uint64_t read_format)
{
    return size_of_fields(read_format, PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING);
}

static size_t size_of_counter(uint64_t read_format)
{
    return 8 + size_of_fields(read_format, PERF_FORMAT_ID | FORMAT_LOST);
}

static struct cursor take_counters(struct cursor *cursor, uint64_t read_format)
{
    size_t times = size_of_times(read_format), each = size_of_counter(read_format);
    if (!(read_format & PERF_FORMAT_GROUP))
        return cursor_split(cursor, times + each);
    return cursor_split(cursor, 8 + times + MIN(word_at(*cursor, cursor->offset), UINT32_MAX) * each);
}

static void take_fixed_fields(struct cursor *cursor, uint64_t type, struct perf_sample *sample)
{
    if (type & PERF_SAMPLE_IDENTIFIER)
        sample->id = cursor_u64(cursor);
    if (type & PERF_SAMPLE_IP)
        sample->ip = cursor_u64(cursor);
    if (type & PERF_SAMPLE_TID) {
        sample->pid = (int32_t)cursor_u32(cursor);
        sample->tid = (int32_t)cursor_u32(cursor);
    }
    if (type & PERF_SAMPLE_TIME)
        sample->time_ns = cursor_u64(cursor);
    if (type & PERF_SAMPLE_ADDR)
        cursor_u64(cursor);
    if (type & PERF_SAMPLE_ID)
        sample->id = cursor_u64(cursor);
    if (type & PERF_SAMPLE_STREAM_ID)
        cursor_u64(cursor);
    if (type & PERF_SAMPLE_CPU) {
        sample->cpu = cursor_u32(cursor);
        cursor_u32(cursor);
    }
    if (type & PERF_SAMPLE_PERIOD)
        sample->period = cursor_u64(cursor);
}

static struct cursor take_branches(struct cursor *cursor, uint64_t branch_type)
{
    uint64_t count = cursor_u64(cursor);
    if (branch_type & BRANCH_HW_INDEX)
        cursor_u64(cursor);
    struct cursor branches = take_array(cursor, count, 24);
    if (branch_type & BRANCH_COUNTERS)
        take_array(cursor, count, 8);
    return branches;
}

static void take_user_state(struct cursor *cursor, const struct perf_event_attr *attr, struct perf_sample *sample)
{
    if (attr->sample_type & PERF_SAMPLE_REGS_USER) {
        sample->user_abi = cursor_u64(cursor);
        if (sample->user_abi)
            sample->user_registers = take_array(cursor, (uint64_t)__builtin_popcountll(attr->sample_regs_user), 8);
    }
    if (attr->sample_type & PERF_SAMPLE_STACK_USER) {
        struct bytes copy = cursor_take(cursor, cursor_u64(cursor));
        if (copy.size)
            sample->user_stack = bytes_slice(copy, 0, cursor_u64(cursor));
        sample->user_stack_is_full = sample->user_stack.size == copy.size;
    }
}

bool perf_record_parse_sample(const struct perf_events *events, const struct perf_record *record,
                              struct perf_sample *out)
{
    const struct perf_event *event = event_of(events, record);
    if (!event)
        return false;
    const struct perf_event_attr *attr = &event->attr;
    *out = (struct perf_sample){.event = (uint32_t)(event - events->list.items),
                                .misc = record->misc,
                                .pid = -1,
                                .tid = -1,
                                .period = attr->freq || !attr->sample_period ? 1 : attr->sample_period};
    struct cursor cursor = record->body;
    take_fixed_fields(&cursor, attr->sample_type, out);
    if (attr->sample_type & PERF_SAMPLE_READ)
        out->counters = take_counters(&cursor, attr->read_format);
    if (attr->sample_type & PERF_SAMPLE_CALLCHAIN)
        out->chain = take_array(&cursor, cursor_u64(&cursor), 8);
    if (attr->sample_type & PERF_SAMPLE_RAW)
        cursor_take(&cursor, cursor_u32(&cursor));
    if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
        out->branches = take_branches(&cursor, attr->branch_sample_type);
    take_user_state(&cursor, attr, out);
    return !cursor.failed;
}

bool perf_sample_counter(const struct perf_event_attr *attr, const struct perf_sample *sample, size_t index,
                         struct perf_counter *out)
{
    uint64_t format = attr->read_format;
    size_t times = size_of_times(format);
    bool is_group = format & PERF_FORMAT_GROUP;
    if (!(format & PERF_FORMAT_ID) || index >= (is_group ? word_at(sample->counters, 0) : 1))
        return false;
    size_t start = is_group ? 8 + times + index * size_of_counter(format) : 0;
    *out = (struct perf_counter){word_at(sample->counters, start + 8 + (is_group ? 0 : times)),
                                 word_at(sample->counters, start)};
    return true;
}

static void take_file_identity(struct cursor *body, uint16_t misc, struct mapping_event *event)
{
    struct cursor identity = cursor_split(body, 24);
    if (misc & MISC_MMAP_BUILD_ID) {
        event->build_id = bytes_slice(identity.input, 4, cursor_u8(&identity));
        return;
    }
    uint32_t major = cursor_u32(&identity), minor = cursor_u32(&identity);
    event->device = makedev(major, minor);
    event->inode = cursor_u64(&identity);
    event->inode_generation = cursor_u64(&identity);
}

bool perf_record_parse_mapping(const struct perf_record *record, struct perf_mapping *out)
{
    struct cursor body = record->body;
    *out = (struct perf_mapping){.event.executable = !(record->misc & PERF_RECORD_MISC_MMAP_DATA)};
    out->pid = (int32_t)cursor_u32(&body);
    out->tid = (int32_t)cursor_u32(&body);
    out->event.runtime_addr = cursor_u64(&body);
    out->event.size = cursor_u64(&body);
    out->event.file_offset = cursor_u64(&body);
    if (record->type == PERF_RECORD_MMAP2) {
        take_file_identity(&body, record->misc, &out->event);
        out->protection = cursor_u32(&body); /* Old tools leave it 0. */
        out->event.executable &= !out->protection || out->protection & PROT_EXEC;
        cursor_u32(&body);
    }
    out->event.path = cursor_string(&body);
    return !body.failed;
}

bool perf_record_parse_task(const struct perf_record *record, struct perf_task *out)
{
    struct cursor body = record->body;
    out->pid = (int32_t)cursor_u32(&body);
    out->parent_pid = (int32_t)cursor_u32(&body);
    out->tid = (int32_t)cursor_u32(&body);
    out->parent_tid = (int32_t)cursor_u32(&body);
    out->time_ns = cursor_u64(&body);
    return !body.failed;
}

struct perf_trailer perf_record_trailer(const struct perf_events *events, const struct perf_record *record)
{
    struct perf_trailer trailer = {};
    const struct perf_event *event = event_of(events, record);
    if (!event || !event->attr.sample_id_all)
        return trailer;
    struct cursor cursor = record->body;
    cursor_seek(&cursor, cursor.input.size - size_of_fields(event->attr.sample_type, TRAILER_FIELDS));
    if (event->attr.sample_type & PERF_SAMPLE_TID) {
        trailer.pid = (int32_t)cursor_u32(&cursor);
        trailer.tid = (int32_t)cursor_u32(&cursor);
    }
    if (event->attr.sample_type & PERF_SAMPLE_TIME)
        trailer.time_ns = cursor_u64(&cursor);
    return trailer;
}

uint64_t perf_record_time_ns(const struct perf_events *events, struct bytes record)
{
    struct perf_record opened = perf_record_open(events, record);
    if (opened.type != PERF_RECORD_SAMPLE)
        return perf_record_trailer(events, &opened).time_ns;
    const struct perf_event *event = event_of(events, &opened);
    if (!event || !(event->attr.sample_type & PERF_SAMPLE_TIME))
        return 0;
    uint64_t before = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID;
    return word_at(opened.body, size_of_fields(event->attr.sample_type, before));
}
