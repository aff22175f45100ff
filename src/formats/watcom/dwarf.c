/* Watcom's dialect of DWARF 2, which a general reader gets wrong: it has segments, 2-byte addresses beside 4-byte
 * references, unpadded address ranges, and a line opcode that later versions gave another meaning. */
#include "binary/encoding.h"
#include "formats/watcom/link_names.h"

#include <dwarf.h>

enum { TRAILER_SIZE = 16, LINE_SET_SEGMENT = 4, LINE_SET_SEGMENT_VENDOR = 0x80 };

struct range {
    uint64_t unit_offset;
    uint32_t segment;
    uint64_t offset, size;
    size_t order;
};

struct dwarf_reader {
    struct profile *profile;
    const struct link_space *space;
    struct link_names *names;
    struct bytes info, abbreviations, lines, strings;
    bool big_endian;
    VECTOR(struct range) ranges; /* By unit. */
    uint64_t work_left;          /* Units may share tables; this keeps rereading them in proportion to the file. */
};

struct unit {
    struct dwarf_reader *reader;
    uint64_t offset;
    uint8_t address_size;
    const struct range *ranges, *ranges_end;
    uint32_t file, overlay;
    struct id_map abbreviations; /* From a code to its offset. */
    struct id_map type_names;    /* From an entry's offset to a string. */
};

struct entry {
    uint64_t tag, low, high, lines, containing_type;
    uint32_t segment;
    const char *name;
    bool has_low, has_lines;
};

static struct cursor cursor_in(const struct dwarf_reader *reader, struct bytes section, uint64_t offset)
{
    return (struct cursor){.input = bytes_slice(section, offset, SIZE_MAX), .big_endian = reader->big_endian};
}

static bool spend(struct dwarf_reader *reader, uint64_t work)
{
    reader->work_left -= MIN(work, reader->work_left);
    return reader->work_left > 0;
}

static int compare_ranges(const void *a, const void *b)
{
    const struct range *left = a, *right = b;
    return left->unit_offset != right->unit_offset ? COMPARE(left->unit_offset, right->unit_offset)
                                                   : COMPARE(left->order, right->order);
}

static void read_ranges(struct dwarf_reader *reader, struct bytes section)
{
    for (struct cursor sets = cursor_in(reader, section, 0); cursor_remaining(&sets);) {
        struct cursor set = cursor_split(&sets, cursor_u32(&sets));
        cursor_take(&set, 2);
        struct range range = {.unit_offset = cursor_u32(&set)};
        uint8_t address_size = cursor_u8(&set), segment_size = cursor_u8(&set);
        while (address_size && cursor_remaining(&set)) {
            range.offset = read_unsigned(&set, address_size);
            range.segment = (uint32_t)read_unsigned(&set, segment_size);
            range.size = read_unsigned(&set, address_size);
            range.order = reader->ranges.count;
            if (range.size && !set.failed)
                vector_push(&reader->ranges, range);
        }
    }
    vector_sort(&reader->ranges, compare_ranges);
}

/* In an overlay section a function's segment is wrongly 0, so a range of its unit with any segment may hold it. */
static const struct range *find_range(struct unit *unit, uint32_t segment, uint64_t offset)
{
    const struct range *found = nullptr;
    for (const struct range *range = unit->ranges; range != unit->ranges_end && spend(unit->reader, 1); range++) {
        if (offset - range->offset >= range->size)
            continue;
        if (range->segment == segment && (segment || !unit->overlay))
            return range;
        if (!found && !segment && (range->segment || !unit->overlay))
            found = range;
    }
    return found;
}

/* Nothing says which section a unit is in. The map does; failing that, the one section that its code fills or
 * fits. NO_ID when several could hold it. */
static uint32_t find_overlay(const struct unit *unit)
{
    const struct link_space *space = unit->reader->space;
    uint32_t mapped = id_map_find(&space->overlay_of_source, unit->file);
    if (mapped != NO_ID || unit->ranges == unit->ranges_end)
        return mapped == NO_ID ? 0 : mapped;
    uint64_t start = link_address(space, 0, unit->ranges->segment, unit->ranges->offset),
             end = start + unit->ranges->size;
    uint32_t fitting = 0, filled = 0;
    for (uint32_t number = 1; number <= space->overlays.count; number++) {
        const struct overlay_section *section = &space->overlays.items[number - 1];
        uint64_t section_start = (uint64_t)section->link_segment * PARAGRAPH,
                 section_end = section_start + section->size;
        if (start < section_start || end > section_end)
            continue;
        fitting = fitting ? NO_ID : number;
        if (start == section_start && roundup(end, PARAGRAPH) == section_end)
            filled = filled ? NO_ID : number;
    }
    return fitting == NO_ID && filled ? filled : fitting;
}

