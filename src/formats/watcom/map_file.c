/* Reads the map files of Watcom's linker. */
#include "formats/text_lines.h"
#include "formats/watcom/link_names.h"

enum part { PART_OTHER, PART_SEGMENTS, PART_SYMBOLS, PART_LINES };

struct code_range {
    uint64_t link_addr, end;
};

struct map_reader {
    struct profile *profile;
    struct link_space *space;
    struct link_names *names;
    struct map_facts *facts;
    enum part part;
    bool is_pe, adds_overlays;
    uint32_t overlay, file;
    uint64_t lowest_addr;
    VECTOR(struct code_range) code;
};

/* "0001:000000a9", "0001h:000001B6h" or, in a flat image, "00401095". */
static bool parse_address(const struct map_reader *reader, struct bytes word, uint64_t *link_addr)
{
    uint64_t numbers[2];
    size_t count = 0;
    for (; word.size && count < 2; count++) {
        struct bytes digits = bytes_take_until(&word, ':');
        digits.size -= bytes_end_with(digits, "h") || bytes_end_with(digits, "H");
        if (digits.size < 4 || digits.size > 8 || !bytes_to_number(digits, 16, &numbers[count]))
            return false;
    }
    if (count)
        *link_addr =
            count == 1 ? numbers[0] : link_address(reader->space, reader->overlay, (uint32_t)numbers[0], numbers[1]);
    return count && word.size == 0;
}

static void read_segment(struct map_reader *reader, struct bytes line)
{
    uint64_t size, start;
    if (!bytes_to_number(bytes_take_last_word(&line), 16, &size) || size > UINT32_MAX ||
        !parse_address(reader, bytes_take_last_word(&line), &start))
        return;
    bytes_take_word(&line);
    if (bytes_end_with(bytes_take_word(&line), "CODE") && size)
        vector_push(&reader->code, (struct code_range){start, start + size});
    reader->lowest_addr = MIN(reader->lowest_addr, start);
    if (!reader->overlay) {
        reader->facts->end = MAX(reader->facts->end, start + size);
    } else if (reader->adds_overlays) {
        struct overlay_section *section = &reader->space->overlays.items[reader->overlay - 1];
        uint64_t used = start + size - link_address(reader->space, reader->overlay, section->link_segment, 0);
        section->size = (uint32_t)MAX(section->size, MIN(roundup(used, PARAGRAPH), 1 << 20));
    }
}

static void read_symbol(struct map_reader *reader, struct bytes line)
{
    struct bytes address = bytes_take_word(&line);
    address.size -= address.size && strchr("*+s", address.data[address.size - 1]);
    uint64_t link_addr;
    if (parse_address(reader, address, &link_addr))
        link_names_add_function(reader->names, link_addr, UINT64_MAX, profile_intern_bytes(reader->profile, line),
                                reader->file);
}

/* "work.o(/src/work.c)" or "clib.lib(strlen)". */
static void read_module(struct map_reader *reader, struct bytes text)
{
    /* Either path may hold brackets of its own. */
    size_t start = text.size;
    for (int depth = 0; bytes_end_with(text, ")") && start > 0 && (depth > 0 || start == text.size);) {
        start--;
        depth += (text.data[start] == ')') - (text.data[start] == '(');
    }
    struct bytes source = start < text.size ? bytes_slice(text, start + 1, text.size - start - 2) : text;
    reader->file = profile_intern_bytes(reader->profile, source);
    id_map_set(&reader->space->overlay_of_source, reader->file, reader->overlay);
    reader->part = PART_SYMBOLS;
}

static void read_line_numbers(struct map_reader *reader, struct bytes text)
{
    uint64_t line, link_addr;
    while (bytes_to_number(bytes_take_word(&text), 10, &line) &&
           parse_address(reader, bytes_take_word(&text), &link_addr))
        link_names_add_line(reader->names, link_addr, reader->file, (uint32_t)line);
}

/* "2 address 0175:0000" */
static void begin_overlay(struct map_reader *reader, struct bytes text)
{
    uint64_t number, segment;
    reader->part = PART_OTHER;
    if (!bytes_to_number(bytes_take_word(&text), 10, &number) || number == 0 || number > MOST_OVERLAYS ||
        !bytes_take_prefix(&text, "address") || !bytes_to_number(bytes_take_until(&text, ':'), 16, &segment))
        return;
    reader->overlay = (uint32_t)number;
    if (!reader->adds_overlays)
        return;
    while (reader->space->overlays.count < number)
        vector_push(&reader->space->overlays, (struct overlay_section){});
    reader->space->overlays.items[number - 1].link_segment = (uint16_t)segment;
}

static void read_line(struct map_reader *reader, struct bytes line)
{
    if (bytes_start_with(line, "|")) {
        reader->part = bytes_contain(line, " Segments ") ? PART_SEGMENTS : PART_OTHER;
    } else if (bytes_take_prefix(&line, "Module:")) {
        read_module(reader, line);
    } else if (bytes_take_prefix(&line, "Line numbers for")) {
        reader->file = profile_intern_bytes(reader->profile, line);
        reader->part = PART_LINES;
    } else if (bytes_take_prefix(&line, "Overlay section")) {
        begin_overlay(reader, line);
    } else if (bytes_start_with(line, "creating ")) {
        reader->is_pe = bytes_contain(line, " PE ") || bytes_contain(line, "Windows NT");
    } else if (bytes_start_with(line, "s = ")) {
        reader->facts->has_statics = true;
    } else if (reader->part == PART_SEGMENTS) {
        read_segment(reader, line);
    } else if (reader->part == PART_SYMBOLS) {
        read_symbol(reader, line);
    } else if (reader->part == PART_LINES) {
        read_line_numbers(reader, line);
    }
}

static int compare_ranges(const void *a, const void *b)
{
    return COMPARE(((const struct code_range *)a)->link_addr, ((const struct code_range *)b)->link_addr);
}

/* The rows mix code and data, and have no sizes. */
static void keep_code_symbols(struct map_reader *reader)
{
    vector_sort(&reader->code, compare_ranges);
    vector_for_each (function, &reader->names->functions) {
        const struct code_range *range = vector_last_at_most(&reader->code, link_addr, function->link_addr);
        function->end = range ? range->end : 0;
    }
    vector_keep_if(function, &reader->names->functions, function->end > function->link_addr);
    vector_deinit(&reader->code);
}

bool watcom_map_read(struct profile *profile, struct bytes text, struct link_space *space, struct link_names *names,
                     struct map_facts *facts)
{
    AUTO_TEXT_LINES struct text_lines lines;
    text_lines_init(&lines, text);
    struct map_reader reader = {
        profile, space, names, facts, .adds_overlays = space->overlays.count == 0, .lowest_addr = UINT64_MAX};
    bool has_title = false;
    for (struct bytes line; text_lines_next(&lines, &line);) {
        if (has_title)
            read_line(&reader, line);
        has_title |= bytes_contain(line, "Linker Version");
    }
    keep_code_symbols(&reader);
    link_names_finish(names);
    if (reader.is_pe && !space->flat_base && reader.lowest_addr != UINT64_MAX)
        space->flat_base = reader.lowest_addr;
    return has_title;
}
