/* Valgrind's callgrind format, of which cachegrind's is a subset: self cost by line or instruction, and calls from
 * one function to another with their inclusive cost. It holds no stacks. */
#pragma once
#include "formats/format.h"

enum { CALLGRIND_MOST_EVENTS = 64 };

#define CALLGRIND_FIRST_LINE "# callgrind format"
#define CALLGRIND_UNKNOWN "???"

/* Comments, which other readers skip, carry what the format cannot say. */

/* Whose costs follow: a number, then a name. Parts would say it too, but callgrind_annotate reads only one part. */
#define CALLGRIND_PROCESS_COMMENT "# costs of process"
#define CALLGRIND_THREAD_COMMENT "# costs of thread"
/* The current function's calls, calls made and total for each event, which recursion hides from the edges. */
#define CALLGRIND_TOTALS_COMMENT "# function totals:"
/* The next call's count is 1 only because readers take a count of 0 for self cost. */
#define CALLGRIND_UNCOUNTED_COMMENT "# not counted"
/* An event's long name is "NAME [UNIT]", or "NAME [UNIT, sampled]". */
#define CALLGRIND_SAMPLED_SUFFIX ", sampled"

struct error *callgrind_write(const struct export_request *request, FILE *out);
