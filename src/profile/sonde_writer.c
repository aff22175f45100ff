#include "base/file.h"
#include "base/parallel.h"
#include "profile/naming.h"
#include "profile/sonde_file.h"
#include "profile/sonde_schema.h"

#include <errno.h>
#include <zstd.h>

enum {
    BLOCK_ROWS = 1 << 18,
    EVENT_BLOCK_ROWS = 1 << 14, /* Few enough to stay in the cache between being added and being coded. */
    CHUNK_SIZE = 4 << 20,
    OWN_ENTROPY_SIZE = 2048, /* A column of this size pays for entropy tables of its own. */
};

/* Blocks on their way into compressed chunks. */
struct chunk_queue {
    struct buffer payload;
    VECTOR(size_t) column_ends;
    struct buffer packed;
    bool hurried;
};

struct sonde_writer {
    struct profile *profile;
    int fd;
    const char *path;
    int failure; /* errno */
    ZSTD_CCtx *compressor;
    struct chunk_queue tables, events;
    struct buffer column;
    size_t written_rows[SONDE_TABLE_COUNT];
    struct buffer written_copy[SONDE_TABLE_COUNT]; /* Of the rows that may change. */
    VECTOR(struct sample) samples;
    VECTOR(struct span) spans;
    struct background_task finisher;
    bool is_finishing;
};

static void pack_chunk(struct sonde_writer *writer, struct chunk_queue *queue)
{
    size_t size = queue->payload.count;
    if (size == 0)
        return;
    int level = queue->hurried || size >= CHUNK_SIZE ? 1 : 3;
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, level);
    ZSTD_CCtx_setPledgedSrcSize(writer->compressor, size);
    vector_push(&queue->column_ends, size);
    size_t room = ZSTD_compressBound(size) + 16 * queue->column_ends.count;
    vector_reserve(&queue->packed, sizeof(uint32_t) + room);
    uint8_t *header = queue->packed.items + queue->packed.count;
    ZSTD_outBuffer out = {header + sizeof(uint32_t), room, 0};
    ZSTD_inBuffer in = {queue->payload.items, 0, 0};
    vector_for_each (end, &queue->column_ends) {
        in.size = *end;
        ZSTD_EndDirective directive = end == vector_last(&queue->column_ends) ? ZSTD_e_end : ZSTD_e_flush;
        if (ZSTD_compressStream2(writer->compressor, &out, &in, directive) != 0)
            memory_require(nullptr); /* With room for the worst case, only an allocation can fail. */
    }
    memcpy(header, &(uint32_t){htole32((uint32_t)out.pos)}, sizeof(uint32_t));
    queue->packed.count += sizeof(uint32_t) + out.pos;
    queue->payload.count = queue->column_ends.count = 0;
}

static void write_queue(struct sonde_writer *writer, struct chunk_queue *queue)
{
    pack_chunk(writer, queue);
    if (!writer->failure && !file_write_all(writer->fd, buffer_bytes(&queue->packed)))
        writer->failure = errno;
    queue->packed.count = 0;
}

static void begin_block(struct sonde_writer *writer, struct chunk_queue *queue, enum sonde_table table, size_t first,
                        size_t count)
{
    if (queue->payload.count >= CHUNK_SIZE)
        (queue == &writer->tables ? write_queue : pack_chunk)(writer, queue);
    const size_t header[] = {table, first, count, sonde_schemas[table].column_count};
    for (size_t i = 0; i < ARRAY_COUNT(header); i++)
        buffer_append_varint(&queue->payload, header[i]);
}

static void end_column(struct sonde_writer *writer, struct chunk_queue *queue)
{
    buffer_append_varint(&queue->payload, writer->column.count);
    buffer_append(&queue->payload, writer->column.items, writer->column.count);
    if (writer->column.count >= OWN_ENTROPY_SIZE)
        vector_push(&queue->column_ends, queue->payload.count);
    writer->column.count = 0;
}

/* `rows` points at row number `first`. */
static void add_rows(struct sonde_writer *writer, struct chunk_queue *queue, enum sonde_table table, const void *rows,
                     size_t first, size_t count)
{
    const struct sonde_schema *schema = &sonde_schemas[table];
    for (size_t done = 0; done < count; done += BLOCK_ROWS) {
        size_t block_rows = MIN(count - done, BLOCK_ROWS);
        begin_block(writer, queue, table, first + done, block_rows);
        for (size_t i = 0; i < schema->column_count; i++) {
            sonde_column_encode(&schema->columns[i], (const char *)rows + done * schema->row_size, schema->row_size,
                                first + done, block_rows, &writer->column);
            end_column(writer, queue);
        }
    }
}

