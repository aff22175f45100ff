#include "formats/pprof/tables.h"

#include "formats/interchange.h"
#include "formats/protobuf.h"
#include "formats/text_lines.h"

#include <limits.h>

enum { MOST_BUILD_ID_DIGITS = 128 };

static uint64_t id_of(struct bytes message)
{
    uint64_t fields[PPROF_ID + 1];
    protobuf_read_numbers(message, fields, ARRAY_COUNT(fields));
    return fields[PPROF_ID];
}

static void index_table(struct pprof_table *table)
{
    size_t in_order = 0;
    while (in_order < table->messages.count && id_of(table->messages.items[in_order]) == in_order + 1)
        in_order++;
    for (uint32_t row = 0; in_order < table->messages.count && row < table->messages.count; row++)
        id_map_intern(&table->rows_by_id, id_of(table->messages.items[row]), row);
}

static void collect_comments(struct pprof_tables *tables, const struct protobuf_field *field)
{
    if (field->type != WIRE_BYTES)
        vector_push(&tables->comments, field->value);
    for (struct cursor packed = {.input = field->bytes}; cursor_remaining(&packed);)
        vector_push(&tables->comments, cursor_varint(&packed));
}

static void collect_fields(struct pprof_tables *tables, struct bytes input)
{
    struct cursor message = {.input = input};
    for (struct protobuf_field field; protobuf_next(&message, &field); tables->intact_size = message.offset) {
        if (field.number == PPROF_SAMPLE_TYPE)
            vector_push(&tables->sample_types, field.bytes);
        else if (field.number == PPROF_MAPPING)
            vector_push(&tables->mappings.messages, field.bytes);
        else if (field.number == PPROF_LOCATION)
            vector_push(&tables->locations.messages, field.bytes);
        else if (field.number == PPROF_FUNCTION)
            vector_push(&tables->functions.messages, field.bytes);
        else if (field.number == PPROF_STRING)
            vector_push(&tables->strings, field.bytes);
        else if (field.number == PPROF_COMMENT)
            collect_comments(tables, &field);
        else if (field.number < PPROF_FIELD_COUNT)
            tables->numbers[field.number] = field.value;
    }
}

struct bytes pprof_string(struct pprof_tables *tables, uint64_t index)
{
    if (index < tables->strings.count)
        return tables->strings.items[index];
    tables->lacks_entries = true;
    return (struct bytes){};
}

/* Many entries may name one long string, which is hashed only for the first. */
static uint32_t intern(struct pprof_tables *tables, uint64_t index)
{
    struct bytes text = pprof_string(tables, index);
    if (text.size && tables->interned[index] == NO_ID)
        tables->interned[index] = profile_intern_bytes(tables->profile, text);
    return text.size ? tables->interned[index] : 0;
}

static void read_functions(struct pprof_tables *tables)
{
    size_t count = tables->functions.messages.count;
    tables->function_of_row = memory_zeroed(count, sizeof *tables->function_of_row);
    const struct pprof_function *continued = nullptr;
    for (size_t row = 0; row < count; row++) {
        uint64_t fields[PPROF_FUNCTION_FIELD_COUNT];
        protobuf_read_numbers(tables->functions.messages.items[row], fields, ARRAY_COUNT(fields));
        uint64_t name = fields[PPROF_FUNCTION_NAME], system_name = fields[PPROF_FUNCTION_SYSTEM_NAME];
        struct pprof_function *function = &tables->function_of_row[row];
        *function = (struct pprof_function){.name = intern(tables, name ? name : system_name),
                                            .file = intern(tables, fields[PPROF_FUNCTION_FILE]),
                                            .line = (uint32_t)fields[PPROF_FUNCTION_START_LINE],
                                            .id = NO_ID};
        if (system_name)
            continued = function;
        else if (continued && continued->name != function->name)
            continued = nullptr;
        function->declared_file = (continued ? continued : function)->file;
    }
}

/* Go's own build ids are not hexadecimal, and are not what a binary is found by. */
static void decode_build_id(struct bytes hex, struct buffer *out)
{
    for (size_t at = 0; at < hex.size; at += 2) {
        uint64_t byte;
        if (hex.size % 2 || hex.size > MOST_BUILD_ID_DIGITS || !bytes_to_number(bytes_slice(hex, at, 2), 16, &byte)) {
            out->count = 0;
            return;
        }
        vector_push(out, (uint8_t)byte);
    }
}

