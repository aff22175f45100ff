#include "binary/dwarf/lines.h"

#include "binary/dwarf/entry.h"

#include <dwarf.h>

enum { USUAL_PROGRAM_BYTES_PER_ROW = 6, LINE_BITS = 24, FILE_BITS = 18 };

struct source_path {
    const char *name; /* NULL for a gap. */
    uint64_t directory;
    char *_Atomic whole;
};

typedef VECTOR(struct source_path) path_vector;

struct line_header {
    path_vector directories, files; /* By the numbers that entries use. */
    struct cursor program;
    struct bytes operand_counts;
    uint8_t instruction_size, line_range, opcode_base;
    int8_t line_base;
};

static void add_path(path_vector *paths, const char *name, uint64_t directory)
{
    struct source_path *path = vector_extend(paths, 1);
    path->name = name;
    path->directory = directory;
}

static void read_old_paths(struct cursor *cursor, struct line_header *header)
{
    add_path(&header->directories, NULL, 0);
    add_path(&header->files, NULL, 0);
    for (const char *name; (name = cursor_string(cursor))[0];)
        add_path(&header->directories, name, 0);
    for (const char *name; (name = cursor_string(cursor))[0];) {
        add_path(&header->files, name, cursor_varint(cursor));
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
        add_path(out, NULL, 0);
        for (size_t i = 0; i < column_count; i++) {
            struct attribute attribute = attribute_read(unit, cursor, columns[i].form, offset_size);
            if (columns[i].content == DW_LNCT_path)
                vector_last(out)->name = attribute_string(unit, attribute);
            else if (columns[i].content == DW_LNCT_directory_index)
                vector_last(out)->directory = attribute.value;
        }
    }
}

static void read_header(struct dwarf_unit *unit, struct line_header *header)
{
    uint8_t offset_size;
    struct cursor section = dwarf_cursor(unit->file, DWARF_LINE, unit_root(unit)->line_offset);
    struct cursor record = read_length_and_record(&section, &offset_size);
    uint16_t version = cursor_u16(&record);
    cursor_take(&record, version >= 5 ? 2 : 0); /* The sizes of an address and of a segment. */
    struct cursor cursor = cursor_split(&record, read_unsigned(&record, offset_size));
    header->instruction_size = cursor_u8(&cursor);
    cursor_take(&cursor, version >= 4 ? 2 : 1); /* Operations in an instruction, and the first is_stmt. */
    header->line_base = (int8_t)cursor_u8(&cursor);
    header->line_range = cursor_u8(&cursor);
    header->opcode_base = cursor_u8(&cursor);
    header->operand_counts = cursor_take(&cursor, header->opcode_base - 1U);
    if (cursor.failed || version < 2 || version > 5 || header->line_range == 0)
        return;
    header->program = record;
    if (version < 5) {
        read_old_paths(&cursor, header);
        return;
    }
    read_described_paths(unit, &cursor, offset_size, &header->directories);
    read_described_paths(unit, &cursor, offset_size, &header->files);
}

static struct line_header *header_of(struct dwarf_unit *unit)
{
    if (once_begin(&unit->files_once)) {
        unit->files = memory_zeroed(1, sizeof *unit->files);
        read_header(unit, unit->files);
        once_end(&unit->files_once);
    }
    return unit->files;
}

static bool is_absolute(const char *path)
{
    return path[0] == '/' || (path[0] && path[1] == ':');
}

/* Each part that is there lies inside the one before it, unless it is absolute. */
static char *join_path(const char *const parts[3])
{
    struct buffer path = {0};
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
    const struct line_header *header = header_of(unit);
    struct source_path *file = number < header->files.count ? &header->files.items[number] : NULL;
    if (!file || !file->name || file->whole)
        return file ? file->whole : NULL;
    const path_vector *directories = &header->directories;
    /* From DWARF 5 on, the first directory is the compiler's own. */
    const char *first = directories->count ? directories->items[0].name : NULL;
    const char *own =
        file->directory && file->directory < directories->count ? directories->items[file->directory].name : NULL;
    bool is_within = first && unit->root.directory && first[0] != '/' && strcmp(first, unit->root.directory) != 0;
    char *whole = join_path((const char *[]){first && !is_within ? first : unit->root.directory,
                                             is_within && file->directory == 0 ? first : own, file->name});
    char *none = NULL;
    if (!atomic_compare_exchange_strong(&file->whole, &none, whole))
        free(whole);
    return file->whole;
}

struct line_machine {
    const struct dwarf *dwarf;
    struct line_table *table;
    size_t first_row; /* Of the sequence that is open. */
    uint64_t elf_addr, line, file, discriminator;
};

static void end_sequence(const struct dwarf *dwarf, struct line_table *table, size_t first_row, uint64_t end)
{
    if (table->rows.count > first_row && dwarf_code_is_kept(dwarf, table->rows.items[first_row].elf_addr, end)) {
        range_index_add(&table->sequences, table->rows.items[first_row].elf_addr, end, (uint32_t)table->bounds.count);
        vector_push(&table->bounds,
                    (struct row_bounds){(uint32_t)first_row, (uint32_t)(table->rows.count - first_row)});
    } else {
        table->rows.count = first_row;
    }
}

