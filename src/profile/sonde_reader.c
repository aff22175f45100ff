#include "base/progress.h"
#include "profile/sonde_file.h"
#include "profile/sonde_schema.h"

#include <zstd.h>

/* Real files expand to about twenty times their size. */
enum { LARGEST_CHUNK = 256 << 20, FREE_MEMORY = 512 << 20, MOST_EXPANSION = 500 };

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
    uint64_t allowance; /* Bytes of memory that rows may still take. */
    bool complete;
    const char *fault; /* Why reading stopped early. */
};

static const char CUT_SHORT[] = "is cut short", DAMAGED[] = "is damaged",
                  TOO_LARGE[] = "expands to more than any real profile of its size";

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
    return NULL;
}

static void reader_deinit(struct reader *reader)
{
    ZSTD_freeDCtx(reader->decompressor);
    vector_deinit(&reader->payload);
    vector_deinit(&reader->rows);
}

static bool fail(struct reader *reader, const char *fault)
{
    reader->fault = reader->fault ? reader->fault : fault;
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

static bool decode_rows(struct reader *reader, struct block *block, void *rows)
{
    const struct sonde_schema *schema = &sonde_schemas[block->table];
    memset(rows, 0, block->count * schema->row_size);
    for (size_t i = 0; i < schema->column_count; i++) {
        const struct sonde_column *column = &schema->columns[i];
        /* A column that is newer than the file is all zeros, which only a reference may not be. */
        if (i >= block->column_count && (!column->refers || column->refers == SONDE_STRINGS))
            continue;
        uint64_t limit = column->refers  ? sonde_table_rows(reader->profile, column->refers).count
                         : column->limit ? column->limit
                                         : UINT64_MAX;
        if (i >= block->column_count || !sonde_column_decode(column, rows, schema->row_size, block->first, block->count,
                                                             next_column(&block->columns), limit))
            return false;
    }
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
    size_t size = block->count * sonde_schemas[block->table].row_size;
    if ((profile->keep_events || block->table == SONDE_COSTS) && !spend(reader, size))
        return false;
    if (size > LARGEST_CHUNK || profile->metrics.count == 0)
        return false;
    vector_reserve(&reader->rows, size);
    const void *rows = reader->rows.items;
    block->first = 0;
    if (!decode_rows(reader, block, reader->rows.items))
        return false;
    for (size_t i = 0; i < block->count; i++) {
        if (block->table == SONDE_SAMPLES)
            profile_add_sample(profile, (const struct sample *)rows + i);
        else if (block->table == SONDE_SPANS)
            profile_add_span(profile, (const struct span *)rows + i);
        else
            profile_add_cost(profile, ((const struct cost *)rows)[i]);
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

struct error *sonde_file_read(struct profile *profile, struct bytes file)
{
    CLEANUP(reader_deinit) struct reader reader = {0};
    TRY(reader_init(&reader, file));
    reader.profile = profile;
    struct block block;
    for (struct cursor payload; next_chunk(&reader, &payload);)
        while (next_block(&reader, &payload, &block))
            if (!read_block(&reader, &block))
                fail(&reader, DAMAGED);
    drop_dangling_references(profile);

    bool has_cost = profile->costs.count || profile->samples_seen || profile->spans_seen;
    if (reader.fault == TOO_LARGE || (reader.fault && !has_cost))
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
    return NULL;
}
