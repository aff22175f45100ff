/* Turns a context's counters into as few rows as can be exact: one for all its instructions that ran equally often and
 * lie in the same inlined functions. Many contexts take the same path through a function, and share those runs. */
#pragma once
#include "stacks/replay_internal.h"

struct run_cost {
    uint32_t location;
    uint64_t value;
};

/* A stretch of a block with one chain of functions. */
struct piece {
    uint32_t first_instruction, instruction_count, chain;
};

/* One context's pieces that have one chain and one count. */
struct piece_group {
    uint64_t count, hash;
    uint32_t chain, instruction_count, next_of_chain, last_member;
};

struct group_member {
    uint32_t piece, previous;
};

/* Zero-initialise it. */
struct run_maker {
    VECTOR(struct run_cost) costs; /* The result. */

    struct replay *replay;
    VECTOR(struct piece) pieces;
    id_vector first_piece; /* By block id, and one more. */
    VECTOR(struct piece_group) groups;
    VECTOR(struct group_member) members;
    id_vector first_group; /* By chain. */
    struct id_map runs;    /* By a group's hash. */
};

/* Adds a location for each instruction that has none yet. */
void replay_locate_instructions(struct replay *replay);
/* The instructions must have their locations, and those their names. */
void run_maker_init(struct run_maker *maker, struct replay *replay);
void run_maker_find_costs(struct run_maker *maker, const struct context_table *table, const struct context *context);
void run_maker_deinit(struct run_maker *maker);
