/* The lines of `sonde dump` for a trace. Each starts with its kind and its time. */
#pragma once
#include "formats/qtools/tasks.h"
#include "isa/describe.h"

#include <stdio.h>

struct listing {
    FILE *out;
    struct guest_code *code;
    struct describer describer;
    struct buffer text;
};

void listing_task_record(struct listing *listing, const struct qtrace_task_record *record);
void listing_method(struct listing *listing, const struct qtrace_method_record *record, uint32_t location);
void listing_exception(struct listing *listing, const struct qtrace_exception *record);
void listing_block(struct listing *listing, const struct task *task, const struct qtrace_event *event,
                   uint32_t address);
void listing_instruction(struct listing *listing, const struct task *task, uint64_t time, uint32_t address,
                         uint32_t word, uint32_t location);
void listing_frame(struct listing *listing, const struct task *task, uint64_t time, const char *action, size_t depth,
                   uint32_t location);
/* Reads the loads and stores to their end. */
void listing_accesses(struct listing *listing, struct qtrace *trace);
void listing_deinit(struct listing *listing);
