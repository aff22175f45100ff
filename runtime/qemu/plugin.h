/* Sonde's QEMU plugin. It reports which blocks each guest thread runs, and leaves all else to Sonde, which reads the
 * channel. Every hook runs on the guest thread that it is about. */
#pragma once
#include "base/buffer.h"
#include "collect/emulation/channel.h"
#include "qemu_api.h"

/* Set at the start, or in a child after fork. */
extern struct plugin {
    struct channel *channel;
    enum isa isa;
    bool is_firmware, is_32_bit;
    uintptr_t guest_base; /* Added to a guest's address, gives the host's. */
    uint32_t process, process_name;
    _Atomic uint32_t origin; /* Of the next thread to start. */
    atomic_bool paused;
} plugin;

/* streams.c */

/* The hook for a block that is translated now. Its data is the block's record. */
qemu_execute_hook *stream_block_hook();
/* Before a thread is created. Earlier hooks become slow, but QEMU then translates all blocks again. */
void stream_expect_threads();
/* For a hook that does more; `return_address` is that hook's own. */
void stream_write_block(uint32_t record, void *return_address);
void stream_write(enum event_kind kind, uint32_t value);
/* Waits until Sonde has dealt with all that this thread has written. */
void stream_drain();
/* Announces a thread, program or child, and returns the origin for it to name. */
uint32_t stream_write_origin(enum event_kind kind);
/* Tells Sonde that this thread is likely to end now. */
void stream_expect_end();
void stream_set_paused(bool paused);
/* For a child after fork, whose stream is its parent's. */
void stream_forget();
bool stream_is_heard();
/* QEMU's state of this thread's CPU, which starts with its registers; null before its first block. */
const uint8_t *stream_cpu_state();

/* registers.c */

/* `return_address` is that of a hook called by generated code. Ends the process if the state is not as expected. */
const uint8_t *registers_find_state(void *return_address);
const uint32_t *registers_sp(const uint8_t *state);
/* `code` holds the block's instructions, of these sizes. */
bool registers_is_thumb(uint64_t address, struct bytes sizes, const uint8_t *code);

/* records.c */

/* The id of the record with these bytes, or EVENT_LOST. `is_new` may be null. */
uint32_t record_intern(struct bytes bytes, bool *is_new);
uint32_t record_text(const char *text);

/* mappings.c */

void mappings_init();
struct code_place mappings_find(uint64_t guest_address);
/* What was there has gone, for anonymous memory or for something unknown. */
void mappings_replace(uint64_t guest_address, uint64_t size, bool is_anonymous);
/* The guest's memory, or null where the guest itself would fault. */
const void *guest_memory(uint64_t address, size_t size);
const char *guest_string(uint64_t address);
bool guest_word(uint64_t address, uint64_t *word);

/* syscalls.c */

void syscalls_install(uint64_t id);
/* One of the requests in sonde.h. `text` is a record, for those that have one. */
void request_write(unsigned request, uint32_t text);

/* firmware.c */

void firmware_hook_block(struct qemu_block *block, uint32_t record, struct bytes sizes, struct bytes code);
