/* The tables of a .sonde file and how each column is coded, shared by its reader and its writer.
 * Table numbers and the order of columns are the file format: add only at the end. */
#pragma once
#include "base/buffer.h"
#include "profile/profile.h"

#define SONDE_MAGIC "SONDE\r\n\x1a"
enum { SONDE_MAGIC_SIZE = 8, SONDE_FORMAT_VERSION = 1 };

/* A table refers only to those before it, but for a run's parts and a figure's owner. */
enum sonde_table {
    SONDE_END, /* No rows: says that the file is complete. */
    SONDE_STRINGS,
    SONDE_RUN,
    SONDE_METRICS,
    SONDE_PROCESSES,
    SONDE_THREADS,
    SONDE_MODULES,
    SONDE_SEGMENTS,
    SONDE_FUNCTIONS,
    SONDE_FRAMES,
    SONDE_LOCATIONS,
    SONDE_RUN_PARTS,
    SONDE_STACKS,
    SONDE_MARKS,
    SONDE_PROPERTIES,
    SONDE_NOTES,
    SONDE_SAMPLES,
    SONDE_SPANS,
    SONDE_COSTS,
    SONDE_CALL_COUNTS,
    SONDE_EDGES,
    SONDE_TOTALS,
    SONDE_FIGURES,
    SONDE_TABLE_COUNT,
};

enum sonde_coding : uint8_t {
    CODING_PLAIN,
    CODING_SIGNED,
    CODING_DELTA,    /* From the row before. */
    CODING_RELATIVE, /* From the 64-bit field before it in the same row. */
    CODING_NEWEST,   /* An id that is often just above every one so far. */
    CODING_OPTIONAL, /* An id or NO_ID. */
    CODING_EARLIER,  /* The id of an earlier row of the same table. */
};

struct sonde_column {
    uint16_t offset;
    uint8_t size;
    enum sonde_coding coding;
    uint8_t refers;   /* enum sonde_table, or 0 */
    uint16_t limit;   /* Values are below this, unless it is 0. */
    bool skips_roots; /* A stack that is not a root. */
};

enum sonde_lifetime {
    ROWS_APPENDED, /* Written at each flush. */
    ROWS_CHANGING, /* Written again when they change. */
    ROWS_STREAMED, /* Never all in memory. */
    ROWS_FINAL,    /* Written at the end. */
};

struct sonde_schema {
    const char *name;
    enum sonde_lifetime lifetime;
    size_t vector_offset; /* In struct profile. */
    size_t row_size;
    const struct sonde_column *columns;
    size_t column_count;
};

extern const struct sonde_schema sonde_schemas[SONDE_TABLE_COUNT];

/* Any VECTOR, seen without its type. */
struct __attribute__((may_alias)) any_vector {
    void *items;
    size_t count, capacity;
};

/* A table's rows in the profile. Of the strings, only the count. */
struct any_vector sonde_table_rows(struct profile *profile, enum sonde_table table);

/* `first` is the number of the first of these rows. */
void sonde_column_encode(const struct sonde_column *column, const void *rows, size_t row_size, size_t first,
                         size_t count, struct buffer *out);

/* One column of a block, on its way into rows. */
struct sonde_decoder {
    const struct sonde_column *column;
    struct cursor coded;
    uint64_t limit; /* Values are below this, unless it is UINT64_MAX. */
    uint64_t state;
};

/* Fills the column's field in the next `count` rows. False unless there are that many values, each within the limit or,
 * where that is allowed, NO_ID. */
bool sonde_column_decode(struct sonde_decoder *decoder, void *rows, size_t row_size, size_t first, size_t count);
