/* The forms of a table that people read. In a terminal numbers come first, so that long names cannot push them out
 * of line. */
#include "render/table.h"

enum {
    GAP = 2,
    WIDEST_PADDING = 60,   /* With no terminal, longer text sticks out instead of widening every row. */
    WIDEST_NAME = 120,     /* With no terminal, longer names are shortened: a template can run to pages. */
    COMFORTABLE_NAME = 32, /* Optional columns give way until names have this much. */
    COMFORTABLE_INDENT = 20,
    COMFORTABLE_TEXT = 16,
    LEGIBLE_NAME = 20, /* Other text gives way too, until names have this much. */
    NARROWEST_TEXT = 6,
    DEEPEST_INDENT = 40,
    WIDEST_LABEL = 24,
};

struct placed_column {
    const struct table_column *column;
    size_t width;
    bool is_text, is_indented;
};

typedef VECTOR(struct placed_column) layout;

static const char *title_of(const struct column *spec)
{
    return spec->title ? spec->title : spec->key;
}

static struct short_text format_number(const struct column *spec, const struct cell *cell)
{
    struct short_text result = {""};
    if (spec->kind == COLUMN_SHARE && spec->show_sign && cell->real != 0)
        snprintf(result.text, sizeof result.text, "%+.1f%%", cell->real * 100);
    else if (spec->kind == COLUMN_SHARE)
        result = format_share(cell->real);
    else if (spec->kind == COLUMN_ADDRESS)
        result = format_address((uint64_t)cell->number);
    else if (spec->kind == COLUMN_INTEGER)
        result = format_fixed(cell->number, 0);
    else if (spec->kind == COLUMN_AMOUNT)
        snprintf(result.text, sizeof result.text, "%s%.46s", spec->show_sign && cell->number > 0 ? "+" : "",
                 format_amount(cell->number, spec->unit).text);
    else if (cell->number)
        strcpy(result.text, "yes");
    return result;
}

/* Past the room for indentation, the depth is written as a number. */
static void append_indent(struct buffer *out, size_t depth, size_t room)
{
    if (depth <= room)
        buffer_printf(out, "%*s", (int)depth, "");
    else
        buffer_printf(out, "%*s[%zu] ", (int)(room - MIN(room, 3)), "", depth);
}

static void format_cell(struct buffer *out, const struct table *table, const struct placed_column *placed, uint32_t row,
                        size_t width)
{
    const struct column *spec = &placed->column->spec;
    const struct cell *cell = column_cell(placed->column, row);
    out->count = 0;
    if (placed->is_indented) {
        append_indent(out, table->depths.items[row], MIN(width / 2, DEEPEST_INDENT));
        width -= MIN(width, out->count);
    }
    if (!cell)
        return;
    if (spec->kind == COLUMN_SYMBOL) {
        text_append_symbol(out, cell->text, width);
    } else if (spec->kind == COLUMN_PATH) {
        text_append_path(out, cell->text, width);
    } else if (spec->kind == COLUMN_TEXT) {
        AUTO_VECTOR struct buffer storage = {};
        text_append_cut(out, text_made_safe(cell->text, &storage), width, width);
    } else {
        buffer_append_string(out, format_number(spec, cell).text);
    }
}

static void place_columns(const struct table *table, bool text_columns, layout *placed)
{
    AUTO_VECTOR struct buffer cell = {};
    bool needs_indent = table->depths.count > 0;
    vector_for_each (column, &table->columns) {
        if (column->spec.audience == FOR_SCRIPTS || column_holds_text(column->spec.kind) != text_columns)
            continue;
        struct placed_column next = {column, 0, text_columns, needs_indent && column->spec.kind == COLUMN_SYMBOL};
        for (size_t i = 0; i < table_written_rows(table); i++) {
            format_cell(&cell, table, &next, table->order.items[i], SIZE_MAX);
            next.width = MAX(next.width, text_width(buffer_string(&cell)));
        }
        if (next.width == 0)
            continue;
        needs_indent &= !next.is_indented;
        next.width = MAX(next.width, text_width(title_of(&column->spec)));
        vector_push(placed, next);
    }
}

