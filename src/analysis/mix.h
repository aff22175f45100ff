/* Which instructions the self cost went to. The profile must have been loaded with `keep_code`. */
#pragma once
#include "profile/profile.h"

/* In the order of the choices of --by. The last is the first three at once: a name has those, with tabs between. */
enum mix_grouping { MIX_BY_MNEMONIC, MIX_BY_CLASS, MIX_BY_EXTENSION, MIX_BY_INSTRUCTION, MIX_BY_ALL_KINDS };
/* In the order of the choices of --per. */
enum mix_split { MIX_PER_PROFILE, MIX_PER_MODULE, MIX_PER_PROCESS, MIX_PER_THREAD, MIX_PER_FUNCTION };

/* Cost that no instruction can be given for has a row for each reason, named in square brackets. */
enum mix_gap : uint8_t {
    MIX_GAP_NONE,
    MIX_GAP_NO_ADDRESS, /* The source knows only functions or lines. */
    MIX_GAP_NO_BYTES,
    MIX_GAP_UNDECODED,
    MIX_GAP_HIDDEN, /* The selection moved it from hidden code to a call. */
    MIX_GAP_COUNT,
};

struct mix_row {
    const char *name;
    int64_t self;
    uint64_t samples;
    uint32_t part; /* Index in `parts`. */
    enum mix_gap gap;
};

/* The cost of instructions that compute, and the part of it that is vector. */
struct vector_use {
    int64_t arithmetic, vector;
    int64_t float_arithmetic, float_vector; /* The floating-point part of those. */
};

struct mix_part {
    uint32_t owner; /* The module, process, thread or innermost function; 0 for the whole profile. */
    int64_t total;
    struct vector_use vector_use;
    size_t first_row, row_count;
};

struct mix {
    VECTOR(struct mix_part) parts; /* The costliest first. */
    VECTOR(struct mix_row) rows;   /* Part by part, the costliest first. They add up to `total`. */
    int64_t total;
    uint64_t samples;
    int64_t gaps[MIX_GAP_COUNT]; /* The cost for each reason; at MIX_GAP_NONE, the cost that has instructions. */
    struct vector_use vector_use;
    const char *decoder_problem; /* A decoder that would not load, or null. */
    struct string_table names;
};

void mix_init(struct mix *mix, struct profile *profile, uint16_t metric, enum mix_grouping grouping,
              enum mix_split split);
void mix_deinit(struct mix *mix);
