/* Writes an instruction mix. */
#pragma once
#include "analysis/mix.h"
#include "render/table.h"

struct mix_report {
    const struct mix *mix;
    const struct profile *profile;
    uint16_t metric;
    enum mix_grouping grouping;
    enum mix_split split;
    size_t row_limit;  /* 0 writes all. In text that is split, it is for each part. */
    size_t part_limit; /* For text; 0 writes all. */
};

void mix_report_write(const struct mix_report *report, enum table_format format, FILE *out);
