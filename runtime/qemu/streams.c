/* Each guest thread's stream of events. */
#include "plugin.h"

#include <sys/mman.h>

/* The writer looks up from its work once in this many events. */
enum { STRETCH = 4096 };
enum { PREFETCH_DISTANCE = 256 };
constexpr int64_t PATIENCE_NS = 100 * NS_PER_MS;

/* Has no room, so that a thread with no stream always takes the slow way. */
static struct stream no_stream;

static thread_local __attribute__((tls_model("initial-exec"))) struct writer {
    struct stream *stream;
    const uint8_t *cpu_state;
    uint32_t ring_size;
    bool paused, gave_up;
} writer = {.stream = &no_stream};

/* Each load on the way to the cursor costs 2% of a run. So while a process has one thread, its stream is mapped here
 * as well. At other times this has no room. */
static struct stream lone_stream;
static bool has_threads;

static bool uses_lone_stream()
{
    return !has_threads && getpagesize() == sizeof lone_stream;
}

static void use_stream(struct stream *stream)
{
    writer.stream = stream;
    if (!uses_lone_stream())
        return;
    if (stream == &no_stream)
        (void)mmap(&lone_stream, sizeof *stream, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    else
        mremap(stream, 0, sizeof *stream, MREMAP_MAYMOVE | MREMAP_FIXED, &lone_stream);
}

void stream_expect_threads()
{
    struct stream *own = writer.stream;
    use_stream(&no_stream);
    has_threads = true;
    use_stream(own);
}

static struct stream *claim_stream(struct channel *channel)
{
    for (uint32_t index = 0; index < MAX_STREAMS; index++) {
        if (!atomic_compare_exchange_strong(&channel->streams[index].state, &(uint32_t){STREAM_FREE}, STREAM_CLAIMED))
            continue;
        for (uint32_t used = channel->streams_used; used <= index;)
            atomic_compare_exchange_weak(&channel->streams_used, &used, index + 1);
        return &channel->streams[index];
    }
    channel->threads_refused++;
    return nullptr;
}

static void open_stream()
{
    struct channel *channel = plugin.channel;
    struct stream *stream = channel->closed ? nullptr : claim_stream(channel);
    writer.gave_up = !stream;
    if (!stream)
        return;
    stream->ring = channel_ring(channel, (size_t)(stream - channel->streams), &writer.ring_size);
    stream->cursor = stream->limit = stream->ring;
    stream->read_position = 0;
    stream->ending = false;
    stream->pid = getpid();
    stream->tid = gettid();
    stream->process = plugin.process;
    stream->process_name = plugin.process_name;
    stream->origin = plugin.origin;
    channel_show_life(&stream->writer_lives);
    stream->state = STREAM_READY;
    use_stream(stream);
    channel->doorbell++;
    channel_wake(&channel->doorbell);
}

static void wake_reader(struct stream *stream, enum reader_sleep lightest)
{
    if (stream->reader_sleeps >= lightest) {
        stream->reader_sleeps = READER_AWAKE;
        channel_wake(&stream->reader_sleeps);
    }
}

bool stream_is_heard()
{
    struct channel *channel = plugin.channel;
    if (!channel->closed && channel_has_died(&channel->sonde_lives, 0))
        channel->closed = true;
    return !channel->closed;
}

/* Waits until no more than `most` events are unread. If nobody will read them, the thread runs on unmeasured. */
static bool wait_for_reader(uint32_t most)
{
    struct stream *stream = writer.stream;
    uint32_t position = (uint32_t)(stream->cursor - stream->ring);
    for (uint32_t read; ((position - (read = stream->read_position)) & (writer.ring_size - 1)) > most;) {
        if (stream->state == STREAM_ABANDONED || !stream_is_heard()) {
            use_stream(&no_stream);
            writer.gave_up = true;
            return false;
        }
        stream->writer_waits = true;
        wake_reader(stream, READER_NAPS);
        channel_wait(&stream->read_position, read, PATIENCE_NS);
    }
    return true;
}

static inline void put(struct stream *stream, struct replay_event *cursor, uint32_t block, uint32_t sp)
{
    /* The reader's core has the ring in its cache, and may be far away. */
    __builtin_prefetch(cursor + PREFETCH_DISTANCE, 1);
    *cursor = (struct replay_event){block, sp};
    atomic_store_explicit(&stream->cursor, cursor + 1, memory_order_release);
}

/* Makes room for one event. */
static bool make_room()
{
    if (writer.stream == &no_stream && !writer.gave_up)
        open_stream();
    while (!writer.gave_up && writer.stream->cursor >= writer.stream->limit) {
        struct stream *stream = writer.stream;
        uint32_t position = (uint32_t)(stream->cursor - stream->ring) & (writer.ring_size - 1);
        stream->cursor = stream->ring + position;
        wake_reader(stream, READER_SLEEPS);
        if (!wait_for_reader(writer.ring_size - STRETCH - 1))
            break;
        /* Until the stack pointer is found, each event comes this way. */
        stream->limit = stream->ring + MIN(position + (writer.cpu_state ? STRETCH : 1), writer.ring_size);
        stream->guest_sp = writer.cpu_state ? registers_sp(writer.cpu_state) : nullptr;
        if (writer.paused != plugin.paused) {
            writer.paused = !writer.paused;
            put(stream, stream->cursor, EVENT_PAUSED, writer.paused);
        }
    }
    return !writer.gave_up;
}

__attribute__((noinline)) void stream_write_block(uint32_t record, void *return_address)
{
    if (!writer.cpu_state)
        writer.cpu_state = registers_find_state(return_address);
    if (make_room())
        put(writer.stream, writer.stream->cursor, record, *writer.stream->guest_sp);
}

/* Inlined, so that the return address is the hook's. */
ALWAYS_INLINE void on_block(struct stream *stream, void *record)
{
    struct replay_event *cursor = atomic_load_explicit(&stream->cursor, memory_order_relaxed);
    if (LIKELY(cursor < atomic_load_explicit(&stream->limit, memory_order_relaxed)))
        put(stream, cursor, (uint32_t)(uintptr_t)record, *stream->guest_sp);
    else
        stream_write_block((uint32_t)(uintptr_t)record, __builtin_return_address(0));
}

__attribute__((aligned(64))) static void on_lone_thread_block(unsigned, void *record)
{
    on_block(&lone_stream, record);
}

__attribute__((aligned(64))) static void on_any_thread_block(unsigned, void *record)
{
    on_block(writer.stream, record);
}

qemu_execute_hook *stream_block_hook()
{
    return uses_lone_stream() ? on_lone_thread_block : on_any_thread_block;
}

void stream_write(enum event_kind kind, uint32_t value)
{
    if (make_room())
        put(writer.stream, writer.stream->cursor, kind, value);
}

void stream_drain()
{
    if (writer.stream != &no_stream)
        wait_for_reader(0);
}

uint32_t stream_write_origin(enum event_kind kind)
{
    uint32_t origin = ++plugin.channel->last_serial;
    stream_write(kind, origin);
    stream_drain();
    return origin;
}

void stream_expect_end()
{
    writer.stream->ending = true;
    wake_reader(writer.stream, READER_NAPS);
}

void stream_set_paused(bool paused)
{
    if (atomic_exchange(&plugin.paused, paused) == paused)
        return;
    /* Taking away a thread's room makes it look at the flag before its next block. */
    struct channel *channel = plugin.channel;
    for (uint32_t index = 0; index < channel->streams_used; index++)
        if (channel->streams[index].process == plugin.process)
            channel->streams[index].limit = nullptr;
}

void stream_forget()
{
    use_stream(&no_stream);
    writer.gave_up = false;
}

const uint8_t *stream_cpu_state()
{
    return writer.cpu_state;
}
