/* What stands around every table: what was measured, and how far to trust it. */
#pragma once
#include "analysis/quality.h"
#include "render/json.h"
#include "render/text.h"

/* One line: the command, and the metric's total. */
void summary_print_heading(const struct terminal *terminal, const struct profile *profile, uint16_t metric,
                           const struct quality *quality);
/* The shares of whole stacks and of names, lost samples, the cause and cure of each shortfall, and the notes.
 * Unless `complete`, slight shortfalls and the places searched are left out. */
void summary_print_verdict(const struct terminal *terminal, const struct profile *profile, uint16_t metric,
                           const struct quality *quality, bool complete);
/* The heading, the top functions and the verdict: what a measuring command ends with. */
void summary_print(const struct terminal *terminal, const struct profile *profile);

/* The members "metric", "unit", "total" and, if it is known, "samples". */
void summary_write_json_totals(struct json *json, const struct profile *profile, uint16_t metric,
                               const struct quality *quality);
/* The members "quality" and "notes". */
void summary_write_json_verdict(struct json *json, const struct profile *profile, const struct quality *quality);