struct line_state {
    uint64_t offset, file, line;
    uint32_t segment;
};

static void read_file_entry(struct unit *unit, struct cursor *cursor, const char *name, id_vector *files)
{
    vector_push(files, profile_intern(unit->reader->profile, name));
    for (int i = 0; i < 3; i++)
        cursor_varint(cursor);
}

static void run_extended_opcode(struct unit *unit, struct cursor operands, struct line_state *state, id_vector *files)
{
    uint8_t opcode = cursor_u8(&operands);
    if (opcode == DW_LNE_end_sequence)
        *state = (struct line_state){.file = 1, .line = 1};
    else if (opcode == DW_LNE_set_address)
        state->offset = read_unsigned(&operands, (unsigned)cursor_remaining(&operands));
    else if (opcode == LINE_SET_SEGMENT || opcode == LINE_SET_SEGMENT_VENDOR)
        state->segment = (uint32_t)read_unsigned(&operands, (unsigned)cursor_remaining(&operands));
    else if (opcode == DW_LNE_define_file)
        read_file_entry(unit, &operands, cursor_string(&operands), files);
}

static void add_line(struct unit *unit, const struct line_state *state, const id_vector *files)
{
    struct dwarf_reader *reader = unit->reader;
    link_names_add_line(reader->names, link_address(reader->space, unit->overlay, state->segment, state->offset),
                        state->file - 1 < files->count ? files->items[state->file - 1] : unit->file,
                        (uint32_t)state->line);
}

static void read_lines(struct unit *unit, uint64_t offset)
{
    struct cursor rest = cursor_in(unit->reader, unit->reader->lines, offset);
    struct cursor program = cursor_split(&rest, cursor_u32(&rest));
    cursor_take(&program, 2);
    struct cursor header = cursor_split(&program, cursor_u32(&program));
    uint8_t instruction_size = cursor_u8(&header);
    cursor_take(&header, 1);
    int line_base = (int)(int8_t)cursor_u8(&header);
    uint8_t line_range = cursor_u8(&header), opcode_base = cursor_u8(&header);
    struct bytes operand_counts = cursor_take(&header, opcode_base - 1U);
    if (header.failed || line_range == 0 || !spend(unit->reader, program.input.size))
        return;
    while (*cursor_string(&header))
        continue;
    AUTO_VECTOR id_vector files = {};
    for (const char *name; *(name = cursor_string(&header));)
        read_file_entry(unit, &header, name, &files);

    for (struct line_state state = {.file = 1, .line = 1}; cursor_remaining(&program);) {
        unsigned opcode = cursor_u8(&program);
        if (opcode >= opcode_base) {
            state.offset += (opcode - opcode_base) / line_range * instruction_size;
            state.line += (uint64_t)(line_base + (int)((opcode - opcode_base) % line_range));
            add_line(unit, &state, &files);
        } else if (opcode == 0) {
            run_extended_opcode(unit, cursor_split(&program, cursor_varint(&program)), &state, &files);
        } else if (opcode == DW_LNS_copy) {
            add_line(unit, &state, &files);
        } else if (opcode == DW_LNS_advance_pc) {
            state.offset += cursor_varint(&program) * instruction_size;
        } else if (opcode == DW_LNS_advance_line) {
            state.line += read_signed_leb(&program);
        } else if (opcode == DW_LNS_set_file) {
            state.file = cursor_varint(&program);
        } else if (opcode == DW_LNS_const_add_pc) {
            state.offset += (255U - opcode_base) / line_range * instruction_size;
        } else if (opcode == DW_LNS_fixed_advance_pc) {
            state.offset += cursor_u16(&program);
        } else {
            for (unsigned i = 0; i < operand_counts.data[opcode - 1]; i++)
                cursor_varint(&program);
        }
    }
}

static void index_abbreviations(struct unit *unit, uint64_t offset)
{
    struct cursor table = cursor_in(unit->reader, unit->reader->abbreviations, offset);
    for (uint64_t code; (code = cursor_varint(&table)) && spend(unit->reader, 1);) {
        id_map_intern(&unit->abbreviations, code, (uint32_t)(offset + table.offset));
        cursor_varint(&table);
        cursor_u8(&table);
        for (bool more = true; more && spend(unit->reader, 1);) {
            uint64_t attribute = cursor_varint(&table), form = cursor_varint(&table);
            more = attribute || form;
        }
    }
}

