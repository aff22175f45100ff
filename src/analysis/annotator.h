/* The inside of an annotator, for the files that build annotations. */
#pragma once
#include "analysis/annotation.h"
#include "isa/describe.h"

/* Finds the function that most of some cost went to, in one pass and no memory. Zero-initialise it. */
struct callee_vote {
    uint32_t function;
    int64_t lead;
    bool any, several;
};

void callee_vote_add(struct callee_vote *vote, uint32_t function, int64_t cost);

/* The cost of one function at one location, which is not a run. */
struct hit {
    uint64_t address; /* Inside its instruction. */
    uint32_t location;
    uint32_t depth; /* Of the function's innermost frame there. */
    struct annotated_cost cost;
};

typedef VECTOR(struct hit) hit_vector;

/* A location at which a function has cost, in a list of all such. */
struct place {
    uint32_t location, depth, next;
};

struct annotator {
    struct profile *profile;
    uint16_t metric;
    struct annotator_options options;
    struct source_files sources;
    struct describer describer;

    /* For each location. Each of its frames has a slot. */
    int64_t *self;
    struct callee_vote *callees;
    size_t *first_slot;
    int64_t *slot_totals;

    uint32_t *first_place; /* For each function. */
    VECTOR(struct place) places;
    struct id_map function_starts; /* By a hash of module and address. */
    struct id_map swept_functions; /* From a hash of module and extent to a place in `instruction_sizes`. */
    VECTOR(uint8_t *) instruction_sizes;
};

/* One function's annotation while it is being built. */
struct annotating {
    struct annotator *annotator;
    struct annotation *annotation;
    const struct profile *profile;
    uint32_t module;
    hit_vector hits;
    struct binary *binary; /* Null unless it is known to be the one that ran. */
    uint64_t built_unix_ns;
    const char *last_path; /* Neighbours mostly share a file, and the very pointer to its name. */
    const struct source_file *last_file;
    struct id_map shown_name_ids; /* From the pointer to a name of the binary's to a place in `shown_names`. */
    string_vector shown_names;
};

/* By rising address. */
void annotator_collect_hits(const struct annotator *annotator, uint32_t function, hit_vector *hits);
uint32_t annotator_function_at(const struct annotator *annotator, uint32_t module, uint64_t address); /* or NO_ID */

/* Sets `cold` once the costs are known. */
void annotation_fold_instructions(struct annotation *annotation);
void annotation_fold_lines(struct annotation *annotation);

void annotate_instructions(struct annotating *work);
void annotate_lines(struct annotating *work); /* After the instructions, which say how far the function reaches. */

static inline const struct location *hit_location(const struct annotating *work, const struct hit *hit)
{
    return &work->profile->locations.items[hit->location];
}

static inline bool location_has_instruction(const struct location *location)
{
    return location->kind == LOCATION_EXECUTING || location->kind == LOCATION_RETURN;
}

static inline const struct source_file *annotating_source(struct annotating *work, const char *path)
{
    if (path != work->last_path) {
        work->last_path = path;
        struct rights rights = work->profile->modules.items[work->module].rights;
        work->last_file = source_files_get(&work->annotator->sources, path, rights, work->built_unix_ns);
    }
    return work->last_file;
}
