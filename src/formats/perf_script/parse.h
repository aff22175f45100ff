/* The kinds of line that `perf script` prints. Which fields they have depends on perf's version and on -F.
 * Lines come trimmed, and results point into them. */
#pragma once
#include "base/cursor.h"

/* COMMAND [PID/]TID [CPU] TIME: PERIOD EVENT: REST */
struct script_header {
    struct bytes command, event, rest;
    int32_t pid, tid; /* Equal when the line has only one number. */
    uint64_t time_ns, period;
    bool has_ids, has_cpu, has_time, has_period;
    bool has_padded_frame; /* Only looked for in a header with no time. */
};

/* ADDRESS SYMBOL+OFFSET (MODULE) */
struct script_frame {
    struct bytes address;
    struct bytes symbol, module; /* Each is empty when unknown. */
    bool inlined;
};

/* FILE:LINE, under a frame. */
struct script_source_line {
    struct bytes file; /* Empty when perf did not find it. */
    uint32_t line;
    bool inlined;
};

bool script_parse_timed_header(struct bytes line, struct script_header *header);
/* Any line can be read as a header with no time, so the caller must judge the result. `line` keeps its indent. */
void script_parse_untimed_header(struct bytes line, struct script_header *header);
bool script_parse_frame(struct bytes line, struct script_frame *frame);
bool script_parse_source_line(struct bytes line, struct script_source_line *source);
/* Finds the frame that ends the header of a sample with no call chain. */
bool script_find_frame(struct bytes rest, struct script_frame *frame);
