/* Fills in the name of an output file, so that many runs can share one command line. */
#pragma once
#include "base/buffer.h"
#include "base/error.h"

/* Appends `pattern` with %p as Sonde's pid, %h as the host, %t as the time in UTC, %q{NAME} as that environment
 * variable and %% as a percent sign. */
struct error *output_name_expand(const char *pattern, struct buffer *out);
