/* The blocks of an Open Watcom sample file. Where the chain of blocks is broken, it is picked up again further on. */
#pragma once
#include "base/cursor.h"
#include "base/error.h"
#include "base/vector.h"

#include <stdio.h>

enum smp_kind {
    SMP_INFO,
    SMP_SAMPLES,
    SMP_MARK,
    SMP_OVERLAY_LOAD,
    SMP_CODE_LOAD,
    SMP_ADDRESS_MAP,
    SMP_MAIN_LOAD,
    SMP_LAST,
    SMP_REMAP,
    SMP_CALL_GRAPH,
    SMP_KIND_COUNT,
};

enum { SMP_ADDRESS_SIZE = 6 };

struct smp_address {
    uint32_t offset;
    uint16_t segment;
};

struct smp_block {
    size_t file_offset;
    uint32_t tick;
    uint16_t kind;      /* enum smp_kind, or one that is unknown */
    struct cursor body; /* Long enough for its kind. */
};

struct smp_file {
    uint8_t minor_version;
    bool big_endian;
    bool finished; /* It has its trailer. */
    uint32_t period_us, ticks;
    uint16_t architecture;
    size_t first_damage, damaged_size; /* The offset is 0 when nothing is damaged. */
    VECTOR(struct smp_block) blocks;
};

bool smp_file_recognize(struct bytes bytes);
/* Fills a zeroed one, which borrows the bytes. */
struct error *smp_file_init(struct smp_file *file, struct bytes bytes);
void smp_file_deinit(struct smp_file *file);
void smp_file_dump(const struct smp_file *file, FILE *out);

static inline struct smp_address smp_read_address(struct cursor *cursor)
{
    uint32_t offset = cursor_u32(cursor);
    return (struct smp_address){offset, cursor_u16(cursor)};
}

/* The rest of the block, as text. */
static inline struct bytes smp_read_text(struct cursor *cursor)
{
    return bytes_until_nul(cursor_take(cursor, cursor_remaining(cursor)));
}

/* One sample's change to its thread's stack. The pushed addresses are innermost first. */
struct smp_stack_change {
    bool has_stack;
    uint16_t pop_count, push_count;
    struct cursor pushed;
};

static inline struct smp_stack_change smp_read_stack_change(struct cursor *records)
{
    struct smp_stack_change change = {.pop_count = cursor_u16(records)};
    change.push_count = cursor_u16(records);
    change.has_stack = !records->failed && !(change.pop_count == UINT16_MAX && change.push_count == UINT16_MAX);
    change.pushed = cursor_split(records, change.has_stack ? change.push_count * SMP_ADDRESS_SIZE : 0);
    return change;
}
