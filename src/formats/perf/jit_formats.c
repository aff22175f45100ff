#include "formats/perf/jit_formats.h"

#include "base/words.h"

enum { DUMP_MAGIC = 0x4a695444, DUMP_HEADER_SIZE = 40, DUMP_RECORD_HEADER_SIZE = 16, DUMP_COUNTER_TIMES = 1 };
enum { DUMP_LOAD, DUMP_MOVE, DUMP_LINES };

static bool take_hex(struct bytes *line, uint64_t *value)
{
    struct bytes word = bytes_take_word(line);
    bytes_take_prefix(&word, "0x");
    return bytes_to_number(word, 16, value);
}

static void parse_map_line(struct jit_code *jit, struct bytes line, uint64_t time)
{
    struct jit_function function = {.time = time};
    line = bytes_trim(line);
    if (!take_hex(&line, &function.runtime_addr) || !take_hex(&line, &function.size) || line.size == 0)
        return;
    function.name = string_table_intern(&jit->strings, line);
    jit_code_add(jit, JIT_FROM_MAP, function);
}

size_t jit_map_parse(struct jit_code *jit, struct bytes text, uint64_t time, bool is_final)
{
    size_t used = 0;
    while (used < text.size) {
        const uint8_t *newline = memchr(text.data + used, '\n', text.size - used);
        if (!newline && !is_final)
            break;
        size_t end = newline ? (size_t)(newline + 1 - text.data) : text.size;
        parse_map_line(jit, bytes_slice(text, used, end - used), time);
        used = end;
    }
    return used;
}

void jit_dump_parser_deinit(struct jit_dump_parser *parser)
{
    id_map_deinit(&parser->functions_by_index);
    vector_deinit(&parser->waiting_lines);
}

static size_t parse_header(struct jit_dump_parser *parser, struct bytes bytes)
{
    if (bytes.size < DUMP_HEADER_SIZE)
        return 0;
    struct cursor header = {.input = bytes, .big_endian = bytes.data[0] == DUMP_MAGIC >> 24};
    uint32_t magic = cursor_u32(&header);
    cursor_u32(&header);
    uint32_t size = cursor_u32(&header);
    cursor_take(&header, 12);
    uint64_t time = cursor_u64(&header);
    parser->is_untimed = cursor_u64(&header) & DUMP_COUNTER_TIMES;
    parser->is_damaged = magic != DUMP_MAGIC || size < DUMP_HEADER_SIZE;
    if (parser->is_damaged || size > bytes.size)
        return 0;
    parser->has_header = true;
    parser->big_endian = header.big_endian;
    if (!parser->knows_clock)
        parser->clock_origin = time;
    return size;
}

static uint64_t profile_time(const struct jit_dump_parser *parser, uint64_t time)
{
    if (parser->is_untimed || time + parser->profile_origin < parser->clock_origin)
        return 0;
    return time + parser->profile_origin - parser->clock_origin;
}

static int compare_lines(const void *a, const void *b)
{
    return COMPARE(((const struct jit_line *)a)->offset, ((const struct jit_line *)b)->offset);
}

static void parse_lines(struct jit_dump_parser *parser, struct jit_code *jit, struct cursor body)
{
    parser->waiting_lines.count = 0;
    parser->waiting_addr = cursor_u64(&body);
    for (uint64_t count = cursor_u64(&body); count; count--) {
        uint64_t offset = cursor_u64(&body) - parser->waiting_addr;
        struct jit_line line = {(uint32_t)offset, cursor_u32(&body)};
        cursor_u32(&body);
        const char *file = cursor_string(&body);
        if (body.failed)
            break;
        bool repeats_file = strcmp(file, "\xff") == 0 && parser->waiting_lines.count;
        line.file = repeats_file ? vector_last(&parser->waiting_lines)->file
                                 : string_table_intern(&jit->strings, bytes_of_string(file));
        vector_push(&parser->waiting_lines, line);
    }
    vector_sort(&parser->waiting_lines, compare_lines);
}

static void parse_load(struct jit_dump_parser *parser, struct jit_code *jit, struct cursor body, uint64_t time)
{
    struct jit_function function = {.time = time, .first_line = (uint32_t)jit->lines.count};
    cursor_take(&body, 16);
    function.runtime_addr = cursor_u64(&body);
    function.size = cursor_u64(&body);
    uint64_t index = cursor_u64(&body);
    function.name = string_table_intern(&jit->strings, bytes_of_string(cursor_string(&body)));
    if (body.failed)
        return;
    struct bytes code = cursor_take(&body, function.size);
    if (code.size)
        function.code = (struct bytes){(const uint8_t *)arena_copy(&jit->arena, code), code.size};
    if (parser->waiting_addr == function.runtime_addr) {
        vector_for_each (line, &parser->waiting_lines)
            vector_push(&jit->lines, *line);
        function.line_count = (uint32_t)parser->waiting_lines.count;
        parser->waiting_lines.count = 0;
    }
    id_map_set(&parser->functions_by_index, index, jit_code_add(jit, JIT_FROM_DUMP, function));
}

static void parse_move(struct jit_dump_parser *parser, struct jit_code *jit, struct cursor body, uint64_t time)
{
    cursor_take(&body, 24);
    uint64_t new_addr = cursor_u64(&body);
    cursor_u64(&body);
    uint32_t id = id_map_find(&parser->functions_by_index, cursor_u64(&body));
    if (body.failed || id == NO_ID)
        return;
    struct jit_function function = jit->functions.items[id];
    function.runtime_addr = new_addr;
    function.time = time;
    jit_code_add(jit, JIT_FROM_DUMP, function);
}

size_t jit_dump_parse(struct jit_dump_parser *parser, struct jit_code *jit, struct bytes bytes)
{
    size_t used = parser->has_header ? 0 : parse_header(parser, bytes);
    while (parser->has_header && !parser->is_damaged && bytes.size - used >= DUMP_RECORD_HEADER_SIZE) {
        struct cursor record = {.input = bytes_slice(bytes, used, UINT64_MAX), .big_endian = parser->big_endian};
        uint32_t type = cursor_u32(&record), size = cursor_u32(&record);
        uint64_t time = profile_time(parser, cursor_u64(&record));
        parser->is_damaged = size < DUMP_RECORD_HEADER_SIZE;
        struct cursor body = cursor_split(&record, (uint64_t)size - DUMP_RECORD_HEADER_SIZE);
        if (body.failed)
            break;
        if (type == DUMP_LOAD)
            parse_load(parser, jit, body, time);
        else if (type == DUMP_MOVE)
            parse_move(parser, jit, body, time);
        else if (type == DUMP_LINES)
            parse_lines(parser, jit, body);
        parser->latest_time = MAX(parser->latest_time, time);
        used += size;
    }
    return used;
}
