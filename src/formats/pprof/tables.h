/* Everything in a pprof file but its samples. Locations and functions enter the profile when a sample
 * first refers to them. The tables borrow the input. */
#pragma once
#include "formats/pprof/schema.h"
#include "profile/profile.h"

struct pprof_table {
    VECTOR(struct bytes) messages;
    struct id_map rows_by_id; /* Empty when the ids are 1, 2, 3 and so on, as they usually are. */
};

struct pprof_placement {
    uint32_t module;
    uint64_t bias; /* An address less this is an offset in the module. */
};

struct pprof_function {
    uint32_t name, file, declared_file, line;
    uint32_t id; /* In the profile, for the module that last used it. */
};

struct pprof_tables {
    struct profile *profile;
    VECTOR(struct bytes) strings, sample_types;
    VECTOR(uint64_t) comments;
    uint64_t numbers[PPROF_FIELD_COUNT]; /* The top-level fields that are numbers. */
    struct pprof_table mappings, locations, functions;
    size_t intact_size; /* How much of the input is whole fields. */
    bool lacks_entries; /* Something referred to a string or function that is not there. */

    bool is_from_sonde;
    struct id_map first_files; /* By a function's name and start line. */
    uint32_t *interned, *location_of_row;
    struct pprof_function *function_of_row;
    VECTOR(struct pprof_placement) placements; /* For each mapping. */
    VECTOR(struct frame) frames;               /* Of the location being read. */
};

void pprof_tables_init(struct pprof_tables *tables, struct profile *profile, struct bytes input);
void pprof_tables_deinit(struct pprof_tables *tables);
struct bytes pprof_string(struct pprof_tables *tables, uint64_t index);
uint32_t pprof_add_location(struct pprof_tables *tables, uint32_t row);

/* NO_ID when there is none. */
static inline uint32_t pprof_table_find(const struct pprof_table *table, uint64_t id)
{
    if (table->rows_by_id.count)
        return id_map_find(&table->rows_by_id, id);
    return id - 1 < table->messages.count ? (uint32_t)id - 1 : NO_ID;
}

/* The profile's location for one of the file's; NO_ID when the file has none with that id. */
static inline uint32_t pprof_location(struct pprof_tables *tables, uint64_t id)
{
    uint32_t row = pprof_table_find(&tables->locations, id);
    if (UNLIKELY(row == NO_ID))
        return NO_ID;
    if (UNLIKELY(tables->location_of_row[row] == NO_ID))
        tables->location_of_row[row] = pprof_add_location(tables, row);
    return tables->location_of_row[row];
}
