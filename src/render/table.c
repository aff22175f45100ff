/* Filling and sorting a table, and its forms for scripts. table_text.c has those for people. */
#include "render/table.h"

enum { STREAMED_ROWS = 256 };

/* With neither output, it only learns which columns are used. */
struct table_stream {
    struct json *json;
    FILE *csv;
    bool *is_used; /* For each column. */
    bool has_header;
};

static void drain(struct table *table);

size_t table_add_column(struct table *table, struct column column)
{
    vector_push(&table->columns, (struct table_column){.spec = column});
    return table->columns.count - 1;
}

size_t table_find_column(const struct table *table, const char *key)
{
    for (size_t i = 0; i < table->columns.count; i++)
        if (strcmp(table->columns.items[i].spec.key, key) == 0)
            return i;
    return SIZE_MAX;
}

size_t table_add_row(struct table *table)
{
    if (table->stream && table->order.count == STREAMED_ROWS)
        drain(table);
    vector_push(&table->order, (uint32_t)table->order.count);
    return table->order.count - 1;
}

struct cell *table_cell(struct table *table, size_t row, size_t column)
{
    struct table_column *target = &table->columns.items[column];
    while (target->cells.count <= row)
        vector_push(&target->cells, (struct cell){});
    return &target->cells.items[row];
}

void table_deinit(struct table *table)
{
    vector_for_each (column, &table->columns)
        vector_deinit(&column->cells);
    vector_deinit(&table->columns);
    vector_deinit(&table->order);
    vector_deinit(&table->depths);
    vector_deinit(&table->ids);
    arena_deinit(&table->arena);
}

void table_set_text(struct table *table, size_t row, size_t column, const char *text)
{
    if (text && *text)
        *table_cell(table, row, column) = (struct cell){.text = text, .present = true};
}

void table_set_number(struct table *table, size_t row, size_t column, int64_t number)
{
    *table_cell(table, row, column) = (struct cell){.number = number, .present = true};
}

void table_set_real(struct table *table, size_t row, size_t column, double real)
{
    *table_cell(table, row, column) = (struct cell){.real = real, .present = true};
}

void table_append_rows(struct table *table, const struct table *other, const char *label_key, const char *label)
{
    size_t label_column = table_find_column(table, label_key);
    if (label_column == SIZE_MAX)
        label_column = table_add_column(table, (struct column){label_key, nullptr, COLUMN_TEXT});
    for (size_t i = 0; i < table_written_rows(other); i++) {
        size_t row = table_add_row(table);
        table_set_text(table, row, label_column, label);
        for (size_t column = 0; column < other->columns.count; column++) {
            const struct cell *cell = column_cell(&other->columns.items[column], other->order.items[i]);
            if (cell)
                *table_cell(table, row, column) = *cell;
        }
    }
}

struct sorting {
    const struct table_column *column;
    const uint32_t *position; /* Of each row, before this sort. */
};

static int compare_cells(enum column_kind kind, const struct cell *a, const struct cell *b)
{
    if (!a || !b)
        return COMPARE(!a, !b);
    if (column_holds_text(kind))
        return strcmp(a->text, b->text);
    if (kind == COLUMN_SHARE)
        return COMPARE(b->real, a->real);
    if (kind == COLUMN_ADDRESS)
        return COMPARE((uint64_t)a->number, (uint64_t)b->number);
    return kind == COLUMN_INTEGER ? COMPARE(a->number, b->number) : COMPARE(b->number, a->number);
}

static int compare_rows(const void *a, const void *b, void *context)
{
    const struct sorting *sorting = context;
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    int order = compare_cells(sorting->column->spec.kind, column_cell(sorting->column, left),
                              column_cell(sorting->column, right));
    return order ? order : COMPARE(sorting->position[left], sorting->position[right]);
}

struct error *table_sort(struct table *table, const char *key)
{
    /* Keys have underscores, and people type hyphens as in options. */
    AUTO_FREE char *wanted = memory_printf("%s", key);
    for (char *hyphen = wanted; (hyphen = strchr(hyphen, '-'));)
        *hyphen = '_';
    size_t column = table_find_column(table, wanted);
    if (table->order.count == 0 && column != SIZE_MAX)
        return nullptr;
    if (column == SIZE_MAX || table->columns.items[column].cells.count == 0) {
        AUTO_VECTOR struct buffer keys = {};
        vector_for_each (known, &table->columns)
            if (known->spec.audience != FOR_PEOPLE && (known->cells.count || !table->order.count))
                buffer_printf(&keys, "%s%s", keys.count ? ", " : "", known->spec.key);
        return error_usage("cannot sort this table by '%s'; choose from %s", key, buffer_string(&keys));
    }
    struct column *spec = &table->columns.items[column].spec;
    spec->optional = false;
    spec->audience = spec->audience == FOR_SCRIPTS ? FOR_ALL : spec->audience;
    AUTO_FREE uint32_t *position = memory_no_ids(table->order.count);
    for (uint32_t i = 0; i < table->order.count; i++)
        position[table->order.items[i]] = i;
    qsort_r(table->order.items, table->order.count, sizeof *table->order.items, compare_rows,
            &(struct sorting){&table->columns.items[column], position});
    return nullptr;
}

static int compare_falling(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)b, *(const uint64_t *)a);
}