/* How much of its text each column is given. */
enum fit { FIT_WHOLE, FIT_COMFORTABLE, FIT_LEGIBLE };

static size_t width_for(const struct placed_column *placed, enum fit fit)
{
    if (!placed->is_text || fit == FIT_WHOLE)
        return placed->width;
    if (placed->column->spec.kind == COLUMN_TEXT)
        return MIN(placed->width, fit == FIT_LEGIBLE ? NARROWEST_TEXT : COMFORTABLE_TEXT);
    size_t comfortable = placed->is_indented ? COMFORTABLE_NAME + COMFORTABLE_INDENT : COMFORTABLE_NAME;
    return MIN(placed->width, fit == FIT_LEGIBLE ? LEGIBLE_NAME : comfortable);
}

static size_t line_width(const layout *placed, enum fit fit)
{
    size_t width = 0;
    vector_for_each (column, placed)
        width += (width ? GAP : 0) + width_for(column, fit);
    return width;
}

static void drop_columns(layout *placed, size_t width, enum fit fit, struct buffer *dropped)
{
    for (size_t i = placed->count; i-- > 0 && line_width(placed, fit) > width;) {
        const struct column *spec = &placed->items[i].column->spec;
        bool is_beside_name = spec->kind == COLUMN_TEXT && i > 0 && placed->items[i - 1].is_text;
        if (spec->optional || (fit == FIT_LEGIBLE && is_beside_name)) {
            buffer_printf(dropped, "%s%s", dropped->count ? ", " : "", spec->key);
            placed->count--;
            memmove(&placed->items[i], &placed->items[i + 1], (placed->count - i) * sizeof *placed->items);
        }
    }
}

static void fit_columns(layout *placed, size_t width, struct buffer *dropped)
{
    drop_columns(placed, width, FIT_COMFORTABLE, dropped);
    drop_columns(placed, width, FIT_LEGIBLE, dropped);
    vector_for_each (column, placed)
        column->width = column->is_text ? MIN(column->width, width) : column->width;
    /* The widest text gives up a column at a time, with names counting half. */
    while (line_width(placed, FIT_WHOLE) > width) {
        struct placed_column *widest = nullptr;
        size_t most = 0;
        vector_for_each (column, placed) {
            size_t claim = column->width * (column->column->spec.kind == COLUMN_SYMBOL ? 1 : 2);
            if (column->is_text && column->width > NARROWEST_TEXT && claim > most) {
                widest = column;
                most = claim;
            }
        }
        if (!widest)
            return;
        widest->width--;
    }
}

static enum text_style style_of(const struct placed_column *placed, uint32_t row)
{
    const struct column *spec = &placed->column->spec;
    const struct cell *cell = column_cell(placed->column, row);
    if (placed->is_text || !cell)
        return spec->kind == COLUMN_TEXT ? STYLE_DIM : STYLE_PLAIN;
    double value = spec->kind == COLUMN_SHARE ? cell->real : (double)cell->number;
    if (spec->show_sign)
        return value > 0 ? STYLE_RED : value < 0 ? STYLE_GREEN : STYLE_PLAIN;
    return spec->kind == COLUMN_SHARE && value >= 0.05 ? STYLE_YELLOW : STYLE_PLAIN;
}

static size_t unbounded_room(const struct placed_column *placed)
{
    if (placed->column->spec.kind != COLUMN_SYMBOL)
        return SIZE_MAX;
    return placed->is_indented ? WIDEST_NAME + DEEPEST_INDENT : WIDEST_NAME;
}

/* Row NO_ID is the header. */
static void write_line(const struct table *table, const layout *placed, uint32_t row, const struct terminal *terminal)
{
    AUTO_VECTOR struct buffer cell = {};
    size_t owed_spaces = 0; /* Held back, so that no line ends in spaces. */
    vector_for_each (column, placed) {
        size_t room = terminal->width ? column->width : unbounded_room(column);
        cell.count = 0;
        if (row == NO_ID)
            text_append_cut(&cell, title_of(&column->column->spec), room, room);
        else
            format_cell(&cell, table, column, row, room);
        size_t padded = terminal->width ? column->width : MIN(column->width, WIDEST_PADDING);
        size_t padding = padded - MIN(padded, text_width(buffer_string(&cell)));
        owed_spaces += column->is_text ? 0 : padding;
        if (cell.count) {
            fprintf(terminal->out, "%*s", (int)owed_spaces, "");
            terminal_print(terminal, row == NO_ID ? STYLE_BOLD : style_of(column, row), "%s", buffer_string(&cell));
            owed_spaces = 0;
        }
        owed_spaces += GAP + (column->is_text ? padding : 0);
    }
    fputc('\n', terminal->out);
}

