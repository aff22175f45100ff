/* Fills the flat tables of a report. Each function takes an empty table, whose text then borrows from the profile. */
#pragma once
#include "render/report_columns.h"

/* In the order of the choices of --by. */
enum report_by { BY_FUNCTION, BY_MODULE, BY_THREAD, BY_PROCESS, BY_FILE, BY_LINE, BY_ADDRESS, BY_SEGMENT };

/* Which rows to list, for drilling down. Zero-initialised, it keeps all. */
struct row_filter {
    const char *module;
    const char *file; /* A path, or its last parts. */
    bool by_function;
    uint32_t function;
    double min_share; /* Rows with less self cost are gathered into one. */
    size_t max_rows;  /* Only so many of the costliest; 0 for all. */
};

/* False for the tables that are about threads or memory instead of frames. */
bool report_grouping(enum report_by by, enum grouping *out);

/* Rows come in falling order of self cost. */
void report_table_fill(struct table *table, const struct profile *profile, uint16_t metric, enum report_by by,
                       const struct row_filter *filter);
/* The same, for a caller that has the sums. */
void report_table_fill_flat(struct table *table, const struct flat_profile *flat, const struct row_filter *filter);

/* The callers of a function, or else its callees. */
void report_table_fill_edges(struct table *table, const struct flat_profile *flat, const flat_edge_vector *edges,
                             uint32_t function, bool callers);
/* The functions that an exact source says never ran. */
void report_table_fill_never_run(struct table *table, const struct profile *profile, const struct row_filter *filter);
