/* Embeds data in the page as deflated blocks, each unpacked only when needed. web/data/payload.js reads them. */
#pragma once
#include "base/buffer.h"
#include "render/json.h"

void payload_write_base64(FILE *out, struct bytes bytes);
void payload_write_block(FILE *out, const char *id, struct bytes content);

/* A block of columns is built by starting each column and then adding exactly as many values as promised. */
struct column_writer {
    struct buffer *block;
    bool as_differences;
    int64_t previous;
};

enum column_coding { AS_VALUES, AS_DIFFERENCES };

struct column_writer column_begin(struct buffer *block, const char *name, size_t count, enum column_coding coding);
void column_add(struct column_writer *column, int64_t value);

/* A whole column: `value` is evaluated with `row` pointing at each item of the vector. */
#define column_of(block, name, coding, row, vector, value) \
    do { \
        struct column_writer column_writer = column_begin(block, name, (vector)->count, coding); \
        vector_for_each (row, vector) \
            column_add(&column_writer, (int64_t)(value)); \
    } while (0)

/* Text that is written through a stream and kept in memory. It must not move once begun. */
struct text_block {
    FILE *out;
    char *text;
    size_t size;
};

void text_block_init(struct text_block *block);
struct bytes text_block_bytes(struct text_block *block); /* So far; followed by a NUL. */
void text_block_deinit(struct text_block *block);
