/* The memory that Sonde shares with its plugin in every emulated process.
 *
 * Each guest thread writes the blocks that it runs to a stream of its own, and a thread of Sonde replays them. Nothing
 * waits in the guest's process, so a crash or SIGKILL loses nothing. Blocks, files and texts are interned as records,
 * which all processes share, so an event is only a record's id and a stack pointer. */
#pragma once
#include "base/clock.h"
#include "collect/emulation/guest.h"
#include "stacks/replay.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Takes the place of a block's id. The comment says what takes that of the stack pointer. */
enum event_kind {
    EVENT_LOST,          /* Nothing. There was no room for a record. */
    EVENT_FILE,          /* A file_record, to be opened now, before the program can delete it. */
    EVENT_ORIGIN,        /* A number that the stream of a new thread or program will name as its origin. */
    EVENT_FORK,          /* The same for a child that inherits the stack. */
    EVENT_SIGNAL_RETURN, /* Nothing. */
    EVENT_THREAD_NAME,   /* A text. */
    EVENT_NATIVE_EXEC,   /* The path of a program that is about to run outside the emulator. */
    EVENT_MARK,          /* A text. */
    EVENT_PAUSED,        /* 1 or 0. */
    EVENT_ZONE_BEGIN,    /* A text. */
    EVENT_ZONE_END,      /* Nothing. */
    EVENT_CUT_SHORT,     /* How many of the last block's instructions ran. */
    EVENT_IN_HANDLER,    /* Nothing. At the next block, a Cortex-M's link register holds an exception return. */
    FIRST_RECORD,
};

enum {
    MAX_RECORDS = 1 << 24,
    RECORD_BUCKETS = 1 << 17,
    RECORD_POOL_WORDS = 1 << 27,
    MAX_HANDLERS = 4096,
    MAX_STREAMS = 8192,
    /* The first few streams are long enough to ride out a delay of some milliseconds in their readers. */
    LONG_STREAMS = 8,
    LONG_STREAM_EVENTS = 1 << 19,
    SHORT_STREAM_EVENTS = 1 << 16,
};

/* Its bytes follow. */
struct record_header {
    uint32_t next; /* In its bucket. */
    uint32_t size;
};

struct code_place {
    uint64_t offset; /* In the file, or with no file the address. */
    uint32_t file;   /* A file_record, or 0. */
    uint32_t unused;
};

/* There follow each instruction's size, the instructions, and on RISC-V their text and a NUL. */
struct block_record {
    struct code_place place;
    uint32_t isa, instruction_count;
};

/* There follow the path and a NUL, and for an image that has no file, its contents. */
struct file_record {
    uint64_t inode, modified_ns; /* These tell apart the files that one path has named. */
};

enum stream_state { STREAM_FREE, STREAM_CLAIMED, STREAM_READY, STREAM_SERVED, STREAM_ABANDONED };

/* It has a page to itself, so that the plugin can map it twice. */
struct stream {
    /* All that the writer touches for a block. The pointers are into its own address space. */
    alignas(4096) struct replay_event *_Atomic cursor;
    struct replay_event *_Atomic limit;
    const uint32_t *guest_sp;

    alignas(128) _Atomic uint32_t read_position;
    _Atomic uint32_t writer_waits;
    _Atomic uint32_t reader_sleeps; /* An enum reader_sleep, on which the reader waits. */
    _Atomic uint32_t state;         /* enum stream_state */
    atomic_bool ending;

    pthread_mutex_t writer_lives; /* Robust, so the kernel says when the thread has gone, however it went. */
    struct replay_event *ring;
    int32_t pid, tid;
    uint32_t process;      /* A serial number. */
    uint32_t process_name; /* A text. */
    uint32_t origin;       /* or 0 */
};

enum reader_sleep { READER_AWAKE, READER_NAPS, READER_SLEEPS };

enum plugin_outcome { PLUGIN_ABSENT, PLUGIN_RUNS, PLUGIN_FINDS_NO_REGISTERS, PLUGIN_REACHED_LIMIT };

struct channel {
    /* Set by Sonde beforehand. */
    struct emulator_table emulators;
    uint64_t max_instructions; /* Of firmware; 0 for no limit. */
    pthread_mutex_t sonde_lives;

    atomic_bool closed;
    _Atomic uint32_t outcome;  /* enum plugin_outcome */
    _Atomic uint32_t doorbell; /* Counts the streams that have become ready. */
    _Atomic uint32_t streams_used, threads_refused, last_serial;
    /* A process holds a shared flock on this memory for as long as it maps it, which an exec interrupts. */
    _Atomic uint32_t execs_under_way;
    /* The code_place records of the functions that have been installed as signal handlers. */
    _Atomic uint32_t handler_count, handlers[MAX_HANDLERS];

    _Atomic uint32_t record_count, pool_used;
    _Atomic uint32_t buckets[RECORD_BUCKETS];
    uint32_t record_starts[MAX_RECORDS];
    uint64_t pool[RECORD_POOL_WORDS];

    struct stream streams[MAX_STREAMS];
    struct replay_event long_rings[LONG_STREAMS][LONG_STREAM_EVENTS];
    struct replay_event short_rings[MAX_STREAMS - LONG_STREAMS][SHORT_STREAM_EVENTS];
};

static inline struct replay_event *channel_ring(struct channel *channel, size_t stream, uint32_t *size)
{
    *size = stream < LONG_STREAMS ? LONG_STREAM_EVENTS : SHORT_STREAM_EVENTS;
    return stream < LONG_STREAMS ? channel->long_rings[stream] : channel->short_rings[stream - LONG_STREAMS];
}

/* Checked, since a wild store by the guest can reach this memory. Empty when there is no such record. */
static inline struct bytes channel_record(const struct channel *channel, uint32_t id)
{
    uint32_t start = id >= FIRST_RECORD && id < MAX_RECORDS ? channel->record_starts[id] : 0;
    if (start == 0 || start >= RECORD_POOL_WORDS)
        return (struct bytes){};
    const struct record_header *header = (const struct record_header *)&channel->pool[start];
    return (struct bytes){(const uint8_t *)(header + 1),
                          MIN(header->size, (RECORD_POOL_WORDS - 1 - start) * sizeof(uint64_t))};
}

/* Returns when the word is not `expected`, when woken, or after the time. */
static inline void channel_wait(_Atomic uint32_t *word, uint32_t expected, long nanoseconds)
{
    syscall(SYS_futex, word, FUTEX_WAIT, expected, &(struct timespec){.tv_nsec = nanoseconds}, nullptr, 0);
}

static inline void channel_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT32_MAX, nullptr, nullptr, 0);
}

/* Makes a lock that other processes can watch, and takes it for as long as this thread lives. */
static inline void channel_show_life(pthread_mutex_t *lock)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(lock, &attributes);
    pthread_mutex_lock(lock);
}

/* Waits up to `nanoseconds` for the holder of such a lock to go. */
static inline bool channel_has_died(pthread_mutex_t *lock, long nanoseconds)
{
    struct timespec deadline = clock_timespec_of(clock_now_ns(CLOCK_REALTIME) + (uint64_t)nanoseconds);
    int result = nanoseconds ? pthread_mutex_timedlock(lock, &deadline) : pthread_mutex_trylock(lock);
    if (result == 0 || result == EOWNERDEAD)
        pthread_mutex_unlock(lock);
    return result != EBUSY && result != ETIMEDOUT;
}
