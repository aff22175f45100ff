#include "binary/dwarf/lines.h"

#include "binary/dwarf/entry.h"
#include "binary/dwarf/line_program.h"

#include <dwarf.h>

struct source_path {
    const char *name; /* Null for a gap. */
    uint64_t directory;
    char *_Atomic whole;
};

typedef VECTOR(struct source_path) path_vector;

struct line_header {
    struct line_program program; /* Empty if the header is damaged. */
    struct cursor paths;
    uint16_t version;
    uint8_t offset_size;
};

struct unit_paths {
    path_vector directories, files; /* By the numbers that entries use. */
};

static void add_path(path_vector *paths, const char *name, uint64_t directory)
{
    struct source_path *path = vector_extend(paths, 1);
    path->name = name;
    path->directory = directory;
}

static void read_old_paths(struct cursor *cursor, struct unit_paths *paths)
{
    add_path(&paths->directories, nullptr, 0);
    add_path(&paths->files, nullptr, 0);
    for (const char *name; (name = cursor_string(cursor))[0];)
        add_path(&paths->directories, name, 0);
    for (const char *name; (name = cursor_string(cursor))[0];) {
        add_path(&paths->files, name, cursor_varint(cursor));
        cursor_varint(cursor); /* Its time. */
        cursor_varint(cursor); /* Its size. */
    }
}

static void read_described_paths(struct dwarf_unit *unit, struct cursor *cursor, uint8_t offset_size, path_vector *out)
{
    struct {
        uint64_t content, form;
    } columns[UINT8_MAX];
    uint8_t column_count = cursor_u8(cursor);
    for (size_t i = 0; i < column_count; i++) {
        columns[i].content = cursor_varint(cursor);
        columns[i].form = cursor_varint(cursor);
    }
    uint64_t count = cursor_varint(cursor);
    for (count = MIN(count, cursor_remaining(cursor)); count > 0 && !cursor->failed; count--) {
        add_path(out, nullptr, 0);
        for (size_t i = 0; i < column_count; i++) {
            struct attribute attribute = attribute_read(unit, cursor, columns[i].form, offset_size);
            if (columns[i].content == DW_LNCT_path)
                vector_last(out)->name = attribute_string(unit, attribute);
            else if (columns[i].content == DW_LNCT_directory_index)
                vector_last(out)->directory = attribute.value;
        }
    }
}

static struct line_header read_header(struct dwarf_unit *unit)
{
    struct line_header header = {};
    struct line_program *program = &header.program;
    struct cursor section = dwarf_cursor(unit->file, DWARF_LINE, unit_root(unit)->line_offset);
    struct cursor record = read_length_and_record(&section, &header.offset_size);
    header.version = cursor_u16(&record);
    cursor_take(&record, header.version >= 5 ? 2 : 0); /* The sizes of an address and of a segment. */
    struct cursor cursor = cursor_split(&record, read_unsigned(&record, header.offset_size));
    program->instruction_size = cursor_u8(&cursor);
    cursor_take(&cursor, header.version >= 4 ? 2 : 1); /* Operations in an instruction, and the first is_stmt. */
    program->line_base = (int8_t)cursor_u8(&cursor);
    program->line_range = cursor_u8(&cursor);
    program->opcode_base = cursor_u8(&cursor);
    program->operand_counts = cursor_take(&cursor, program->opcode_base - 1U);
    if (cursor.failed || header.version < 2 || header.version > 5 || program->line_range == 0 ||
        !dwarf_spend(unit->file->dwarf, record.input.size + cursor.input.size * sizeof(struct source_path)))
        return (struct line_header){};
    program->code = cursor_split(&record, cursor_remaining(&record));
    header.paths = cursor;
    return header;
}

static const struct unit_paths *paths_of(struct dwarf_unit *unit)
{
    if (!once_begin(&unit->paths_once))
        return unit->paths;
    struct unit_paths *paths = unit->paths = memory_zeroed(1, sizeof *paths);
    struct line_header header = read_header(unit);
    if (header.version < 5) {
        read_old_paths(&header.paths, paths);
    } else {
        read_described_paths(unit, &header.paths, header.offset_size, &paths->directories);
        read_described_paths(unit, &header.paths, header.offset_size, &paths->files);
    }
    once_end(&unit->paths_once);
    return paths;
}

static bool is_absolute(const char *path)
{
    return path[0] == '/' || (path[0] && path[1] == ':');
}

/* Each part that is there lies inside the one before it, unless it is absolute. */
static char *join_path(const char *const parts[3])
{
    struct buffer path = {};
    for (size_t i = 0; i < 3; i++) {
        if (!parts[i] || !parts[i][0])
            continue;
        if (is_absolute(parts[i]))
            path.count = 0;
        else if (path.count && *vector_last(&path) != '/')
            buffer_append_string(&path, "/");
        buffer_append_string(&path, parts[i]);
    }
    return buffer_string(&path);
}

const char *unit_file_path(struct dwarf_unit *unit, uint64_t number)
{
    unit = unit_or_skeleton(unit);
    const struct unit_paths *paths = paths_of(unit);
    struct source_path *file = number < paths->files.count ? &paths->files.items[number] : nullptr;
    if (!file || !file->name || file->whole)
        return file ? file->whole : nullptr;
    const path_vector *directories = &paths->directories;
    /* From DWARF 5 on, the first directory is the compiler's own. */
    const char *first = directories->count ? directories->items[0].name : nullptr;
    const char *own =
        file->directory && file->directory < directories->count ? directories->items[file->directory].name : nullptr;
    bool is_within = first && unit->root.directory && first[0] != '/' && strcmp(first, unit->root.directory) != 0;
    char *whole = join_path((const char *[]){first && !is_within ? first : unit->root.directory,
                                             is_within && file->directory == 0 ? first : own, file->name});
    char *none = nullptr;
    if (!atomic_compare_exchange_strong(&file->whole, &none, whole))
        free(whole);
    return file->whole;
}

static struct line_table *table_of(struct dwarf_unit *unit)
{
    unit = unit_or_skeleton(unit);
    if (once_begin(&unit->lines_once)) {
        unit->lines = line_table_create(unit->file->dwarf, read_header(unit).program);
        once_end(&unit->lines_once);
    }
    return unit->lines;
}

const struct range_index *unit_line_sequences(struct dwarf_unit *unit)
{
    return line_table_sequences(table_of(unit));
}

bool unit_find_line(struct dwarf_unit *unit, uint64_t elf_addr, struct line_position *out)
{
    return line_table_find(table_of(unit), elf_addr, out);
}

void unit_release_lines(struct dwarf_unit *unit)
{
    if (unit->paths) {
        vector_for_each (file, &unit->paths->files)
            free(file->whole);
        vector_deinit(&unit->paths->files);
        vector_deinit(&unit->paths->directories);
    }
    free(unit->paths);
    line_table_destroy(unit->lines);
}
