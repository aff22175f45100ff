#include "base/progress.h"
#include "profile/sonde_file.h"
#include "profile/sonde_schema.h"

#include <zstd.h>

/* Real files expand to about twenty times their size. */
enum { LARGEST_CHUNK = 256 << 20, FREE_MEMORY = 512 << 20, MOST_EXPANSION = 500 };
/* A loop's timeline compresses to nearly nothing, so a file's size is no measure of its events. */
enum { MOST_KEPT_EVENTS = 100000000 };
enum { BATCH_ROWS = 1024 }; /* Few enough to stay in the cache from the first column to the last. */
enum { NODE_SIZE = 32 };    /* About what a view spends on one frame of one stack. */
enum { FREE_NODES = 128 };  /* For each location: more frames, or instructions in a run, are rare. */

struct block {
    uint64_t table, first, count, column_count;
    struct cursor columns;
};

struct reader {
    struct profile *profile;
    struct cursor file;
    size_t chunk_offset;
    ZSTD_DCtx *decompressor;
    struct buffer payload, rows;
    VECTOR(struct sonde_decoder) decoders;
    uint64_t allowance; /* Bytes of memory that rows may still take. */
    bool complete;
    const char *fault; /* Why reading stopped early. */
};

static const char CUT_SHORT[] = "is cut short", DAMAGED[] = "is damaged",
                  TOO_LARGE[] = "expands to more than any real profile of its size",
                  TOO_MANY_EVENTS[] = "has more samples and calls than this view can hold";

bool sonde_file_recognize(struct bytes file)
{
    return file.size >= 5 && memcmp(file.data, SONDE_MAGIC, MIN(file.size, SONDE_MAGIC_SIZE)) == 0;
}

static struct error *reader_init(struct reader *reader, struct bytes file)
{
    *reader = (struct reader){.file.input = file, .allowance = FREE_MEMORY + (uint64_t)file.size * MOST_EXPANSION};
    cursor_take(&reader->file, SONDE_MAGIC_SIZE);
    uint32_t version = cursor_u32(&reader->file);
    if (reader->file.failed)
        return error_create("the file is cut short before its first data; record or copy it again");
    if (version != SONDE_FORMAT_VERSION)
        return error_create("its format version is %u, and this Sonde reads version %d; upgrade Sonde", version,
                            SONDE_FORMAT_VERSION);
    reader->decompressor = memory_require(ZSTD_createDCtx());
    return nullptr;
}

static void reader_deinit(struct reader *reader)
{
    ZSTD_freeDCtx(reader->decompressor);
    vector_deinit(&reader->payload);
    vector_deinit(&reader->rows);
    vector_deinit(&reader->decoders);
}

static bool fail(struct reader *reader, const char *fault)
{
    reader->fault = reader->fault && fault != TOO_LARGE ? reader->fault : fault;
    return false;
}

static bool spend(struct reader *reader, uint64_t size)
{
    if (size > reader->allowance)
        return fail(reader, TOO_LARGE);
    reader->allowance -= size;
    return true;
}

static bool next_chunk(struct reader *reader, struct cursor *payload)
{
    if (reader->fault || cursor_remaining(&reader->file) == 0)
        return false;
    reader->chunk_offset = reader->file.offset;
    progress_report("Reading", reader->file.offset, reader->file.input.size);
    struct bytes packed = cursor_take(&reader->file, cursor_u32(&reader->file));
    if (reader->file.failed)
        return fail(reader, CUT_SHORT);
    unsigned long long size = ZSTD_getFrameContentSize(packed.data, packed.size);
    if (size > LARGEST_CHUNK)
        return fail(reader, DAMAGED);
    vector_reserve(&reader->payload, size);
    if (ZSTD_decompressDCtx(reader->decompressor, reader->payload.items, size, packed.data, packed.size) != size)
        return fail(reader, DAMAGED);
    *payload = (struct cursor){.input = {reader->payload.items, size}};
    return true;
}

static struct bytes next_column(struct cursor *cursor)
{
    return cursor_take(cursor, cursor_varint(cursor));
}

static bool next_block(struct reader *reader, struct cursor *payload, struct block *block)
{
    if (reader->fault || cursor_remaining(payload) == 0)
        return false;
    block->table = cursor_varint(payload);
    block->first = cursor_varint(payload);
    block->count = cursor_varint(payload);
    block->column_count = cursor_varint(payload);
    block->columns = *payload;
    for (uint64_t i = 0; i < block->column_count && !payload->failed; i++)
        next_column(payload);
    /* Each value takes at least a byte, which bounds what a block can make its reader allocate. */
    bool plausible =
        !payload->failed && block->count <= LARGEST_CHUNK && block->count <= payload->offset - block->columns.offset;
    return plausible || fail(reader, DAMAGED);
}