/* Of several rows at one address, the last counts. */
static inline void add_row(struct line_machine *machine)
{
    struct line_table *table = machine->table;
    table->rows.count -=
        table->rows.count > machine->first_row && vector_last(&table->rows)->elf_addr == machine->elf_addr;
    uint64_t position =
        (machine->discriminator << FILE_BITS | machine->file) << LINE_BITS | machine->line % (1 << LINE_BITS);
    vector_push(&table->rows, (struct line_row){machine->elf_addr, position});
    machine->discriminator = 0;
}

static inline void run_extended_opcode(struct line_machine *machine, struct cursor operands)
{
    uint8_t opcode = cursor_u8(&operands);
    if (opcode == DW_LNE_set_discriminator) {
        machine->discriminator = cursor_varint(&operands);
    } else if (opcode == DW_LNE_end_sequence) {
        end_sequence(machine->dwarf, machine->table, machine->first_row, machine->elf_addr);
        *machine =
            (struct line_machine){machine->dwarf, machine->table, machine->table->rows.count, .line = 1, .file = 1};
    } else if (opcode == DW_LNE_set_address) {
        uint64_t elf_addr = read_unsigned(&operands, (unsigned)MIN(cursor_remaining(&operands), 8));
        /* Rows must rise within a sequence. */
        if (elf_addr < machine->elf_addr) {
            end_sequence(machine->dwarf, machine->table, machine->first_row, machine->elf_addr + 1);
            machine->first_row = machine->table->rows.count;
        }
        machine->elf_addr = elf_addr;
    }
}

__attribute__((flatten)) static void run_program(const struct dwarf *dwarf, const struct line_header *header,
                                                 struct line_table *table)
{
    struct cursor cursor = header->program;
    struct line_machine machine = {dwarf, table, .line = 1, .file = 1};
    const uint8_t opcode_base = header->opcode_base, line_range = header->line_range;
    const uint64_t instruction_size = header->instruction_size;
    while (cursor_remaining(&cursor)) {
        uint8_t opcode = cursor_u8(&cursor);
        if (opcode >= opcode_base) {
            uint8_t special = opcode - opcode_base;
            machine.elf_addr += special / line_range * instruction_size;
            machine.line += (uint64_t)(header->line_base + special % line_range);
            add_row(&machine);
            continue;
        }
        switch (opcode) {
        case 0:
            run_extended_opcode(&machine, cursor_split(&cursor, cursor_varint(&cursor)));
            break;
        case DW_LNS_copy:
            add_row(&machine);
            break;
        case DW_LNS_advance_pc:
            machine.elf_addr += cursor_varint(&cursor) * instruction_size;
            break;
        case DW_LNS_advance_line:
            machine.line += read_signed_leb(&cursor);
            break;
        case DW_LNS_set_file:
            machine.file = cursor_varint(&cursor) % (1 << FILE_BITS);
            break;
        case DW_LNS_set_column:
            cursor_varint(&cursor);
            break;
        case DW_LNS_negate_stmt:
            break;
        case DW_LNS_const_add_pc:
            machine.elf_addr += (UINT8_MAX - opcode_base) / line_range * instruction_size;
            break;
        case DW_LNS_fixed_advance_pc:
            machine.elf_addr += cursor_u16(&cursor);
            break;
        default:
            for (uint8_t count = header->operand_counts.data[opcode - 1]; count > 0; count--)
                cursor_varint(&cursor);
        }
    }
}

const struct line_table *unit_lines(struct dwarf_unit *unit)
{
    unit = unit_or_skeleton(unit);
    if (once_begin(&unit->lines_once)) {
        const struct line_header *header = header_of(unit);
        unit->lines = memory_zeroed(1, sizeof *unit->lines);
        vector_reserve(&unit->lines->rows, cursor_remaining(&header->program) / USUAL_PROGRAM_BYTES_PER_ROW);
        run_program(unit->file->dwarf, header, unit->lines);
        range_index_finish(&unit->lines->sequences);
        once_end(&unit->lines_once);
    }
    return unit->lines;
}

const struct line_row *line_table_find(const struct line_table *table, uint64_t elf_addr)
{
    const struct range *sequence = range_index_find(&table->sequences, elf_addr);
    if (!sequence)
        return NULL;
    struct row_bounds bounds = table->bounds.items[sequence->id];
    const struct line_row *rows = table->rows.items + bounds.first;
    size_t started = count_up_to_address(rows, bounds.count, sizeof *rows, elf_addr);
    return started ? &rows[started - 1] : NULL;
}

struct line_position line_row_position(const struct line_row *row)
{
    return (struct line_position){(uint32_t)(row->position >> LINE_BITS) % (1 << FILE_BITS),
                                  (uint32_t)row->position % (1 << LINE_BITS),
                                  (uint32_t)(row->position >> (LINE_BITS + FILE_BITS))};
}

void unit_release_lines(struct dwarf_unit *unit)
{
    if (unit->files) {
        vector_for_each (file, &unit->files->files)
            free(file->whole);
        vector_deinit(&unit->files->files);
        vector_deinit(&unit->files->directories);
    }
    if (unit->lines) {
        vector_deinit(&unit->lines->rows);
        vector_deinit(&unit->lines->sequences);
        vector_deinit(&unit->lines->bounds);
    }
    free(unit->files);
    free(unit->lines);
}