static void add_new_strings(struct sonde_writer *writer)
{
    const struct profile *profile = writer->profile;
    size_t *written = &writer->written_rows[SONDE_STRINGS];
    while (*written < string_table_count(&profile->strings)) {
        size_t end = *written;
        for (size_t size = 0; end < string_table_count(&profile->strings) && size < CHUNK_SIZE; end++)
            size += profile_bytes(profile, (uint32_t)end).size;
        begin_block(writer, &writer->tables, SONDE_STRINGS, *written, end - *written);
        for (size_t id = *written; id < end; id++)
            buffer_append_varint(&writer->column, profile_bytes(profile, (uint32_t)id).size);
        end_column(writer, &writer->tables);
        for (; *written < end; ++*written) {
            struct bytes text = profile_bytes(profile, (uint32_t)*written);
            buffer_append(&writer->column, text.data, text.size);
        }
        end_column(writer, &writer->tables);
    }
}

static void add_changed_rows(struct sonde_writer *writer, enum sonde_table table, const uint8_t *rows)
{
    size_t size = sonde_schemas[table].row_size;
    uint8_t *copy = writer->written_copy[table].items;
    for (size_t row = 0; row < writer->written_rows[table]; row++) {
        if (memcmp(copy + row * size, rows + row * size, size) == 0)
            continue;
        memcpy(copy + row * size, rows + row * size, size);
        add_rows(writer, &writer->tables, table, rows + row * size, row, 1);
    }
}

/* A JIT may tell a function's name only after its location was written. */
static void add_renamed_locations(struct sonde_writer *writer, size_t first_new_frame)
{
    const struct location *locations = writer->profile->locations.items;
    for (size_t row = 0; row < writer->written_rows[SONDE_LOCATIONS]; row++)
        if (locations[row].first_frame >= first_new_frame)
            add_rows(writer, &writer->tables, SONDE_LOCATIONS, &locations[row], row, 1);
}

static void add_table(struct sonde_writer *writer, enum sonde_table table)
{
    const struct sonde_schema *schema = &sonde_schemas[table];
    struct any_vector rows = sonde_table_rows(writer->profile, table);
    size_t first = writer->written_rows[table];
    if (rows.count == 0)
        return;
    const uint8_t *new_rows = (const uint8_t *)rows.items + first * schema->row_size;
    if (schema->lifetime == ROWS_CHANGING) {
        add_changed_rows(writer, table, rows.items);
        buffer_append(&writer->written_copy[table], new_rows, (rows.count - first) * schema->row_size);
    }
    add_rows(writer, &writer->tables, table, new_rows, first, rows.count - first);
    writer->written_rows[table] = rows.count;
}

static void add_untimed_costs(struct sonde_writer *writer)
{
    const struct cost *costs = writer->profile->costs.items;
    for (size_t start = 0, end; start < writer->profile->costs.count; start = end + 1) {
        for (end = start; end < writer->profile->costs.count && !costs[end].from_samples;)
            end++;
        add_rows(writer, &writer->tables, SONDE_COSTS, costs + start, 0, end - start);
    }
}

static void add_waiting_events(struct sonde_writer *writer)
{
    add_rows(writer, &writer->events, SONDE_SAMPLES, writer->samples.items, 0, writer->samples.count);
    add_rows(writer, &writer->events, SONDE_SPANS, writer->spans.items, 0, writer->spans.count);
    writer->samples.count = writer->spans.count = 0;
}

static void hear_sample(void *context, const struct sample *sample)
{
    struct sonde_writer *writer = context;
    vector_push(&writer->samples, *sample);
    if (writer->samples.count == EVENT_BLOCK_ROWS)
        add_waiting_events(writer);
}

static void hear_span(void *context, const struct span *span)
{
    struct sonde_writer *writer = context;
    vector_push(&writer->spans, *span);
    if (writer->spans.count == EVENT_BLOCK_ROWS)
        add_waiting_events(writer);
}

