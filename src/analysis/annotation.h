/* A function's source lines and instructions, with their cost. An annotator passes over the profile once; after that
 * each annotation costs only as much as its function. The profile must have been loaded with `keep_code`. */
#pragma once
#include "analysis/cost_math.h"
#include "analysis/source_files.h"

/* Cost goes to the innermost activation of a recursive function, so it counts once. Summed over the function's own
 * lines, or over its instructions, `self` and `total` are those of the report. */
struct annotated_cost {
    int64_t self;
    int64_t inlined; /* In code that was inlined here. */
    int64_t total;   /* Those two, and the calls made from here. */
};

struct annotated_line {
    uint32_t number;  /* 0 holds the cost that has no line. */
    const char *text; /* Null without the source. Any bytes, with no line ending. */
    struct annotated_cost cost;
    uint32_t callee; /* The costliest function that is called or inlined here, or NO_ID. */
    bool cold;       /* Neither costly nor near a line that is. */
};

/* The lines of one function in one file, by rising number. Long stretches without code are left out. */
struct annotated_listing {
    uint32_t function; /* The annotated one; or one inlined into it, whose cost is at the calling line too. */
    const struct source_file *file;
    struct annotated_cost cost;
    size_t first_line, line_count; /* In the annotation's `lines`. */
};

struct annotated_instruction {
    uint64_t address; /* In the image. */
    const char *text;
    struct annotated_cost cost;
    const char *comment; /* The name of what it calls, jumps to or refers to; or null. */
    uint64_t target;     /* If `jumps_within`. */
    /* Where it came from: a line of the annotated function, and if it was inlined there, its own line. */
    const struct source_file *file, *inlined_file; /* Null when there is none. */
    uint32_t line, inlined_line;
    const char *inlined_function; /* As shown, or null. */
    uint8_t size;                 /* 0 when unknown. */
    bool jumps_within, is_target; /* It jumps to, or is jumped to by, another of these instructions. */
    bool follows_gap;             /* It does not start where the one before ends. */
    bool cold;
};

struct annotation {
    uint32_t function;
    struct annotated_cost cost;
    bool is_whole_only;                        /* The profile measured the function as a whole, and no place in it. */
    VECTOR(struct annotated_listing) listings; /* The function's own first, then the costliest. */
    VECTOR(struct annotated_line) lines;
    VECTOR(struct annotated_instruction) instructions; /* By rising address. */
    /* Where its first instruction lies. The section is null when the binary is gone. */
    bool has_address;
    uint64_t address, file_offset, section_offset;
    const char *section;
    string_vector notes; /* Whole sentences on what is missing or in doubt, and why. */
    struct arena arena;
};

enum { SHORT_LISTING = 80 };

struct annotator_options {
    bool without_source;    /* Reads no source file: lines have numbers and cost, but no text. */
    bool without_cold_text; /* Past SHORT_LISTING, cold instructions may get empty text, which is much quicker. */
    bool without_demangling, without_inlining; /* As the selection has it, for code that the profile does not name. */
    string_vector source_directories;          /* Borrowed. */
};

struct annotator;

/* Borrows the profile, which is named and must not change meanwhile. */
struct annotator *annotator_create(struct profile *profile, uint16_t metric, const struct annotator_options *options);
void annotator_destroy(struct annotator *annotator); /* Accepts null. */
/* What its annotation's `cost` would be. */
struct annotated_cost annotator_function_cost(const struct annotator *annotator, uint32_t function);

/* Valid while the annotator lives. */
void annotation_init(struct annotation *annotation, struct annotator *annotator, uint32_t function);
void annotation_deinit(struct annotation *annotation);

static inline void annotated_cost_add(struct annotated_cost *sum, struct annotated_cost part)
{
    sum->self = cost_add(sum->self, part.self);
    sum->inlined = cost_add(sum->inlined, part.inlined);
    sum->total = cost_add(sum->total, part.total);
}

/* The cost of the instructions themselves, without the calls that they make. */
static inline int64_t annotated_cost_own(struct annotated_cost cost)
{
    return cost_add(cost.self, cost.inlined);
}

static inline int64_t annotated_cost_in_calls(struct annotated_cost cost)
{
    return cost_subtract(cost.total, annotated_cost_own(cost));
}
