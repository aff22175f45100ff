/* A thread for each stream, and one that starts them. */
#include "collect/emulation/session.h"

/* A reader that keeps up naps between batches, since being woken would cost its writer a system call each time. */
constexpr int64_t NAP_NS = NS_PER_MS / 4;
constexpr int64_t SLEEP_NS = 100 * NS_PER_MS;
constexpr int64_t ENDING_NS = NS_PER_MS;
enum { BATCH = 16384 };

struct reader {
    struct session *session;
    size_t index;
    struct background_task task;
};

/* Reads as far as the stream goes now, and returns how far that was. */
static uint32_t read_events(struct reader *reader, struct player *player, uint32_t *position)
{
    struct channel *channel = reader->session->channel;
    struct stream *stream = &channel->streams[reader->index];
    uint32_t size;
    const struct replay_event *ring = channel_ring(channel, reader->index, &size);
    uint32_t end = (uint32_t)(((uintptr_t)stream->cursor - (uintptr_t)stream->ring) / sizeof *ring);
    uint32_t total = (end - *position) & (size - 1);
    code_table_learn_handlers(reader->session);
    for (uint32_t left = total, count; left; left -= count) {
        count = MIN(MIN(left, BATCH), size - *position);
        player_play(player, ring + *position, count);
        stream->read_position = *position = (*position + count) & (size - 1);
        if (atomic_exchange(&stream->writer_waits, false))
            channel_wake(&stream->read_position);
    }
    return total;
}

static void rest(struct channel *channel, struct stream *stream, bool is_idle)
{
    uint32_t kind = is_idle ? READER_SLEEPS : READER_NAPS;
    stream->reader_sleeps = kind;
    if (!atomic_exchange(&stream->writer_waits, false) && !stream->ending && !channel->closed)
        channel_wait(&stream->reader_sleeps, kind, is_idle ? SLEEP_NS : NAP_NS);
    else
        channel_wake(&stream->read_position);
    stream->reader_sleeps = READER_AWAKE;
}

static void *read_stream(void *context)
{
    struct reader *reader = context;
    struct session *session = reader->session;
    struct channel *channel = session->channel;
    struct stream *stream = &channel->streams[reader->index];
    struct player player;
    player_init(&player, session, stream);
    uint32_t position = 0;
    bool has_died = false;
    while (!has_died && !channel->closed) {
        uint32_t count = read_events(reader, &player, &position);
        if (count >= BATCH)
            continue;
        has_died = channel_has_died(&stream->writer_lives, atomic_exchange(&stream->ending, false) ? ENDING_NS : 0);
        if (!has_died)
            rest(channel, stream, count == 0);
    }
    read_events(reader, &player, &position);
    player_finish(&player);
    if (has_died) {
        stream->state = STREAM_FREE;
    } else if (stream->pid != session->first_pid && !channel_has_died(&stream->writer_lives, 0)) {
        replay_lock(session->replay);
        profile_add_note(session->profile, false,
                         "Some processes outlived the run. They are counted only up to its end.");
        replay_unlock(session->replay);
    }
    return nullptr;
}

static void serve_new_streams(struct session *session)
{
    struct channel *channel = session->channel;
    for (uint32_t index = 0; index < MIN(channel->streams_used, MAX_STREAMS); index++) {
        struct stream *stream = &channel->streams[index];
        if (stream->state != STREAM_READY)
            continue;
        while (session->readers.count <= index)
            vector_push(&session->readers, memory_zeroed(1, sizeof(struct reader)));
        struct reader *reader = session->readers.items[index];
        background_task_wait(&reader->task);
        *reader = (struct reader){session, index};
        stream->state = STREAM_SERVED;
        if (!background_task_start(&reader->task, read_stream, reader)) {
            stream->state = STREAM_ABANDONED;
            channel->threads_refused++;
        }
    }
}

static void *supervise(void *context)
{
    struct session *session = context;
    struct channel *channel = session->channel;
    for (bool closed = false; !closed;) {
        uint32_t rung = channel->doorbell;
        closed = channel->closed;
        serve_new_streams(session);
        if (!closed)
            channel_wait(&channel->doorbell, rung, SLEEP_NS);
    }
    for (size_t index = 0; index < session->readers.count; index++) {
        channel->streams[index].reader_sleeps = READER_AWAKE;
        channel_wake(&channel->streams[index].reader_sleeps);
    }
    vector_for_each (reader, &session->readers) {
        background_task_wait(&(*reader)->task);
        free(*reader);
    }
    vector_deinit(&session->readers);
    return nullptr;
}

struct error *readers_start(struct session *session)
{
    return background_task_start(&session->supervisor, supervise, session)
               ? nullptr
               : error_create("cannot start a thread; raise the limit on processes (ulimit -u)");
}

void readers_finish(struct session *session)
{
    session->channel->closed = true;
    session->channel->doorbell++;
    channel_wake(&session->channel->doorbell);
    background_task_wait(&session->supervisor);
}
