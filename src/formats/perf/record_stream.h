/* The records of a perf.data file in the order in which they lie there, with compressed and split ones unpacked.
 * Set the first two fields and zero the rest. */
#pragma once
#include "base/buffer.h"

#include <zstd.h>

struct stream_record {
    uint32_t type;
    struct bytes bytes;
    bool is_unpacked; /* It lasts only until the next is read; any other lies in the input. */
};

enum stream_fault {
    STREAM_SOUND,
    STREAM_CUT_SHORT,
    STREAM_DAMAGED,
    STREAM_TOO_DENSE /* It expands as no recording does. */
};

struct record_stream {
    struct cursor input;
    bool is_mapped;       /* From a file, so the pages that have been read can be given back. */
    size_t released_size; /* Of the input's start. Its bytes can still be read. */
    size_t record_offset; /* In the input: of the last record, or of the one that held it. */
    enum stream_fault fault;

    ZSTD_DStream *zstd;
    ZSTD_inBuffer packed;
    bool has_more_output;
    struct buffer unpacked, joined;
    size_t unpacked_offset;
    uint64_t unpacked_weight;
};

/* False at the end, or at a fault. */
bool record_stream_next(struct record_stream *stream, struct stream_record *out);
void record_stream_deinit(struct record_stream *stream);