static bool read_strings(struct reader *reader, struct block *block)
{
    struct cursor sizes = {.input = next_column(&block->columns)}, text = {.input = next_column(&block->columns)};
    if (!spend(reader, text.input.size + block->count * 32))
        return false;
    for (uint64_t i = 0; i < block->count; i++) {
        struct bytes string = cursor_take(&text, cursor_varint(&sizes));
        if (text.failed || profile_intern_bytes(reader->profile, string) != block->first + i)
            return false;
    }
    return true;
}

/* Makes a decoder for each column that the block has. */
static bool begin_rows(struct reader *reader, struct block *block)
{
    const struct sonde_schema *schema = &sonde_schemas[block->table];
    reader->decoders.count = 0;
    for (size_t i = 0; i < schema->column_count; i++) {
        const struct sonde_column *column = &schema->columns[i];
        uint64_t limit = column->refers  ? sonde_table_rows(reader->profile, column->refers).count
                         : column->limit ? column->limit
                                         : UINT64_MAX;
        /* A column that is newer than the file is all zeros, which only a reference may not be. */
        if (i < block->column_count)
            vector_push(&reader->decoders,
                        (struct sonde_decoder){column, {.input = next_column(&block->columns)}, limit});
        else if (column->refers && column->refers != SONDE_STRINGS)
            return false;
    }
    return true;
}

/* Decodes at most BATCH_ROWS, starting with row `done` of the block, and returns how many; 0 if they are damaged. */
static size_t decode_batch(struct reader *reader, const struct block *block, size_t done, void *rows)
{
    size_t row_size = sonde_schemas[block->table].row_size, count = MIN(block->count - done, BATCH_ROWS);
    memset(rows, 0, count * row_size);
    vector_for_each (decoder, &reader->decoders)
        if (!sonde_column_decode(decoder, rows, row_size, block->first + done, count))
            return 0;
    return count;
}

static bool decode_rows(struct reader *reader, struct block *block, void *rows)
{
    if (!begin_rows(reader, block))
        return false;
    for (size_t done = 0; done < block->count; done += BATCH_ROWS)
        if (!decode_batch(reader, block, done, (char *)rows + done * sonde_schemas[block->table].row_size))
            return false;
    for (size_t i = 0; block->table == SONDE_LOCATIONS && i < block->count; i++) {
        const struct location *location = (const struct location *)rows + i;
        if (location->frame_count == 0 ||
            (uint64_t)location->first_frame + location->frame_count > reader->profile->frames.count)
            return false;
    }
    return true;
}

/* Rows that pass through the profile's own functions, which apply the time window. */
static bool read_cost_rows(struct reader *reader, struct block *block)
{
    struct profile *profile = reader->profile;
    size_t row_size = sonde_schemas[block->table].row_size;
    if (profile->metrics.count == 0 || !begin_rows(reader, block))
        return false;
    vector_reserve(&reader->rows, BATCH_ROWS * row_size);
    const void *rows = reader->rows.items;
    for (size_t done = 0, count; done < block->count; done += count) {
        count = decode_batch(reader, block, done, reader->rows.items);
        if (count == 0)
            return false;
        size_t known_costs = profile->costs.count;
        for (size_t i = 0; i < count; i++) {
            if (block->table == SONDE_SAMPLES)
                profile_add_sample(profile, (const struct sample *)rows + i);
            else if (block->table == SONDE_SPANS)
                profile_add_span(profile, (const struct span *)rows + i);
            else
                profile_add_cost(profile, ((const struct cost *)rows)[i]);
        }
        if (!spend(reader, (profile->costs.count - known_costs) * sizeof(struct cost)))
            return false;
        if (profile->samples.count + profile->spans.count > MOST_KEPT_EVENTS + reader->file.input.size)
            return fail(reader, TOO_MANY_EVENTS);
    }
    return true;
}

