#include "binary/dwarf/line_program.h"

#include <dwarf.h>

enum { BYTES_PER_BOOKMARK = 64 };

/* The registers, and the offset of the next operation. */
struct line_state {
    uint64_t elf_addr;
    size_t offset;
    struct line_position position;
};

struct bookmark_range {
    uint32_t first, count;
};

struct line_table {
    struct line_program program;
    VECTOR(struct line_state) bookmarks; /* Each is at a row, and every sequence has one at its first. */
    struct range_index sequences;        /* Each id is a place in `bookmarks_of`. */
    VECTOR(struct bookmark_range) bookmarks_of;
    struct line_state last_found;
};

enum line_event {
    EVENT_NONE,
    EVENT_ROW,
    EVENT_SEQUENCE_END, /* At the state's address. */
    EVENT_STEP_BACK,    /* To the state's address, though rows must rise within a sequence. */
    EVENT_PROGRAM_END,
};

static inline enum line_event run_extended(struct cursor operands, struct line_state *state)
{
    uint8_t opcode = cursor_u8(&operands);
    uint64_t before = state->elf_addr;
    if (opcode == DW_LNE_set_discriminator)
        state->position.discriminator = (uint32_t)cursor_varint(&operands);
    else if (opcode == DW_LNE_end_sequence)
        return EVENT_SEQUENCE_END;
    else if (opcode == DW_LNE_set_address)
        state->elf_addr = read_unsigned(&operands, (unsigned)MIN(cursor_remaining(&operands), 8));
    return state->elf_addr < before ? EVENT_STEP_BACK : EVENT_NONE;
}

static inline enum line_event run_standard(const struct line_program *program, uint8_t opcode, struct cursor *cursor,
                                           struct line_state *state)
{
    const uint64_t instruction_size = program->instruction_size;
    switch (opcode) {
    case 0:
        return run_extended(cursor_split(cursor, cursor_varint(cursor)), state);
    case DW_LNS_copy:
        return EVENT_ROW;
    case DW_LNS_advance_pc:
        state->elf_addr += cursor_varint(cursor) * instruction_size;
        break;
    case DW_LNS_advance_line:
        state->position.line += (uint32_t)read_signed_leb(cursor);
        break;
    case DW_LNS_set_file:
        state->position.file = (uint32_t)cursor_varint(cursor);
        break;
    case DW_LNS_const_add_pc:
        state->elf_addr += (UINT8_MAX - program->opcode_base) / program->line_range * instruction_size;
        break;
    case DW_LNS_fixed_advance_pc:
        state->elf_addr += cursor_u16(cursor);
        break;
    default:
        for (uint8_t count = program->operand_counts.data[opcode - 1]; count > 0; count--)
            cursor_varint(cursor);
    }
    return EVENT_NONE;
}

/* Runs to the next row or other event. */
static inline enum line_event run(const struct line_program *program, struct line_state *state)
{
    const uint8_t opcode_base = program->opcode_base, line_range = program->line_range;
    const uint64_t instruction_size = program->instruction_size;
    struct cursor cursor = {program->code.input, state->offset, program->code.big_endian};
    enum line_event event = EVENT_NONE;
    state->position.discriminator = 0;
    while (event == EVENT_NONE) {
        uint8_t opcode = cursor_u8(&cursor);
        if (cursor.failed)
            return EVENT_PROGRAM_END;
        if (opcode >= opcode_base) {
            uint8_t special = opcode - opcode_base;
            state->elf_addr += special / line_range * instruction_size;
            state->position.line += (uint32_t)(program->line_base + special % line_range);
            event = EVENT_ROW;
        } else if (opcode == DW_LNS_set_column) {
            cursor_varint(&cursor);
        } else if (opcode != DW_LNS_negate_stmt) {
            event = run_standard(program, opcode, &cursor, state);
        }
    }
    state->offset = cursor.offset;
    return event;
}

static void end_sequence(const struct dwarf *dwarf, struct line_table *table, size_t first_bookmark, uint64_t end)
{
    size_t count = table->bookmarks.count - first_bookmark;
    uint64_t start = count ? table->bookmarks.items[first_bookmark].elf_addr : end;
    if (!dwarf_code_is_kept(dwarf, start, end)) {
        table->bookmarks.count = first_bookmark;
        return;
    }
    range_index_add(&table->sequences, start, end, (uint32_t)table->bookmarks_of.count);
    vector_push(&table->bookmarks_of, (struct bookmark_range){(uint32_t)first_bookmark, (uint32_t)count});
}

__attribute__((flatten)) static void place_bookmarks(const struct dwarf *dwarf, struct line_table *table)
{
    const struct line_position first_position = {.file = 1, .line = 1};
    struct line_state state = {.position = first_position};
    const struct line_program program = table->program;
    size_t first_bookmark = 0, next_bookmark_offset = 0;
    for (;;) {
        uint64_t last_row_addr = state.elf_addr;
        enum line_event event = run(&program, &state);
        if (event == EVENT_PROGRAM_END)
            return;
        if (event != EVENT_ROW) {
            end_sequence(dwarf, table, first_bookmark, event == EVENT_STEP_BACK ? last_row_addr + 1 : state.elf_addr);
            first_bookmark = table->bookmarks.count;
            next_bookmark_offset = 0;
            if (event == EVENT_SEQUENCE_END)
                state = (struct line_state){0, state.offset, first_position};
        } else if (state.offset >= next_bookmark_offset) {
            vector_push(&table->bookmarks, state);
            next_bookmark_offset = state.offset + BYTES_PER_BOOKMARK;
        }
    }
}

struct line_table *line_table_create(const struct dwarf *dwarf, struct line_program program)
{
    struct line_table *table = memory_zeroed(1, sizeof *table);
    table->program = program;
    place_bookmarks(dwarf, table);
    range_index_finish(&table->sequences);
    return table;
}

void line_table_destroy(struct line_table *table)
{
    if (!table)
        return;
    vector_deinit(&table->bookmarks);
    vector_deinit(&table->sequences);
    vector_deinit(&table->bookmarks_of);
    free(table);
}

const struct range_index *line_table_sequences(const struct line_table *table)
{
    return &table->sequences;
}

/* From a row at or before the address to the last such row: of several at one address, the last counts. */
__attribute__((flatten)) static struct line_state run_up_to(const struct line_table *table, struct line_state row,
                                                            uint64_t elf_addr)
{
    for (struct line_state next = row; run(&table->program, &next) == EVENT_ROW && next.elf_addr <= elf_addr;)
        row = next;
    return row;
}

bool line_table_find(struct line_table *table, uint64_t elf_addr, struct line_position *out)
{
    const struct range *sequence = range_index_find(&table->sequences, elf_addr);
    if (!sequence)
        return false;
    struct bookmark_range own = table->bookmarks_of.items[sequence->id];
    const struct line_state *bookmarks = table->bookmarks.items + own.first, *last = &table->last_found;
    const struct line_state *start = array_last_at_most(bookmarks, own.count, sizeof *bookmarks, 0, elf_addr);
    if (!start)
        return false;
    bool is_last = start + 1 == table->bookmarks.items + table->bookmarks.count;
    bool last_is_nearer = last->offset > start->offset && (is_last || last->offset < start[1].offset);
    table->last_found = run_up_to(table, last_is_nearer && last->elf_addr <= elf_addr ? *last : *start, elf_addr);
    *out = table->last_found.position;
    return true;
}
