/* The functions that one process generated, by address and time, and the locations that lie in them.
 * Times are the profile's. */
#pragma once
#include "profile/profile.h"

#define JIT_MODULE_PATH "[jit]"

enum jit_source {
    JIT_FROM_DUMP, /* Its time is when it was made. */
    JIT_FROM_MAP,  /* Its time is only an estimate, so it also names code that ran before then. */
    JIT_SOURCE_COUNT,
};

struct jit_line {
    uint32_t offset; /* From the start of the function. */
    uint32_t line;
    uint32_t file; /* In the jit_code's strings. */
};

struct jit_function {
    uint64_t runtime_addr, size, time;
    uint32_t name;                   /* In the jit_code's strings. */
    uint32_t first_line, line_count; /* In its `lines`, by rising offset. */
    struct bytes code;               /* In its arena; may be empty. */
};

/* A function is listed in the one or two buckets that it touches, among those of the first size that exceeds its own.
 */
struct jit_index {
    struct id_map buckets_by_key;
    VECTOR(id_vector) buckets; /* Each by rising time. */
    uint64_t sizes_in_use;     /* A bit for each power of two. */
    uint64_t latest_time;
};

struct jit_code {
    VECTOR(struct jit_function) functions;
    VECTOR(struct jit_line) lines;
    struct string_table strings;
    struct arena arena;
    struct jit_index indexes[JIT_SOURCE_COUNT];
    /* The dump is known to be whole up to here. Later code gets its name again from jit_code_settle. */
    uint64_t settled_time;

    uint32_t parent; /* The process whose code it inherited at `fork_time`, or NO_ID. */
    struct jit_code *parent_code;
    uint64_t fork_time;
    size_t users;    /* Its process, and each child. */
    char *dump_path; /* As the process mapped it, or null. */
    uint64_t dump_mapped_time;

    VECTOR(struct jit_site) sites;
    struct hash_index site_index;
};

/* How many forks back a process's inherited code is looked for. */
enum { JIT_MAX_GENERATIONS = 8 };

struct jit_code *jit_code_create();
/* For a child of the process `parent`, whose code is `original`. */
struct jit_code *jit_code_fork(struct jit_code *original, uint32_t parent, uint64_t time);
/* It lasts until its children's are destroyed too. Accepts null. */
void jit_code_destroy(struct jit_code *jit);

/* Returns its index in `functions`. It hides whatever it overlaps, from its time on. */
uint32_t jit_code_add(struct jit_code *jit, enum jit_source source, struct jit_function function);
/* Null when none is known. Valid until the next function is added. */
const struct jit_function *jit_code_find(const struct jit_code *jit, uint64_t runtime_addr, uint64_t time);
/* The location has its frame at once, though it may be a placeholder. */
uint32_t jit_code_locate(struct jit_code *jit, struct profile *profile, uint32_t module, uint64_t runtime_addr,
                         enum location_kind kind, uint64_t time);
/* Names again the locations whose functions were not known when they were made. */
void jit_code_settle(struct jit_code *jit, struct profile *profile);