void table_write_text(const struct table *table, const struct terminal *terminal)
{
    if (table->order.count == 0)
        return;
    AUTO_VECTOR layout placed = {};
    place_columns(table, false, &placed);
    place_columns(table, true, &placed);
    AUTO_VECTOR struct buffer dropped = {};
    if (terminal->width)
        fit_columns(&placed, terminal->width, &dropped);
    write_line(table, &placed, NO_ID, terminal);
    for (size_t i = 0; i < table_written_rows(table); i++)
        write_line(table, &placed, table->order.items[i], terminal);
    if (table_unwritten_rows(table)) {
        terminal_print(terminal, STYLE_DIM, "… %s more", format_count(table_unwritten_rows(table)).text);
        fputc('\n', terminal->out);
    }
    if (dropped.count && !table->is_excerpt)
        terminal_print_wrapped(terminal, STYLE_DIM, "Too narrow for: ", buffer_string(&dropped));
}

static bool is_for_people(const struct table_column *column)
{
    return column->spec.audience != FOR_SCRIPTS && column->cells.count;
}

void table_write_fields(const struct table *table, size_t row, const struct terminal *terminal)
{
    size_t label_width = 0;
    vector_for_each (column, &table->columns)
        if (is_for_people(column))
            label_width = MAX(label_width, MIN(strlen(title_of(&column->spec)), WIDEST_LABEL));
    AUTO_VECTOR struct buffer cell = {};
    vector_for_each (column, &table->columns) {
        if (!is_for_people(column))
            continue;
        format_cell(&cell, table, &(struct placed_column){column}, (uint32_t)row, SIZE_MAX);
        AUTO_FREE char *label = memory_printf("%-*s  ", (int)label_width, title_of(&column->spec));
        if (cell.count)
            terminal_print_wrapped(terminal, STYLE_PLAIN, label, buffer_string(&cell));
    }
}

void markdown_write_text(const char *text, FILE *out)
{
    AUTO_VECTOR struct buffer safe = {};
    text_append_safe(&safe, text);
    if (safe.count == 0)
        return;
    /* In a code span nothing is markup, a link or a mention. Its fence is longer than any backticks inside. */
    size_t fence = 1;
    for (const char *tick = buffer_string(&safe); (tick = strchr(tick, '`')); tick += strspn(tick, "`"))
        fence = MAX(fence, strspn(tick, "`") + 1);
    for (size_t i = 0; i < fence; i++)
        putc('`', out);
    fputs(fence > 1 ? " " : "", out);
    vector_for_each (byte, &safe) {
        if (*byte == '|')
            putc('\\', out);
        putc(*byte, out);
    }
    fputs(fence > 1 ? " " : "", out);
    for (size_t i = 0; i < fence; i++)
        putc('`', out);
}

void table_write_markdown(const struct table *table, FILE *out)
{
    if (table->order.count == 0)
        return;
    vector_for_each (column, &table->columns)
        if (is_for_people(column))
            fprintf(out, "| %s ", title_of(&column->spec));
    fputs("|\n", out);
    vector_for_each (column, &table->columns)
        if (is_for_people(column))
            fputs(column_holds_text(column->spec.kind) ? "|:--" : "|--:", out);
    fputs("|\n", out);
    for (size_t i = 0; i < table_written_rows(table); i++) {
        vector_for_each (column, &table->columns) {
            const struct cell *cell = column_cell(column, table->order.items[i]);
            if (!is_for_people(column))
                continue;
            fputs("| ", out);
            if (cell && column_holds_text(column->spec.kind))
                markdown_write_text(cell->text, out);
            else if (cell)
                fputs(format_number(&column->spec, cell).text, out);
            putc(' ', out);
        }
        fputs("|\n", out);
    }
}
