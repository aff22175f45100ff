/* The launcher's side of the memory in shared_layout.h, and the clock that its times are on. */
#pragma once
#include "base/error.h"
#include "collect/tracing/shared_layout.h"

struct tick_scale {
    uint64_t first_reading, first_reading_ns; /* Of the two clocks at one moment; the second is the profile's. */
    double ns_per_tick;                       /* 0 until first needed. */
};

struct shared_memory {
    int fd;
    char *base;
    uint64_t size;
    struct trace_settings settings; /* A copy, which no other process can change. */
    struct trace_state *state;
    bool listening;
    uint64_t origin_ns;
    struct tick_scale scale;
};

/* Fills in the settings that describe the memory and the machine. `origin_ns` is the profile's start. */
struct error *shared_memory_init(struct shared_memory *memory, struct trace_settings settings, bool system_clock,
                                 uint64_t min_span_ns, uint64_t origin_ns);
/* From now on no process waits for the launcher. Call it on the thread that called shared_memory_init. */
void shared_memory_stop_listening(struct shared_memory *memory);
void shared_memory_deinit(struct shared_memory *memory);

/* How many bytes have been used. Reading further would only make the kernel supply more. */
uint64_t shared_memory_touched(const struct shared_memory *memory);
/* Whether any other process still has it. */
bool shared_memory_is_in_use(const struct shared_memory *memory);
/* Returns once the doorbell differs from `seen`, a signal comes, or the time is up. */
void shared_memory_wait(const struct shared_memory *memory, uint32_t seen, uint64_t timeout_ns);
void shared_memory_wake(uint32_t *futex);

/* Null unless so many bytes at this id lie among the allocated blocks. What is there may be anything, and may change
 * between two reads. */
static inline void *shared_memory_at(const struct shared_memory *memory, uint32_t id, uint64_t size)
{
    uint64_t offset = (uint64_t)id * CONTEXT_ID_UNIT;
    bool is_inside = offset >= TRACE_SETTINGS_SIZE + sizeof(struct trace_state) && offset <= memory->size &&
                     size <= memory->size - offset;
    return is_inside ? memory->base + offset : nullptr;
}

/* Copies the structure that `out` points to. False, with `*out` zeroed, if the id is no good. */
#define shared_memory_read(memory, id, out) shared_memory_copy(memory, id, out, sizeof *(out))
bool shared_memory_copy(const struct shared_memory *memory, uint32_t id, void *out, size_t size);
/* A copy of the text that starts `offset` bytes into a block, which the caller frees. */
char *shared_memory_text(const struct shared_memory *memory, uint32_t id, size_t offset, size_t most);

/* Measured once, when first needed, so that equal times stay equal. */
const struct tick_scale *shared_memory_scale(struct shared_memory *memory);

/* Nothing is shorter than 0, or longer than a century. */
static inline uint64_t tick_duration_ns(const struct tick_scale *scale, int64_t ticks)
{
    return ticks > 0 ? (uint64_t)(int64_t)MIN((double)ticks * scale->ns_per_tick, 3e18) : 0;
}

/* From the start of the profile. */
static inline uint64_t tick_time_ns(const struct tick_scale *scale, uint64_t reading)
{
    return scale->first_reading_ns + tick_duration_ns(scale, (int64_t)(reading - scale->first_reading));
}
