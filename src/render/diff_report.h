/* Writes the comparison of two profiles. */
#pragma once
#include "analysis/diff.h"
#include "render/table.h"

struct diff_report {
    const struct diff *diff;
    size_t row_limit;  /* 0 writes all. */
    const char *sort;  /* A column's key, or null. */
    double fail_above; /* A share; negative when there is no limit. */
};

struct error *diff_report_write(const struct diff_report *report, enum table_format format, FILE *out);

/* The growth of the whole, where 1 is a doubling; infinite if it grew from nothing. */
double diff_growth(const struct diff *diff);
bool diff_exceeds(const struct diff *diff, double limit);
/* A few sentences on what changed, with no name in them. The caller frees it. */
char *diff_verdict(const struct diff *diff);
