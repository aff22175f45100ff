/* What the threads that read one run's streams share. */
#pragma once
#include "base/parallel.h"
#include "collect/emulation/channel.h"
#include "collect/emulation/emulation.h"

/* The code that the plugin's records describe. */
struct code_table {
    /* By record, set atomically. `plain` lacks the blocks that need a second look: the starts of signal handlers. */
    const struct replay_block **blocks, **plain;
    _Atomic uint32_t handlers_known;
    id_vector resolved;
    struct id_map handlers, modules; /* By place, and by file record. */
    struct binary *firmware;
    uint32_t firmware_module;
    const char *sysroot;
};

/* Where a new stream goes on from. */
struct origin {
    struct replay_thread *forked; /* or null */
    uint64_t clock;
};

/* A thread that stopped in the middle of its code. */
struct sudden_end {
    int32_t pid;
    uint32_t record;
};

/* All but the channel and the atomic tables is guarded by the replay's lock. */
struct session {
    const struct emulation_options *options;
    struct profile *profile;
    struct replay *replay;
    struct channel *channel;
    struct code_table code;
    struct id_map processes; /* By serial number. */
    struct id_map origin_ids;
    VECTOR(struct origin) origins;
    VECTOR(struct sudden_end) sudden_ends;
    int32_t first_pid;

    /* The supervisor's own. */
    struct background_task supervisor;
    VECTOR(struct reader *) readers; /* By stream. */
};

/* code_table.c */

void code_table_init(struct code_table *table);
void code_table_deinit(struct code_table *table);
struct error *code_table_load_firmware(struct session *session, const char *path);
/* Null if the record is not a block. Files are opened with the rights of process `pid`. */
const struct replay_block *code_table_block(struct session *session, int32_t pid, uint32_t record);
uint32_t code_table_module(struct session *session, int32_t pid, uint32_t file_record);
/* Call between seeing how far a stream goes and reading it. */
void code_table_learn_handlers(struct session *session);
/* Names the instruction at which a thread ended, if QEMU refused it. `by_sigill` when that is known to be so. */
void code_table_explain_end(struct session *session, struct sudden_end end, bool by_sigill);

/* readers.c */

/* From now on, each stream gets a thread that reads it. */
struct error *readers_start(struct session *session);
/* Closes the channel, and waits until what is in the streams has been read. */
void readers_finish(struct session *session);

/* player.c */

/* Acts on the events of one stream. */
struct player {
    struct session *session;
    struct replay_thread *thread;
    int32_t pid;
    uint32_t profile_thread;
    uint32_t last_record;
    bool resumed;    /* A handler has just returned. */
    bool in_handler; /* See EVENT_IN_HANDLER. */
    struct id_map zones;
    VECTOR(struct span) spans;
};

void player_init(struct player *player, struct session *session, const struct stream *stream);
void player_play(struct player *player, const struct replay_event *events, size_t count);
/* Closes the thread and releases the player. */
void player_finish(struct player *player);
