/* The columns that the tables of a report share. */
#pragma once
#include "analysis/flat_profile.h"
#include "render/table.h"

/* The numbers of the first columns, which report_columns_add puts in an empty table. */
enum report_column {
    REPORT_NAME,
    REPORT_MODULE,
    REPORT_SELF_SHARE,
    REPORT_SELF,
    REPORT_TOTAL_SHARE,
    REPORT_TOTAL,
    REPORT_CALLS,
    REPORT_TOTAL_MEAN,
    REPORT_TOTAL_MAX,
    REPORT_TOTAL_MIN,
    REPORT_CALLS_MADE,
    REPORT_SELF_MEAN,
    REPORT_SELF_MAX,
    REPORT_SELF_MIN,
    REPORT_SAMPLES,
    REPORT_FUNCTION,
    REPORT_FILE,
    REPORT_LINE,
    REPORT_ADDRESS,
    REPORT_INLINED,
};

/* What a profile can say about each row. */
struct report_scope {
    const struct profile *profile;
    uint16_t metric;
    int64_t total;
    bool has_samples, has_totals, has_calls, has_call_extremes;
};

struct report_scope report_scope_of(const struct flat_profile *flat);
void report_columns_add(struct table *table, const struct report_scope *scope, const char *name_title,
                        enum column_kind name_kind);
/* Titles the names as the grouping has them. */
void report_columns_add_grouped(struct table *table, const struct report_scope *scope, enum grouping grouping);

void report_set_total(struct table *table, size_t row, const struct report_scope *scope, int64_t total);
/* Sets each figure that the scope has. */
void report_set_figures(struct table *table, size_t row, const struct report_scope *scope,
                        const struct flat_row *figures);
/* For a row that stands for no key. */
void report_set_name(struct table *table, size_t row, const char *name);
/* Sets the name and the place of one key. */
void report_set_identity(struct table *table, size_t row, const struct frame_keys *keys, uint32_t key);

/* Adds a column for each of the source's own figures about owners of one kind. `row_of_owner` may hold NO_ID. */
void report_add_source_figures(struct table *table, const struct profile *profile, enum figure_owner kind,
                               const uint32_t *row_of_owner);
