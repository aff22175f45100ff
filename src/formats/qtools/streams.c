#include "formats/qtools/streams.h"

#include <errno.h>
#include <stdckdint.h>
#include <unistd.h>

enum { HEADER_SIZE = 88, MOST_REPEATING = 4096 };
/* A loop takes a few bytes however long it runs; these are far above any real trace. */
constexpr uint64_t FREE_EVENTS = 1000000000;
constexpr uint64_t MOST_EVENTS_PER_BYTE = 100000;

const char *const qtrace_file_names[QTRACE_FILE_COUNT] = {"qtrace.static", "qtrace.bb",    "qtrace.exc",
                                                          "qtrace.pid",    "qtrace.insn",  "qtrace.method",
                                                          "qtrace.load",   "qtrace.store", "qtrace.dexlist"};

/* The leading ones of the first byte count the bytes that follow, most significant first. */
static uint64_t read_number(struct cursor *cursor, unsigned *bits)
{
    uint8_t first = cursor_u8(cursor);
    unsigned extra = (unsigned)__builtin_clz(~((unsigned)first << 24));
    cursor->failed |= first > 0xfc;
    uint64_t value = first & (0x7f >> extra);
    for (unsigned i = 0; i < (extra >= 6 ? 8 : extra); i++)
        value = value << 8 | cursor_u8(cursor);
    *bits = MIN(7 * (extra + 1), 32);
    return value;
}

static uint64_t read_plain(struct cursor *cursor)
{
    return read_number(cursor, &(unsigned){});
}

static uint64_t read_signed(struct cursor *cursor)
{
    unsigned bits;
    uint64_t value = read_number(cursor, &bits);
    return (uint64_t)((int64_t)(value << (64 - bits)) >> (64 - bits));
}

struct bytes qtrace_read_text(struct cursor *cursor)
{
    return cursor_take(cursor, read_plain(cursor));
}

/* Ends the stream at its terminator or at damage. Returns whether the record that was just read is one to use. */
static bool accept_record(struct qtrace_stream *stream, bool is_terminator)
{
    stream->cut |= stream->cursor.failed && stream->present && !stream->ended;
    stream->ended |= stream->cursor.failed || is_terminator;
    return !stream->ended;
}

static void read_event_record(struct qtrace_stream *stream, struct qtrace_event *record)
{
    record->block += read_signed(&stream->cursor);
    uint64_t step = read_plain(&stream->cursor);
    record->repeats = read_plain(&stream->cursor);
    record->period = record->repeats ? read_plain(&stream->cursor) : 0;
    stream->cursor.failed |= ckd_add(&record->time, record->time, step) || (record->repeats && !record->period);
    accept_record(stream, step == 0);
}

static struct error *check_event_count(struct qtrace_stream stream)
{
    uint64_t allowed = FREE_EVENTS + stream.file.bytes.size * MOST_EVENTS_PER_BYTE;
    for (struct qtrace_event record = {}; read_event_record(&stream, &record), !stream.ended; allowed -= record.repeats)
        if (record.repeats > allowed)
            return error_create("%s repeats its blocks more often than any real trace of its size; copy it again",
                                qtrace_file_names[QTRACE_BLOCKS]);
    return nullptr;
}

/* The counts in the header are there only once post_trace has run, and can all be worked out. */
static struct error *read_static(struct qtrace *trace)
{
    struct qtrace_stream *stream = &trace->streams[QTRACE_STATIC];
    struct cursor header = cursor_split(&stream->cursor, HEADER_SIZE);
    struct bytes magic = bytes_until_nul(cursor_take(&header, 16));
    trace->version = cursor_u32(&header);
    trace->start_unix_ns = (uint64_t)cursor_u32(&header) * NS_PER_SECOND;
    if (header.failed)
        return error_create("%s is cut short inside its header; copy the trace again",
                            qtrace_file_names[QTRACE_STATIC]);
    if ((magic.size && !bytes_equal(magic, bytes_of_string("qemu_trace_file"))) || trace->version < 1 ||
        trace->version > 2)
        return error_create("%s is not of version 1 or 2, which Sonde reads; check the path",
                            qtrace_file_names[QTRACE_STATIC]);
    while (cursor_remaining(&stream->cursor)) {
        uint64_t number = cursor_u64(&stream->cursor);
        uint32_t address = cursor_u32(&stream->cursor), count = cursor_u32(&stream->cursor);
        struct bytes words = cursor_take(&stream->cursor, (uint64_t)count * 4);
        stream->cursor.failed |= number != trace->code.count || count > QTRACE_MOST_WORDS;
        if (accept_record(stream, false))
            vector_push(&trace->code, (struct qtrace_code){address & ~1U, count, address & 1, words.data});
    }
    return nullptr;
}

