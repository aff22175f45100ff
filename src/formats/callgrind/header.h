/* The `key: value` lines of a callgrind file. A file may have several parts, each with a header of its own. */
#pragma once
#include "formats/callgrind/callgrind.h"

enum position_kind { POSITION_ADDRESS, POSITION_LINE, POSITION_BLOCK, POSITION_KIND_COUNT };

struct event_description {
    struct bytes event, name, unit; /* In the input. */
};

struct callgrind_header {
    struct profile *profile;
    enum position_kind positions[POSITION_KIND_COUNT];
    size_t position_count;
    uint16_t metric_of_column[CALLGRIND_MOST_EVENTS];
    size_t column_count;
    struct event_description descriptions[CALLGRIND_MOST_EVENTS];
    size_t description_count;

    int32_t pid, tid;
    uint32_t process_name, thread_name; /* Strings, where comments give them. */
    uint32_t thread;                    /* NO_ID until callgrind_thread finds it. */
    struct id_map threads, processes;

    bool has_command, has_creator; /* Only cachegrind writes the first without any of callgrind's own keys. */
    bool has_totals;
    uint64_t summary, totals; /* Of the first event, over all parts. */
};

void callgrind_header_init(struct callgrind_header *header, struct profile *profile);
void callgrind_header_deinit(struct callgrind_header *header);
/* Keys that it does not know are ignored, as the format asks. */
struct error *callgrind_header_read(struct callgrind_header *header, struct bytes key, struct bytes value);
void callgrind_header_read_comment(struct callgrind_header *header, struct bytes line);
uint32_t callgrind_find_thread(struct callgrind_header *header);

/* The thread of the current part. */
static inline uint32_t callgrind_thread(struct callgrind_header *header)
{
    if (UNLIKELY(header->thread == NO_ID))
        header->thread = callgrind_find_thread(header);
    return header->thread;
}

/* Adds a note if the file states another total than the sum of its self costs. */
void callgrind_check_total(const struct callgrind_header *header);
