/* The launcher of `sonde trace`, reading shared memory that the program has overwritten. The memory starts as a
 * killed run would leave it, and the input is a list of changes to it. */
#include "base/file.h"
#include "binary/finder.h"
#include "collect/tracing/session.h"
#include "fuzz.h"

#include <sys/resource.h>

enum { MEMORY_SIZE = 16 << 20 }; /* The launcher takes no more than a file may hold. */
enum { FUNCTIONS = 4, DEPTH = 8, SPANS = 8, ROOM_FOR_TEXT = 16, STEP = 1000 << TRACE_TIME_SHIFT };

static struct shared_memory *memory;
static id_vector blocks;

static uint32_t allocate(size_t size)
{
    uint32_t id = (uint32_t)(memory->state->used / CONTEXT_ID_UNIT);
    memory->state->used += roundup(size, CONTEXT_ID_UNIT);
    vector_push(&blocks, id);
    return id;
}

static void release(uint32_t id, size_t size)
{
    memset(shared_memory_at(memory, id, size), 0, size);
}

static uint32_t put(const void *contents, size_t size, size_t spare)
{
    uint32_t id = allocate(size + spare);
    memcpy(shared_memory_at(memory, id, size), contents, size);
    return id;
}

#define PUT(type, ...) put(&(struct type){__VA_ARGS__}, sizeof(struct type), ROOM_FOR_TEXT)
#define PUBLISH(type, kind, ...) \
    (memory->state->newest_record = PUT(type, {memory->state->newest_record, kind}, __VA_ARGS__))

static uint32_t put_spans(uint32_t thread, const struct trace_frame *frames)
{
    struct trace_spans *chunk = shared_memory_at(memory, allocate(0), sizeof *chunk);
    for (chunk->thread = thread; chunk->count < SPANS; chunk->count++) {
        const struct trace_frame *frame = &frames[1 + chunk->count % DEPTH];
        chunk->spans[chunk->count] = (struct trace_span){frame->start, frame->start + STEP, frame->context.node};
    }
    return allocate(offsetof(struct trace_spans, spans[SPANS]));
}

/* Open calls, some of them past the budget for contexts. */
static uint32_t put_stack(struct trace_lane *lane, const uint32_t *places, enum trace_stack_kind kind)
{
    struct context_memory contexts = {memory->base, allocate, release, &memory->state->context_budget,
                                      trace_node_size(&memory->settings)};
    struct trace_frame frames[DEPTH + 1] = {};
    for (uint32_t depth = 1; depth <= DEPTH; depth++) {
        uint32_t node = context_tree_enter(&lane->tree, &contexts, frames[depth - 1].context.node,
                                           places[(depth * depth / 3 + kind) % FUNCTIONS]);
        ((struct context_node *)context_at(&contexts, node))->calls += depth;
        frames[depth].context = (struct trace_context){node, context_is_merged(&contexts, node) ? FRAME_MERGED : 0};
        frames[depth].start = frames[depth].wall_start = memory->scale.first_reading + (uint64_t)depth * STEP;
    }
    if (memory->settings.timeline)
        lane->spans = (struct trace_spans *)((uintptr_t)put_spans(lane->thread, frames) * CONTEXT_ID_UNIT);
    uint32_t first = put(frames, sizeof frames, 0);
    return PUT(trace_stack, .frames = first, .capacity = DEPTH + 1, .top = DEPTH, .kind = kind,
               .interrupted = lane->thread_stack);
}

static void put_run()
{
    uint64_t start = memory->scale.first_reading;
    uint32_t module = PUT(trace_module, .pid = getpid()), places[FUNCTIONS];
    for (uint32_t i = 0; i < FUNCTIONS; i++)
        places[i] = PUT(trace_place, .module = i ? module : TRACE_ZONES, .elf_addr = 0x1000 * (uint64_t)i);
    uint32_t process = PUBLISH(trace_process, RECORD_PROCESS, .start_time = start, .end_time = start + 100 * STEP);
    PUBLISH(trace_mapping, RECORD_MAPPING, process, module);
    PUBLISH(trace_question, RECORD_QUESTION, ASK_ABOUT_PLACE, places[0], FACT_FILTER);
    for (int32_t tid = 1; tid <= 2; tid++) {
        struct trace_lane lane = {.thread = PUBLISH(trace_thread, RECORD_THREAD, process, tid)};
        PUBLISH(trace_mark, RECORD_MARK, lane.thread, start);
        lane.thread_stack = put_stack(&lane, places, STACK_OF_THREAD);
        lane.other_stacks = put_stack(&lane, places, STACK_OF_MAKECONTEXT);
        lane.stack = put_stack(&lane, places, STACK_OF_SIGNALS);
        lane.record = (struct trace_record){memory->state->newest_record, RECORD_LANE};
        memory->state->newest_record = put(&lane, sizeof lane, 0);
    }
}

/* Each change is a block, a word in it, and a value, which is often an id or a small number. */
static void scribble(struct bytes input)
{
    for (struct cursor cursor = {.input = input}; cursor_remaining(&cursor) >= 4;) {
        uint32_t *words = shared_memory_at(memory, blocks.items[cursor_u8(&cursor) % blocks.count], 0);
        uint32_t *word = words + cursor_u8(&cursor), how = cursor_u8(&cursor), value = cursor_u8(&cursor);
        const uint32_t values[] = {value, blocks.items[value % blocks.count], *word + (uint32_t)(int8_t)value,
                                   value << 24, UINT32_MAX >> value % 32};
        *word = values[how % ARRAY_COUNT(values)];
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){MEMORY_SIZE, MEMORY_SIZE});
    struct trace_options options = {
        .counts_only = data[0] % 3 == 0, .timeline = data[0] % 3 == 1, .system_clock = true};
    struct binary_finder *finder = binary_finder_create(&(struct binary_search){});
    const char *path = fuzz_write_file("trace.sonde", (struct bytes){});
    struct recording recording;
    struct session session;
    if (recording_init(&recording, "trace", path, nullptr, finder) || session_init(&session, &recording, &options))
        abort();
    memory = &session.memory;
    memory->state->context_budget = data[0] / 3;
    put_run();
    scribble((struct bytes){data + 1, size - 1});
    vector_deinit(&blocks);
    messages_read(&session);
    lives_watch_process(&session, 0);
    recording.end_ns = recording.start_ns + NS_PER_SECOND;
    results_collect(&session);
    session_deinit(&session);

    /* Whatever was there, the file must be one that Sonde reads. */
    AUTO_VECTOR struct buffer written = {};
    struct profile read_back;
    profile_init(&read_back, finder);
    recording.output.published = true;
    AUTO_FREE char *unnamed = memory_printf("/proc/self/fd/%d", recording.output.fd);
    if (recording_finish(&recording) || file_read(unnamed, &written) ||
        sonde_file_read(&read_back, buffer_bytes(&written)))
        abort();
    fuzz_profile((struct input){"-", buffer_bytes(&written)}, size);
    profile_deinit(&read_back);
    recording_deinit(&recording);
    binary_finder_destroy(finder);
    return 0;
}