bool qtrace_is_trace(const char *directory)
{
    for (size_t i = 0; i < QTRACE_FIRST_OPTIONAL; i++) {
        AUTO_FREE char *path = memory_printf("%s/%s", directory, qtrace_file_names[i]);
        if (access(path, F_OK) == 0)
            return true;
    }
    return false;
}

struct error *qtrace_init(struct qtrace *trace, const char *directory)
{
    for (size_t i = 0; i < QTRACE_FILE_COUNT; i++) {
        struct qtrace_stream *stream = &trace->streams[i];
        AUTO_FREE char *path = memory_printf("%s/%s", directory, qtrace_file_names[i]);
        struct error *error = mapped_file_init(&stream->file, path);
        if (error && (i < QTRACE_FIRST_OPTIONAL || error->system_code != ENOENT))
            return error_wrap(error, "%s", qtrace_file_names[i]);
        stream->present = !error;
        stream->cursor.input = stream->file.bytes;
        error_destroy(error);
    }
    TRY(read_static(trace));
    TRY(check_event_count(trace->streams[QTRACE_BLOCKS]));
    read_event_record(&trace->streams[QTRACE_BLOCKS], &trace->upcoming);
    return nullptr;
}

void qtrace_deinit(struct qtrace *trace)
{
    for (size_t i = 0; i < QTRACE_FILE_COUNT; i++)
        mapped_file_deinit(&trace->streams[i].file);
    vector_deinit(&trace->code);
    vector_deinit(&trace->repeating);
}

uint32_t qtrace_code_word(const struct qtrace_code *code, uint32_t index)
{
    uint32_t word = cursor_u32(&(struct cursor){.input = {code->words + 4 * index, 4}});
    return code->is_thumb ? (word >> 4 & 0xfff0) | (word & 0xf) : word;
}

