#include "formats/perf/record_stream.h"

#include "formats/perf/file.h"

enum { UNPACK_SIZE = 1 << 18, LARGEST_RECORD = 1 << 27, RELEASE_SIZE = 8 << 20 };
/* A record takes at least as long as this many bytes do. Stack dumps, which compress best, stay far below the limit. */
enum { RECORD_WEIGHT = 256, FREE_WEIGHT = 1 << 30, MOST_EXPANSION = 10000 };

void record_stream_deinit(struct record_stream *stream)
{
    ZSTD_freeDStream(stream->zstd);
    vector_deinit(&stream->unpacked);
    vector_deinit(&stream->joined);
}

/* Leaves the cursor where it was unless a whole record is there. */
static enum stream_fault take_record(struct cursor *cursor, struct stream_record *out)
{
    struct cursor header = *cursor;
    out->type = cursor_u32(&header);
    uint32_t misc = cursor_u16(&header), size = cursor_u16(&header);
    if (out->type > RECORD_SIMPLEPERF_FIRST)
        size |= misc << 16;
    if (header.failed)
        return STREAM_CUT_SHORT;
    if (size < PERF_HEADER_SIZE || size > LARGEST_RECORD || out->type == 0 || out->type > UINT16_MAX)
        return STREAM_DAMAGED;
    if (size > cursor_remaining(cursor))
        return STREAM_CUT_SHORT;
    out->bytes = cursor_take(cursor, size);
    return STREAM_SOUND;
}

static bool stop(struct record_stream *stream, enum stream_fault fault)
{
    stream->fault = fault;
    return false;
}

/* All compressed records form one stream, and a record in it may straddle two of them. */
static bool unpack_more(struct record_stream *stream)
{
    if (stream->packed.pos == stream->packed.size && !stream->has_more_output)
        return false;
    struct buffer *unpacked = &stream->unpacked;
    unpacked->count -= stream->unpacked_offset;
    if (stream->unpacked_offset)
        memmove(unpacked->items, unpacked->items + stream->unpacked_offset, unpacked->count);
    stream->unpacked_offset = 0;
    vector_reserve(unpacked, UNPACK_SIZE);
    ZSTD_outBuffer out = {unpacked->items + unpacked->count, UNPACK_SIZE, 0};
    if (!stream->zstd)
        stream->zstd = memory_require(ZSTD_createDStream());
    if (ZSTD_isError(ZSTD_decompressStream(stream->zstd, &out, &stream->packed)))
        return stop(stream, STREAM_DAMAGED);
    unpacked->count += out.pos;
    stream->has_more_output = out.pos == out.size;
    return true;
}

static bool next_unpacked(struct record_stream *stream, struct stream_record *out)
{
    do {
        struct cursor cursor = {buffer_bytes(&stream->unpacked), stream->unpacked_offset, stream->input.big_endian};
        enum stream_fault fault = take_record(&cursor, out);
        stream->unpacked_offset = cursor.offset;
        stream->unpacked_weight += fault == STREAM_SOUND ? MAX(out->bytes.size, RECORD_WEIGHT) : 0;
        if (stream->unpacked_weight > FREE_WEIGHT + MOST_EXPANSION * (uint64_t)stream->input.offset)
            fault = STREAM_TOO_DENSE;
        if (fault != STREAM_CUT_SHORT)
            return fault == STREAM_SOUND || stop(stream, fault);
    } while (unpack_more(stream));
    return false;
}

/* False for a record that only carries others. */
static bool open_container(struct record_stream *stream, struct stream_record *record)
{
    struct cursor body = {record->bytes, PERF_HEADER_SIZE, stream->input.big_endian};
    switch (record->type) {
    case RECORD_COMPRESSED:
    case RECORD_COMPRESSED2: {
        uint64_t size = record->type == RECORD_COMPRESSED2 ? cursor_u64(&body) : cursor_remaining(&body);
        struct bytes packed = cursor_take(&body, size);
        stream->packed = (ZSTD_inBuffer){packed.data, packed.size, 0};
        return stop(stream, body.failed ? STREAM_DAMAGED : STREAM_SOUND);
    }
    case RECORD_SPLIT:
        buffer_append(&stream->joined, record->bytes.data + PERF_HEADER_SIZE, cursor_remaining(&body));
        return false;
    case RECORD_SPLIT_END:
        body = (struct cursor){buffer_bytes(&stream->joined), 0, body.big_endian};
        stream->joined.count = 0;
        record->is_unpacked = true;
        return take_record(&body, record) == STREAM_SOUND;
    case RECORD_TRACING_DATA: /* These two have a payload that their size leaves out. */
    case RECORD_AUXTRACE:
        cursor_take(&stream->input, record->type == RECORD_AUXTRACE ? cursor_u64(&body) : cursor_u32(&body));
        return !stream->input.failed || stop(stream, STREAM_CUT_SHORT);
    default:
        return true;
    }
}

/* Keeps the resident size small. It lags, since the caller may still hold the latest records. */
static void release_pages(struct record_stream *stream)
{
    if (stream->input.offset - stream->released_size < 2 * (size_t)RELEASE_SIZE)
        return;
    input_release_pages(&(struct input){.is_mapped = stream->is_mapped},
                        bytes_slice(stream->input.input, stream->released_size, RELEASE_SIZE));
    stream->released_size += RELEASE_SIZE;
}

bool record_stream_next(struct record_stream *stream, struct stream_record *out)
{
    while (stream->fault == STREAM_SOUND) {
        out->is_unpacked = (stream->zstd || stream->packed.size) && next_unpacked(stream, out);
        if (out->is_unpacked || stream->fault)
            return out->is_unpacked;
        release_pages(stream);
        stream->record_offset = stream->input.offset;
        if (cursor_remaining(&stream->input) == 0)
            return stop(stream, stream->unpacked_offset < stream->unpacked.count ? STREAM_CUT_SHORT : STREAM_SOUND);
        stream->fault = take_record(&stream->input, out);
        if (stream->fault == STREAM_SOUND && open_container(stream, out))
            return true;
    }
    return false;
}