void table_keep_heaviest(struct table *table, const uint64_t *weights, size_t count)
{
    if (count == 0 || table->order.count <= count)
        return;
    AUTO_FREE uint64_t *sorted = memory_resize(nullptr, table->order.count, sizeof *sorted);
    memcpy(sorted, weights, table->order.count * sizeof *sorted);
    qsort(sorted, table->order.count, sizeof *sorted, compare_falling);
    uint64_t lightest = sorted[count - 1];
    size_t ties = 0;
    while (ties < count && sorted[count - 1 - ties] == lightest)
        ties++;
    table->omitted_rows += table->order.count - count;
    vector_keep_if(row, &table->order, weights[*row] > lightest || (weights[*row] == lightest && ties && ties--));
}

static void write_json_cell(struct json *json, const struct column *spec, const struct cell *cell)
{
    if (column_holds_text(spec->kind))
        json_string(json, spec->key, cell->text);
    else if (spec->kind == COLUMN_SHARE)
        json_real(json, spec->key, cell->real);
    else if (spec->kind == COLUMN_ADDRESS)
        json_string(json, spec->key, format_address((uint64_t)cell->number).text);
    else if (spec->kind == COLUMN_FLAG)
        json_bool(json, spec->key, cell->number);
    else
        json_fixed(json, spec->key, cell->number, spec->unit.decimals);
}

void table_write_json_members(const struct table *table, size_t row, struct json *json)
{
    vector_for_each (column, &table->columns)
        if (column->spec.audience != FOR_PEOPLE && column_cell(column, row))
            write_json_cell(json, &column->spec, column_cell(column, row));
}

static void write_json_rows(const struct table *table, struct json *json)
{
    for (size_t i = 0; i < table_written_rows(table); i++) {
        json_break_line(json);
        json_begin_object(json, nullptr);
        table_write_json_members(table, table->order.items[i], json);
        json_end_object(json);
    }
}

void table_write_json(const struct table *table, struct json *json, const char *key)
{
    json_begin_array(json, key);
    write_json_rows(table, json);
    json_end_array(json);
}

static void write_csv_text(FILE *out, const char *text)
{
    AUTO_VECTOR struct buffer storage = {};
    /* A spreadsheet would run these as formulas. */
    char first = text[strspn(text, " ")];
    bool is_formula = first && strchr("=+-@", first);
    text = text_made_safe(text, &storage);
    bool is_quoted = strpbrk(text, ",;\"");
    if (is_quoted)
        putc_unlocked('"', out);
    if (is_formula)
        putc_unlocked('\'', out);
    for (; *text; text++) {
        if (*text == '"')
            putc_unlocked('"', out);
        putc_unlocked(*text, out);
    }
    if (is_quoted)
        putc_unlocked('"', out);
}

static void write_csv_cell(FILE *out, const struct column *spec, const struct cell *cell)
{
    if (column_holds_text(spec->kind))
        write_csv_text(out, cell->text);
    else if (spec->kind == COLUMN_SHARE)
        fprintf(out, "%.6g", cell->real);
    else if (spec->kind == COLUMN_ADDRESS)
        fputs_unlocked(format_address((uint64_t)cell->number).text, out);
    else if (spec->kind == COLUMN_FLAG)
        fputs_unlocked(cell->number ? "true" : "false", out);
    else
        fputs_unlocked(format_fixed(cell->number, spec->unit.decimals).text, out);
}

/* Row NO_ID is the header. */
static void write_csv_row(const struct table *table, const bool *is_used, uint32_t row, FILE *out)
{
    bool is_first = true;
    for (size_t i = 0; i < table->columns.count; i++) {
        const struct table_column *column = &table->columns.items[i];
        if (column->spec.audience == FOR_PEOPLE || !is_used[i])
            continue;
        if (!is_first)
            putc_unlocked(',', out);
        is_first = false;
        if (row == NO_ID)
            write_csv_text(out, column->spec.key);
        else if (column_cell(column, row))
            write_csv_cell(out, &column->spec, column_cell(column, row));
    }
    putc_unlocked('\n', out);
}

static void write_rows(const struct table *table, struct table_stream *stream)
{
    /* A table with no rows shows every column. */
    bool is_empty = !stream->is_used && table->order.count == 0;
    if (!stream->is_used)
        stream->is_used = memory_zeroed(table->columns.count, sizeof *stream->is_used);
    for (size_t i = 0; i < table->columns.count; i++)
        stream->is_used[i] |= is_empty || table->columns.items[i].cells.count;
    if (stream->json)
        write_json_rows(table, stream->json);
    if (!stream->csv)
        return;
    if (!stream->has_header)
        write_csv_row(table, stream->is_used, NO_ID, stream->csv);
    stream->has_header = true;
    for (size_t i = 0; i < table_written_rows(table); i++)
        write_csv_row(table, stream->is_used, table->order.items[i], stream->csv);
}

void table_write_csv(const struct table *table, FILE *out)
{
    struct table_stream stream = {.csv = out};
    write_rows(table, &stream);
    free(stream.is_used);
}

static void drain(struct table *table)
{
    write_rows(table, table->stream);
    vector_for_each (column, &table->columns)
        column->cells.count = 0;
    table->order.count = table->depths.count = table->ids.count = 0;
    arena_deinit(&table->arena);
}

static void pour(table_filler *fill, void *context, struct table_stream *stream)
{
    CLEANUP(table_deinit) struct table table = {.stream = stream};
    fill(&table, context);
    drain(&table);
}

void table_stream_json(table_filler *fill, void *context, struct json *json, const char *key)
{
    struct table_stream stream = {.json = json};
    json_begin_array(json, key);
    pour(fill, context, &stream);
    json_end_array(json);
    free(stream.is_used);
}

void table_stream_csv(table_filler *fill, void *context, FILE *out)
{
    struct table_stream stream = {};
    pour(fill, context, &stream);
    stream.csv = out;
    pour(fill, context, &stream);
    free(stream.is_used);
}
