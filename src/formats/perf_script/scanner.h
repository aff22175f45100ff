/* Gathers the lines of `perf script` text into samples. These come in batches, so that the reader can look ahead.
 * What a batch holds points into the text. */
#pragma once
#include "formats/perf_script/parse.h"
#include "formats/text_lines.h"

struct scanned_frame {
    struct script_frame text;
    struct bytes file; /* Empty when unknown. */
    uint32_t line;
    uint32_t hash; /* Of its symbol and module. */
};

struct scanned_sample {
    struct script_header header;
    size_t first_frame, frame_count; /* At least one, innermost first. */
    bool has_call_chain;
    bool lost_callers; /* A line in it was unreadable, and the frames after that were left out. */
};

struct script_batch {
    VECTOR(struct scanned_sample) samples;
    VECTOR(struct scanned_frame) frames;
    VECTOR(struct bytes) comments;
};

/* The most telling field that -F has left in the headers. With none, blank lines part the samples. */
enum header_form { HEADER_NONE, HEADER_BARE, HEADER_EVENT, HEADER_TIMED };

struct script_scanner {
    struct text_lines lines;
    struct script_batch batch;
    uint64_t lost_samples;

    enum header_form form;
    struct scanned_sample *sample; /* The one being read, or null. */
    bool names_modules, in_other_record;
    bool follows_blank;   /* The present line does. */
    bool has_gap;         /* A line in the sample was unreadable. */
    uint8_t chain_indent; /* Of the sample's frames; 0 until it has a call chain. */
};

bool script_recognize(const struct input *input);

void script_scanner_init(struct script_scanner *scanner, const struct input *input);
void script_scanner_deinit(struct script_scanner *scanner);
/* Replaces what the batch holds by the next part of the text. False when there is no more after that. */
bool script_scan(struct script_scanner *scanner);