static void read_mappings(struct pprof_tables *tables)
{
    struct profile *profile = tables->profile;
    vector_for_each (message, &tables->mappings.messages) {
        uint64_t fields[PPROF_MAPPING_FIELD_COUNT];
        protobuf_read_numbers(*message, fields, ARRAY_COUNT(fields));
        AUTO_VECTOR struct buffer build_id = {};
        decode_build_id(pprof_string(tables, fields[PPROF_MAPPING_BUILD_ID]), &build_id);
        struct bytes path = bytes_slice(pprof_string(tables, fields[PPROF_MAPPING_PATH]), 0, PATH_MAX);
        size_t known_modules = profile->modules.count;
        uint32_t module = interchange_module(profile, interned_text(profile, path), buffer_bytes(&build_id));
        uint64_t start = fields[PPROF_MAPPING_START], offset = fields[PPROF_MAPPING_FILE_OFFSET];
        if (module >= known_modules)
            profile->modules.items[module].offsets_are_addresses = start == offset;
        vector_push(&tables->placements, (struct pprof_placement){module, start - offset});
    }
}

void pprof_tables_init(struct pprof_tables *tables, struct profile *profile, struct bytes input)
{
    *tables = (struct pprof_tables){.profile = profile};
    collect_fields(tables, input);
    tables->interned = memory_no_ids(tables->strings.count);
    tables->location_of_row = memory_no_ids(tables->locations.messages.count);
    index_table(&tables->mappings);
    index_table(&tables->locations);
    index_table(&tables->functions);
    read_mappings(tables);
    read_functions(tables);
}

static void table_deinit(struct pprof_table *table)
{
    vector_deinit(&table->messages);
    id_map_deinit(&table->rows_by_id);
}

void pprof_tables_deinit(struct pprof_tables *tables)
{
    table_deinit(&tables->mappings);
    table_deinit(&tables->locations);
    table_deinit(&tables->functions);
    id_map_deinit(&tables->first_files);
    vector_deinit(&tables->strings);
    vector_deinit(&tables->sample_types);
    vector_deinit(&tables->comments);
    vector_deinit(&tables->placements);
    vector_deinit(&tables->frames);
    free(tables->interned);
    free(tables->location_of_row);
    free(tables->function_of_row);
}

/* Symbolizers make an entry for each file that a native function has lines in, its inlined code's among them. */
static uint32_t declared_file_of(struct pprof_tables *tables, const struct pprof_function *function, bool is_native)
{
    return is_native && !tables->is_from_sonde
               ? id_map_intern(&tables->first_files, id_pair(function->name, function->line), function->declared_file)
               : function->declared_file;
}

/* Adds a frame outside those so far, unless its function has no name. */
static void read_line(struct pprof_tables *tables, struct bytes message, uint32_t module, bool is_native)
{
    uint64_t fields[PPROF_LINE_FIELD_COUNT];
    protobuf_read_numbers(message, fields, ARRAY_COUNT(fields));
    uint32_t row = pprof_table_find(&tables->functions, fields[PPROF_LINE_FUNCTION]);
    tables->lacks_entries |= row == NO_ID && fields[PPROF_LINE_FUNCTION];
    if (row == NO_ID || !tables->function_of_row[row].name)
        return;
    struct profile *profile = tables->profile;
    struct pprof_function *function = &tables->function_of_row[row];
    if (function->id == NO_ID || profile->functions.items[function->id].module != module)
        function->id =
            profile_function(profile, (struct function){.name = function->name,
                                                        .module = module,
                                                        .file = declared_file_of(tables, function, is_native),
                                                        .line = function->line});
    uint64_t line = fields[PPROF_LINE_NUMBER];
    vector_push(&tables->frames,
                (struct frame){function->id, function->file, line > INT32_MAX ? 0 : (uint32_t)line, .inlined = true});
}

uint32_t pprof_add_location(struct pprof_tables *tables, uint32_t row)
{
    struct profile *profile = tables->profile;
    struct cursor message = {.input = tables->locations.messages.items[row]};
    uint64_t fields[PPROF_LOCATION_FIELD_COUNT];
    protobuf_read_numbers(message.input, fields, ARRAY_COUNT(fields));
    uint32_t mapping = pprof_table_find(&tables->mappings, fields[PPROF_LOCATION_MAPPING]);
    struct pprof_placement placement = mapping == NO_ID
                                           ? (struct pprof_placement){profile_module(profile, "", (struct bytes){})}
                                           : tables->placements.items[mapping];
    uint64_t address = fields[PPROF_LOCATION_ADDRESS], offset = address ? address - placement.bias : 0;

    tables->frames.count = 0;
    for (struct protobuf_field field; protobuf_next(&message, &field);)
        if (field.number == PPROF_LOCATION_LINE)
            read_line(tables, field.bytes, placement.module, address != 0);
    if (tables->frames.count == 0)
        return profile_location(
            profile, mapping == NO_ID ? profile_module(profile, "[unknown]", (struct bytes){}) : placement.module,
            offset, LOCATION_EXECUTING);
    vector_last(&tables->frames)->inlined = false;
    vector_reverse(&tables->frames);
    uint32_t location =
        profile_add_location(profile, (struct location){.offset = offset,
                                                        .address = offset,
                                                        .module = placement.module,
                                                        .kind = address ? LOCATION_EXECUTING : LOCATION_SOURCE});
    profile_set_frames(profile, location, tables->frames.items, tables->frames.count);
    return location;
}