/* A block that holds a segment gives that. */
static uint64_t read_value(const struct unit *unit, struct cursor *data, uint64_t form, const char **text)
{
    static const uint8_t sizes[] = {[DW_FORM_data1] = 1,  [DW_FORM_flag] = 1,     [DW_FORM_ref1] = 1,
                                    [DW_FORM_block1] = 1, [DW_FORM_data2] = 2,    [DW_FORM_ref2] = 2,
                                    [DW_FORM_block2] = 2, [DW_FORM_data4] = 4,    [DW_FORM_ref4] = 4,
                                    [DW_FORM_block4] = 4, [DW_FORM_ref_addr] = 4, [DW_FORM_strp] = 4,
                                    [DW_FORM_data8] = 8,  [DW_FORM_ref8] = 8,     [DW_FORM_ref_udata] = 0};
    if (form == DW_FORM_indirect)
        form = cursor_varint(data);
    data->failed |= form == 0 || form >= ARRAY_COUNT(sizes);
    if (data->failed)
        return 0;
    if (form == DW_FORM_string) {
        *text = cursor_string(data);
        return 0;
    }
    size_t size = form == DW_FORM_addr ? unit->address_size : sizes[form];
    uint64_t value = size ? read_unsigned(data, (unsigned)size) : cursor_varint(data);
    if (form == DW_FORM_strp) {
        struct cursor strings = cursor_in(unit->reader, unit->reader->strings, value);
        *text = cursor_string(&strings);
    } else if (form == DW_FORM_block || form == DW_FORM_block1 || form == DW_FORM_block2 || form == DW_FORM_block4) {
        struct cursor block = cursor_split(data, value);
        return cursor_u8(&block) == DW_OP_const2u ? cursor_u16(&block) : 0;
    }
    return form >= DW_FORM_ref1 ? unit->offset + value : value;
}

static void read_entry(const struct unit *unit, struct cursor *data, uint32_t abbreviation, struct entry *entry)
{
    struct cursor layout = cursor_in(unit->reader, unit->reader->abbreviations, abbreviation);
    *entry = (struct entry){.tag = cursor_varint(&layout), .name = ""};
    cursor_u8(&layout);
    for (uint64_t attribute; !data->failed && (attribute = cursor_varint(&layout));) {
        const char *text = "";
        uint64_t value = read_value(unit, data, cursor_varint(&layout), &text);
        entry->has_low |= attribute == DW_AT_low_pc;
        entry->has_lines |= attribute == DW_AT_stmt_list;
        if (attribute == DW_AT_name)
            entry->name = text;
        else if (attribute == DW_AT_low_pc)
            entry->low = value;
        else if (attribute == DW_AT_high_pc)
            entry->high = value;
        else if (attribute == DW_AT_segment)
            entry->segment = (uint32_t)value;
        else if (attribute == DW_AT_stmt_list)
            entry->lines = value;
        else if (attribute == DW_AT_containing_type)
            entry->containing_type = value;
    }
}

static void add_function(struct unit *unit, const struct entry *entry)
{
    struct dwarf_reader *reader = unit->reader;
    const struct range *range = find_range(unit, entry->segment, entry->low);
    /* A label, from a unit that the linker made, has no end of its own. */
    uint64_t high = entry->tag == DW_TAG_subprogram ? entry->high : range ? range->offset + range->size : 0;
    uint32_t segment = range ? range->segment : entry->segment;
    uint32_t class_name = id_map_find(&unit->type_names, entry->containing_type);
    if (class_name != NO_ID && !spend(reader, profile_bytes(reader->profile, class_name).size))
        return;
    AUTO_FREE char *name = class_name == NO_ID
                               ? memory_printf("%s", entry->name)
                               : memory_printf("%s::%s", profile_text(reader->profile, class_name), entry->name);
    link_names_add_function(reader->names, link_address(reader->space, unit->overlay, segment, entry->low),
                            link_address(reader->space, unit->overlay, segment, high),
                            profile_intern(reader->profile, name), unit->file);
}

