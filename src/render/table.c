/* Filling and sorting a table, and its forms for scripts. table_text.c has those for people. */
#include "render/table.h"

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
    vector_push(&table->order, (uint32_t)table->order.count);
    return table->order.count - 1;
}

struct cell *table_cell(struct table *table, size_t row, size_t column)
{
    struct table_column *target = &table->columns.items[column];
    size_t missing = row < target->cells.count ? 0 : row + 1 - target->cells.count;
    vector_extend(&target->cells, missing);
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
        label_column = table_add_column(table, (struct column){label_key, NULL, COLUMN_TEXT});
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
        return NULL;
    if (column == SIZE_MAX || table->columns.items[column].cells.count == 0) {
        AUTO_VECTOR struct buffer keys = {0};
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
    return NULL;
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

void table_write_json(const struct table *table, struct json *json, const char *key)
{
    json_begin_array(json, key);
    for (size_t i = 0; i < table_written_rows(table); i++) {
        uint32_t row = table->order.items[i];
        json_break_line(json);
        json_begin_object(json, NULL);
        table_write_json_members(table, row, json);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_csv_text(FILE *out, const char *text)
{
    AUTO_VECTOR struct buffer safe = {0};
    /* A spreadsheet would run these as formulas. */
    char first = text[strspn(text, " ")];
    if (first && strchr("=+-@", first))
        vector_push(&safe, '\'');
    text_append_safe(&safe, text);
    text = buffer_string(&safe);
    if (!strpbrk(text, ",;\"")) {
        fputs(text, out);
        return;
    }
    putc('"', out);
    for (; *text; text++) {
        if (*text == '"')
            putc('"', out);
        putc(*text, out);
    }
    putc('"', out);
}

static void write_csv_cell(FILE *out, const struct column *spec, const struct cell *cell)
{
    if (column_holds_text(spec->kind))
        write_csv_text(out, cell->text);
    else if (spec->kind == COLUMN_SHARE)
        fprintf(out, "%.6g", cell->real);
    else if (spec->kind == COLUMN_ADDRESS)
        fputs(format_address((uint64_t)cell->number).text, out);
    else if (spec->kind == COLUMN_FLAG)
        fputs(cell->number ? "true" : "false", out);
    else
        fputs(format_fixed(cell->number, spec->unit.decimals).text, out);
}

/* Row NO_ID is the header. */
static void write_csv_row(const struct table *table, uint32_t row, FILE *out)
{
    const char *separator = "";
    vector_for_each (column, &table->columns) {
        if (column->spec.audience == FOR_PEOPLE || (column->cells.count == 0 && table->order.count))
            continue;
        fputs(separator, out);
        separator = ",";
        if (row == NO_ID)
            write_csv_text(out, column->spec.key);
        else if (column_cell(column, row))
            write_csv_cell(out, &column->spec, column_cell(column, row));
    }
    putc('\n', out);
}

void table_write_csv(const struct table *table, FILE *out)
{
    write_csv_row(table, NO_ID, out);
    for (size_t i = 0; i < table_written_rows(table); i++)
        write_csv_row(table, table->order.items[i], out);
}
