/* Long work says how far it is; src/cli decides whether anyone sees it. Any thread may report. */
#pragma once
#include "base/macros.h"

typedef void progress_handler(const char *activity, uint64_t done, uint64_t total);

void progress_set_handler(progress_handler *handler);
/* Costs a clock read, so call it once a megabyte, not once a record. `total` is 0 when unknown. */
void progress_report(const char *activity, uint64_t done, uint64_t total);