void sonde_writer_add_spans(struct sonde_writer *writer, const struct span *spans, size_t count)
{
    add_waiting_events(writer);
    add_rows(writer, &writer->events, SONDE_SPANS, spans, 0, count);
    writer->profile->spans_seen += count;
}

struct sonde_writer *sonde_writer_create(struct profile *profile, int fd, const char *path)
{
    struct sonde_writer *writer = memory_zeroed(1, sizeof *writer);
    *writer = (struct sonde_writer){.profile = profile, .fd = fd, .path = path, .events.hurried = true};
    writer->compressor = memory_require(ZSTD_createCCtx());
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_checksumFlag, 1);
    writer->written_rows[SONDE_STRINGS] = 1;
    writer->written_rows[SONDE_STACKS] = STACK_ROOT_COUNT;
    buffer_append(&writer->tables.packed, SONDE_MAGIC, SONDE_MAGIC_SIZE);
    buffer_append(&writer->tables.packed, &(uint32_t){htole32(SONDE_FORMAT_VERSION)}, sizeof(uint32_t));
    profile->listener = (struct event_listener){hear_sample, hear_span, writer};
    return writer;
}

static struct error *result_of(const struct sonde_writer *writer)
{
    errno = writer->failure;
    return writer->failure ? error_errno("%s: cannot write", writer->path) : nullptr;
}

/* Every table that stacks and costs refer to, and the small ones beside them. */
static void add_definitions(struct sonde_writer *writer)
{
    profile_name_locations(writer->profile);
    add_new_strings(writer);
    size_t first_new_frame = writer->written_rows[SONDE_FRAMES];
    for (enum sonde_table table = SONDE_RUN; table < SONDE_SAMPLES; table++) {
        if (table == SONDE_LOCATIONS)
            add_renamed_locations(writer, first_new_frame);
        if (table != SONDE_STACKS)
            add_table(writer, table);
    }
}

static void write_stacks_and_events(struct sonde_writer *writer)
{
    add_table(writer, SONDE_STACKS);
    write_queue(writer, &writer->tables);
    add_waiting_events(writer);
    write_queue(writer, &writer->events);
}

struct error *sonde_writer_flush(struct sonde_writer *writer)
{
    add_definitions(writer);
    write_stacks_and_events(writer);
    return result_of(writer);
}

static void *write_rest(void *context)
{
    struct sonde_writer *writer = context;
    write_stacks_and_events(writer);
    add_untimed_costs(writer);
    for (enum sonde_table table = SONDE_CALL_COUNTS; table < SONDE_TABLE_COUNT; table++)
        add_table(writer, table);
    begin_block(writer, &writer->tables, SONDE_END, 0, 0);
    write_queue(writer, &writer->tables);
    return nullptr;
}

void sonde_writer_begin_finishing(struct sonde_writer *writer)
{
    add_definitions(writer);
    writer->is_finishing = true;
    if (!background_task_start(&writer->finisher, write_rest, writer))
        write_rest(writer);
}

struct error *sonde_writer_finish(struct sonde_writer *writer)
{
    if (!writer->is_finishing) {
        add_definitions(writer);
        write_rest(writer);
    }
    background_task_wait(&writer->finisher);
    return result_of(writer);
}

static void chunk_queue_deinit(struct chunk_queue *queue)
{
    vector_deinit(&queue->payload);
    vector_deinit(&queue->column_ends);
    vector_deinit(&queue->packed);
}

void sonde_writer_destroy(struct sonde_writer *writer)
{
    if (!writer)
        return;
    background_task_wait(&writer->finisher);
    writer->profile->listener = (struct event_listener){};
    ZSTD_freeCCtx(writer->compressor);
    chunk_queue_deinit(&writer->tables);
    chunk_queue_deinit(&writer->events);
    for (size_t i = 0; i < SONDE_TABLE_COUNT; i++)
        vector_deinit(&writer->written_copy[i]);
    vector_deinit(&writer->column);
    vector_deinit(&writer->samples);
    vector_deinit(&writer->spans);
    free(writer);
}

struct error *sonde_file_write(struct profile *profile, int fd, const char *path)
{
    struct sonde_writer *writer = sonde_writer_create(profile, fd, path);
    vector_for_each (sample, &profile->samples)
        hear_sample(writer, sample);
    vector_for_each (span, &profile->spans)
        hear_span(writer, span);
    struct error *error = sonde_writer_finish(writer);
    sonde_writer_destroy(writer);
    return error;
}
