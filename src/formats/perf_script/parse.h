/* The kinds of line that `perf script` prints. Which fields they have depends on perf's version and on -F.
 * Lines come trimmed, and results point into them. */
#pragma once
#include "base/cursor.h"

/* COMMAND [PID/]TID [CPU] TIME: PERIOD EVENT: REST */
struct script_header {
    struct bytes command, event, rest;
    int32_t pid, tid; /* Equal when the line has only one number. */
    uint64_t time_ns, period;
    bool has_time, has_period;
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

bool script_parse_header(struct bytes line, struct script_header *header);
/* A header with neither time nor event, which is so little that many other lines look like one. */
bool script_parse_bare_header(struct bytes line, struct script_header *header);
bool script_parse_frame(struct bytes line, struct script_frame *frame);
bool script_parse_source_line(struct bytes line, struct script_source_line *source);
/* Finds the frame that ends the header of a sample with no call chain. */
bool script_find_frame(struct bytes rest, struct script_frame *frame);
