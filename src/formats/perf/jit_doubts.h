/* A perf map has no times, so where an address was used again it may give code another function's name. This finds out
 * where that can have happened, and says so. Zero-initialise it. */
#pragma once
#include "binary/range_index.h"
#include "process/jit_code.h"

struct jit_doubts {
    bool has_snapshot;         /* A map lists only the code that was left when it was written. */
    struct range_index reused; /* Addresses that a map gives to several functions. Each id is a process. */
};

/* For a process whose functions all come from its map. With `was_followed`, Sonde saw when each line was written. */
void jit_doubts_add_map(struct jit_doubts *doubts, uint32_t process, const struct jit_code *jit, bool was_followed);
/* Adds notes, once the profile has all its cost. `module` is that of generated code. */
void jit_doubts_tell(struct jit_doubts *doubts, struct profile *profile, uint32_t module);
void jit_doubts_deinit(struct jit_doubts *doubts);