static bool read_table_rows(struct reader *reader, struct block *block)
{
    const struct sonde_schema *schema = &sonde_schemas[block->table];
    struct any_vector known = sonde_table_rows(reader->profile, block->table);
    uint64_t end = block->first + block->count, size = block->count * schema->row_size;
    if (block->first > known.count || end >= NO_ID || (block->table == SONDE_METRICS && end > PROFILE_MAX_METRICS))
        return false;
    if (block->first < known.count) {
        if ((schema->lifetime != ROWS_CHANGING && block->table != SONDE_LOCATIONS) || end > known.count)
            return false;
        vector_reserve(&reader->rows, size);
        if (!decode_rows(reader, block, reader->rows.items))
            return false;
        memcpy((char *)known.items + block->first * schema->row_size, reader->rows.items, size);
        return true;
    }
    if (block->table == SONDE_RUN || !spend(reader, size))
        return false;
    struct any_vector *vector = (struct any_vector *)((char *)reader->profile + schema->vector_offset);
    if (end > vector->capacity)
        vector->items = vector_grow(vector->items, &vector->capacity, end, schema->row_size);
    if (!decode_rows(reader, block, (char *)vector->items + block->first * schema->row_size))
        return false;
    vector->count = end;
    return true;
}

static bool read_block(struct reader *reader, struct block *block)
{
    reader->complete = block->table == SONDE_END;
    if (block->table == SONDE_END || block->table >= SONDE_TABLE_COUNT || block->count == 0)
        return true;
    if (block->table == SONDE_STRINGS)
        return block->column_count >= sonde_schemas[SONDE_STRINGS].column_count && read_strings(reader, block);
    if (block->table == SONDE_SAMPLES || block->table == SONDE_SPANS || block->table == SONDE_COSTS)
        return read_cost_rows(reader, block);
    return read_table_rows(reader, block);
}

/* The two references that point forwards, and so cannot be checked as they are read. */
static void drop_dangling_references(struct profile *profile)
{
    vector_for_each (location, &profile->locations)
        if ((uint64_t)location->first_part + location->part_count > profile->run_parts.count)
            location->part_count = 0;
    const size_t owner_counts[OWNER_KIND_COUNT] = {1, profile->processes.count, profile->threads.count,
                                                   profile->modules.count, profile->segments.count};
    vector_keep_if(figure, &profile->figures, figure->owner < owner_counts[figure->owner_kind]);
}

/* Many rows may share one long chain of frames, or one long run, which views then go through for each. */
static void spend_on_shared_rows(struct reader *reader)
{
    const struct profile *profile = reader->profile;
    AUTO_FREE uint64_t *sizes = memory_zeroed(profile->locations.count, sizeof *sizes);
    for (size_t id = 0; id < profile->locations.count; id++) {
        const struct location *location = &profile->locations.items[id];
        uint64_t nodes = (uint64_t)location->frame_count + location->part_count;
        sizes[id] = (nodes - MIN(nodes, FREE_NODES)) * NODE_SIZE;
        spend(reader, sizes[id]);
    }
    for (size_t id = STACK_ROOT_COUNT; id < profile->stacks.count; id++)
        spend(reader, sizes[profile->stacks.items[id].location]);
}

struct error *sonde_file_read(struct profile *profile, struct bytes file)
{
    CLEANUP(reader_deinit) struct reader reader = {};
    TRY(reader_init(&reader, file));
    reader.profile = profile;
    struct block block;
    for (struct cursor payload; next_chunk(&reader, &payload);)
        while (next_block(&reader, &payload, &block))
            if (!read_block(&reader, &block))
                fail(&reader, DAMAGED);
    drop_dangling_references(profile);
    spend_on_shared_rows(&reader);

    bool has_cost = profile->costs.count || profile->samples_seen || profile->spans_seen;
    if (reader.fault == TOO_LARGE)
        return error_create("the file %s; record or copy it again", reader.fault);
    if (reader.fault == TOO_MANY_EVENTS)
        return error_create("the file %s; choose a part with --time", reader.fault);
    if (reader.fault && !has_cost)
        return error_create("the file %s at byte %zu, and nothing before that can be used; record or copy it again",
                            reader.fault, reader.chunk_offset);
    if (profile->metrics.count == 0)
        return error_create("the file ends before its first data; record or copy it again");
    if (reader.fault)
        profile_add_note(profile, true, "The file %s at byte %zu of %zu; what came after that is lost.", reader.fault,
                         reader.chunk_offset, file.size);
    else if (!reader.complete)
        profile_add_note(profile, true,
                         "The file is incomplete: it is still being written, or the recorder was killed, or it was "
                         "cut short. The end of the run is missing.");
    return nullptr;
}
