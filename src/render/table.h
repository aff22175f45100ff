/* A table that is filled once and written as text, JSON, CSV or Markdown. Zero-initialise it.
 * A cell that is never set is left out of JSON, and blank elsewhere; a column with no cell set is not written. */
#pragma once
#include "base/arena.h"
#include "base/error.h"
#include "render/json.h"
#include "render/text.h"

/* In the order of the choices of --format. */
enum table_format { TABLE_TEXT, TABLE_JSON, TABLE_CSV, TABLE_MARKDOWN };

enum column_kind {
    COLUMN_TEXT,
    COLUMN_SYMBOL,  /* Shortened by structure to fit. */
    COLUMN_PATH,    /* Shortened from the left to fit. */
    COLUMN_INTEGER, /* A pid or a line: no separators. */
    COLUMN_AMOUNT,  /* In the column's unit. */
    COLUMN_ADDRESS, /* Hexadecimal; a string in JSON. */
    COLUMN_SHARE,   /* A real where 1 is all. */
    COLUMN_FLAG,    /* A number that is true or false. */
};

enum column_audience { FOR_ALL, FOR_PEOPLE, FOR_SCRIPTS };

struct column {
    const char *key;   /* In JSON and CSV, and for sorting. */
    const char *title; /* For people; null takes the key. */
    enum column_kind kind;
    struct unit unit;
    enum column_audience audience;
    bool show_sign; /* It holds changes: people see + and colour. */
    bool optional;  /* Text drops such columns, from the right, when the terminal is too narrow. */
};

struct cell {
    union {
        const char *text;
        int64_t number;
        double real;
    };
    bool present;
};

struct table_column {
    struct column spec;
    VECTOR(struct cell) cells; /* May be shorter than the table. */
};

struct table {
    VECTOR(struct table_column) columns;
    id_vector order;     /* The rows, as they are written. */
    id_vector ids;       /* For rows that stand for something with an id: each row's. May be shorter than the table. */
    id_vector depths;    /* For a tree: each row's depth, by which text indents the first COLUMN_SYMBOL. */
    size_t row_limit;    /* 0 writes all. */
    size_t omitted_rows; /* Those that were never added, or were taken out. */
    bool is_excerpt;     /* Text need not say which columns did not fit. */
    struct arena arena;  /* For text that the table should own. */
    struct table_stream *stream; /* Set by table_stream_json and table_stream_csv. */
};

static inline bool column_holds_text(enum column_kind kind)
{
    return kind == COLUMN_TEXT || kind == COLUMN_SYMBOL || kind == COLUMN_PATH;
}

/* Null when the cell is not set. */
static inline const struct cell *column_cell(const struct table_column *column, size_t row)
{
    return row < column->cells.count && column->cells.items[row].present ? &column->cells.items[row] : nullptr;
}

static inline size_t table_written_rows(const struct table *table)
{
    return table->row_limit ? MIN(table->row_limit, table->order.count) : table->order.count;
}

static inline size_t table_unwritten_rows(const struct table *table)
{
    return table->order.count - table_written_rows(table) + table->omitted_rows;
}

size_t table_add_column(struct table *table, struct column column);
size_t table_find_column(const struct table *table, const char *key); /* SIZE_MAX when absent. */
size_t table_add_row(struct table *table);
struct cell *table_cell(struct table *table, size_t row, size_t column);
void table_deinit(struct table *table);

/* Text is borrowed; null or "" leaves the cell unset. */
void table_set_text(struct table *table, size_t row, size_t column, const char *text);
void table_set_number(struct table *table, size_t row, size_t column, int64_t number);
void table_set_real(struct table *table, size_t row, size_t column, double real);

/* Adds the rows of a table whose columns are the first of this one's, with `label` in the column `label_key`. */
void table_append_rows(struct table *table, const struct table *other, const char *label_key, const char *label);

/* Stable. Numbers fall, while text, addresses and integers rise; unset cells go last. People get to see the column.
 * The error lists the keys. */
struct error *table_sort(struct table *table, const char *key);
/* Keeps `count` rows, unless that is 0, in their order: those of most weight, and of equals the first. */
void table_keep_heaviest(struct table *table, const uint64_t *weights, size_t count);

void table_write_text(const struct table *table, const struct terminal *terminal);
/* One row, as a line for each cell. */
void table_write_fields(const struct table *table, size_t row, const struct terminal *terminal);
void table_write_json(const struct table *table, struct json *json, const char *key);    /* An array of objects. */
void table_write_json_members(const struct table *table, size_t row, struct json *json); /* Into an open object. */
void table_write_csv(const struct table *table, FILE *out);

/* For more rows than are worth holding. `fill` gets an empty table, whose rows are written and forgotten as more are
 * added, so it must finish each row before the next. It may be called twice. */
typedef void table_filler(struct table *table, void *context);
void table_stream_json(table_filler *fill, void *context, struct json *json, const char *key);
void table_stream_csv(table_filler *fill, void *context, FILE *out);

void table_write_markdown(const struct table *table, FILE *out);
/* Writes any text so that Markdown shows it as it is, even inside a table. */
void markdown_write_text(const char *text, FILE *out);
