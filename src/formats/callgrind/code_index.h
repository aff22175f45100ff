/* The functions and locations of a callgrind file, and the self cost at each. Such a file has millions of
 * locations but lists them function by function, so each function has a small index of its own that stays in the
 * processor's cache, where the profile's would not. */
#pragma once
#include "profile/profile.h"

/* Strings; 0 when unknown. */
struct function_names {
    uint32_t object, file, function;
};

struct function_index {
    struct hash_index locations;
    uint32_t entry;      /* The location that stands for the function; NO_ID until it is needed. */
    uint32_t shown_name; /* 0 until it is needed. */
};

struct recent_function {
    uint32_t object, file, id;
};

struct location_rows {
    uint32_t stack, first_cost;
};

/* Zero-initialise it and set `profile`, whose functions and locations must all come from here. */
struct code_index {
    struct profile *profile;
    struct id_map modules;                  /* By object. */
    VECTOR(struct recent_function) by_name; /* By string: the last function that had the name. */
    VECTOR(struct function_index) functions;
    VECTOR(struct location_rows) rows; /* For each location. */
};

void code_index_deinit(struct code_index *code);
uint32_t code_index_function(struct code_index *code, struct function_names names);
/* In a file of linked names, as when one destructor of a class calls another. */
bool code_index_are_shown_as_one(struct code_index *code, uint32_t a, uint32_t b);
uint32_t code_index_entry(struct code_index *code, uint32_t function);
/* Keeps only as much as the profile's `detail` asks for. `address` is 0 in a file that has only lines. */
uint32_t code_index_location(struct code_index *code, struct frame frame, uint64_t address);
/* `costs` has a value for each metric of the profile. */
void code_index_add_costs(struct code_index *code, uint32_t thread, uint32_t location, const int64_t *costs);
