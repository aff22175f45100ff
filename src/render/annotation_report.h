/* Writes one function's annotation. */
#pragma once
#include "analysis/annotation.h"
#include "analysis/quality.h"
#include "render/table.h"

struct annotation_report {
    const struct annotation *annotation;
    const struct profile *profile;
    uint16_t metric;
    struct quality totals; /* Only its total and samples are used. */
    bool shows_source, shows_assembly;
    bool unfolded; /* People see cold stretches too. Scripts always do. */
};

void annotation_write_text(const struct annotation_report *report, const struct terminal *terminal);
/* In any format but text. */
void annotation_write_tables(const struct annotation_report *report, enum table_format format, FILE *out);