/* Puts `event` where the heap has a hole, moving it up or down. */
static void settle_in_heap(struct qtrace *trace, size_t hole, struct qtrace_event event)
{
    struct qtrace_event *heap = trace->repeating.items;
    for (; hole && heap[(hole - 1) / 2].time > event.time; hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    for (size_t child; (child = 2 * hole + 1) < trace->repeating.count; hole = child) {
        child += child + 1 < trace->repeating.count && heap[child + 1].time < heap[child].time;
        if (heap[child].time >= event.time)
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = event;
}

/* Records are sorted by their first time only, and their repeats interleave. */
bool qtrace_next_event(struct qtrace *trace, struct qtrace_event *event)
{
    struct qtrace_stream *stream = &trace->streams[QTRACE_BLOCKS];
    /* After a cut, events of records that are lost would belong between the repeats. */
    if (stream->ended)
        return false;
    bool repeats = trace->repeating.count && trace->repeating.items[0].time < trace->upcoming.time;
    *event = repeats ? trace->repeating.items[0] : trace->upcoming;
    struct qtrace_event again = {event->time + event->period, event->block, event->repeats - 1, event->period};
    if (!repeats) {
        stream->cursor.failed |= trace->repeating.count == MOST_REPEATING;
        read_event_record(stream, &trace->upcoming);
    }
    if (event->repeats && !repeats)
        vector_push(&trace->repeating, again);
    if (event->repeats)
        settle_in_heap(trace, repeats ? 0 : trace->repeating.count - 1, again);
    else if (repeats && --trace->repeating.count)
        settle_in_heap(trace, 0, trace->repeating.items[trace->repeating.count]);
    return true;
}

bool qtrace_next_exception(struct qtrace *trace, struct qtrace_exception *record)
{
    struct qtrace_stream *stream = &trace->streams[QTRACE_EXCEPTIONS];
    uint64_t fields[7];
    for (size_t i = 0; i < ARRAY_COUNT(fields); i++)
        fields[i] = read_plain(&stream->cursor);
    *record = (struct qtrace_exception){record->time + fields[0], record->ordinal + fields[2], (uint32_t)fields[3],
                                        fields[6]};
    return accept_record(stream, fields[0] == 0 && fields[1] == 0);
}

bool qtrace_next_task_record(struct qtrace *trace, struct qtrace_task_record *record)
{
    /* The fields of each kind: tgid, pid, start, end, offset, exit status and text. */
    static const char *const layouts[TASK_KIND_COUNT] = {
        [TASK_END] = "",          [TASK_FORK] = "gp",         [TASK_CLONE] = "gp", [TASK_SWITCH] = "p",
        [TASK_EXEC] = "",         [TASK_MAP] = "seot",        [TASK_EXIT] = "x",   [TASK_NAME] = "gpt",
        [TASK_ADD_SYMBOL] = "st", [TASK_REMOVE_SYMBOL] = "s", [TASK_UNMAP] = "se", [TASK_RENAME] = "pt"};
    struct qtrace_stream *stream = &trace->streams[QTRACE_TASKS];
    struct cursor *cursor = &stream->cursor;
    *record = (struct qtrace_task_record){record->time + read_plain(cursor)};
    uint64_t kind = read_plain(cursor);
    cursor->failed |= kind >= TASK_KIND_COUNT || !layouts[kind];
    record->kind = cursor->failed ? TASK_END : (enum qtrace_task_kind)kind;
    uint32_t *const numbers[] = {&record->tgid, &record->pid,    &record->start,
                                 &record->end,  &record->offset, &record->status};
    for (const char *field = layouts[record->kind]; *field; field++) {
        if (*field == 't')
            record->text = qtrace_read_text(cursor);
        else
            *numbers[strcspn("gpseox", (char[]){*field, 0})] = (uint32_t)read_plain(cursor);
    }
    record->argument_count = record->kind == TASK_EXEC ? read_plain(cursor) : 0;
    record->arguments = *cursor;
    for (uint64_t i = 0; i < record->argument_count && !cursor->failed; i++) {
        struct bytes argument = qtrace_read_text(cursor);
        record->text = i ? record->text : argument;
    }
    return accept_record(stream, record->kind == TASK_END);
}

bool qtrace_next_method_record(struct qtrace *trace, struct qtrace_method_record *record)
{
    struct qtrace_stream *stream = &trace->streams[QTRACE_METHODS];
    uint64_t step = read_plain(&stream->cursor), distance = read_signed(&stream->cursor);
    if (!accept_record(stream, step == 0 && distance == 0))
        return false;
    record->time += step;
    record->address += (uint32_t)distance;
    record->pid += (uint32_t)read_signed(&stream->cursor);
    record->kind = read_plain(&stream->cursor);
    return accept_record(stream, false);
}

bool qtrace_next_access(struct qtrace *trace, enum qtrace_file file, struct qtrace_access *record)
{
    struct qtrace_stream *stream = &trace->streams[file];
    uint64_t distance = read_signed(&stream->cursor), step = read_plain(&stream->cursor);
    record->address += (uint32_t)distance;
    record->time += step;
    return accept_record(stream, step == 0 && distance == 0);
}

bool qtrace_next_instruction(struct qtrace *trace, uint64_t time)
{
    struct qtrace_stream *stream = &trace->streams[QTRACE_INSTRUCTIONS];
    while (trace->instruction_time <= time) {
        if (trace->instruction_repeats == 0) {
            trace->instruction_step = read_plain(&stream->cursor);
            trace->instruction_repeats = read_plain(&stream->cursor) + 1;
            if (!accept_record(stream, false)) /* It has no terminator, so running out is a cut. */
                return false;
        }
        uint64_t step = trace->instruction_step, steps = 1;
        if (step == 0 || time - trace->instruction_time >= step)
            steps = step ? MIN((time - trace->instruction_time) / step, trace->instruction_repeats)
                         : trace->instruction_repeats;
        trace->instruction_time += step * steps;
        trace->instruction_repeats -= steps;
    }
    return true;
}