static void read_entries(struct unit *unit, struct cursor data)
{
    bool has_subprograms = false;
    while (cursor_remaining(&data) && unit->overlay != NO_ID) {
        uint64_t offset = unit->offset + 4 + data.offset, code = cursor_varint(&data);
        if (code == 0)
            continue;
        struct entry entry;
        uint32_t abbreviation = id_map_find(&unit->abbreviations, code);
        if (abbreviation == NO_ID)
            return;
        read_entry(unit, &data, abbreviation, &entry);
        has_subprograms |= entry.tag == DW_TAG_subprogram && entry.has_low;
        if (data.failed || !spend(unit->reader, strlen(entry.name)))
            return;
        if (entry.tag == DW_TAG_compile_unit) {
            unit->file = profile_intern(unit->reader->profile, entry.name);
            unit->overlay = unit->reader->space->overlaid ? find_overlay(unit) : 0;
            if (entry.has_lines && unit->overlay != NO_ID)
                read_lines(unit, entry.lines);
        } else if ((entry.tag == DW_TAG_class_type || entry.tag == DW_TAG_structure_type) && *entry.name) {
            id_map_set(&unit->type_names, offset, profile_intern(unit->reader->profile, entry.name));
        } else if (entry.has_low &&
                   (entry.tag == DW_TAG_subprogram || (entry.tag == DW_TAG_label && !has_subprograms))) {
            add_function(unit, &entry); /* Beside real functions, a label is only the target of a goto. */
        }
    }
}

static void read_units(struct dwarf_reader *reader)
{
    const struct range *range = reader->ranges.items, *last = range ? range + reader->ranges.count : nullptr;
    for (struct cursor units = cursor_in(reader, reader->info, 0); cursor_remaining(&units) && reader->work_left;) {
        struct unit unit = {reader, units.offset};
        struct cursor data = cursor_split(&units, cursor_u32(&units));
        while (range != last && range->unit_offset < unit.offset)
            range++;
        for (unit.ranges = range; range != last && range->unit_offset == unit.offset;)
            range++;
        unit.ranges_end = range;
        cursor_take(&data, 2);
        index_abbreviations(&unit, cursor_u32(&data));
        unit.address_size = cursor_u8(&data);
        read_entries(&unit, data);
        id_map_deinit(&unit.abbreviations);
        id_map_deinit(&unit.type_names);
    }
}

/* Other programs than ELF ones, and .sym files, end with an ELF file and a trailer that gives its size. */
static struct bytes find_elf(struct bytes file)
{
    for (size_t end = file.size; end >= TRAILER_SIZE;) {
        struct cursor trailer = {.input = bytes_slice(file, end - TRAILER_SIZE, TRAILER_SIZE)};
        bool is_trailer = memcmp(cursor_take(&trailer, 4).data, "TIS", 4) == 0, is_dwarf = cursor_u64(&trailer) == 0;
        uint32_t size = cursor_u32(&trailer);
        if (!is_trailer || size < TRAILER_SIZE || size > end)
            break;
        end -= size;
        if (is_dwarf)
            return bytes_slice(file, end, size);
    }
    return file;
}

static struct bytes contents_of(const struct image *image, const char *name)
{
    const struct binary_section *section = image_section(image, name);
    return section && section->compression == SECTION_PLAIN ? section->contents : (struct bytes){};
}

bool watcom_dwarf_read(struct profile *profile, struct bytes file, const struct link_space *space,
                       struct link_names *names)
{
    struct bytes elf = find_elf(file);
    if (!bytes_start_with(elf, "\177ELF"))
        return false;
    struct image *image = nullptr;
    struct error *error =
        image_open_memory(memcpy(memory_resize(nullptr, 1, elf.size), elf.data, elf.size), elf.size, "", &image);
    error_destroy(error);
    if (error)
        return false;
    struct dwarf_reader reader = {profile,
                                  space,
                                  names,
                                  contents_of(image, ".debug_info"),
                                  contents_of(image, ".debug_abbrev"),
                                  contents_of(image, ".debug_line"),
                                  contents_of(image, ".debug_str"),
                                  image->layout.big_endian,
                                  .work_left = 100 * (uint64_t)elf.size};
    /* An ELF program may come from another compiler, whose DWARF is for the usual reader. */
    bool is_watcom = reader.info.size && (elf.data != file.data || image->layout.segments.count == 0 ||
                                          image_section(image, ".WATCOM_references") ||
                                          memmem(reader.info.data, reader.info.size, " WATCOM", 8));
    if (is_watcom) {
        read_ranges(&reader, contents_of(image, ".debug_aranges"));
        read_units(&reader);
        link_names_finish(names);
    }
    vector_deinit(&reader.ranges);
    image_destroy(image);
    return is_watcom;
}
