/* The selection that every reading command takes. It is applied to the profile in memory, once, so that no view
 * has to know about it. */
#pragma once
#include "base/error.h"
#include "profile/profile.h"

struct selection {
    const char *metric;
    const char *time;                  /* "A:B", each a time, a mark's text or empty. */
    string_vector pids, threads;       /* Numbers or names. */
    string_vector focus, ignore, hide; /* Patterns for a function's name, or the start of a library's. */
    string_vector lump;                /* "kernel" or "libraries": each becomes one function. */
    bool no_system, no_inline, fold_recursion, native_only, no_demangle;
};

/* `time` must be set. `whole` gives the marks and the unit of time, which no window changes. */
struct error *selection_find_window(const struct selection *selection, const struct profile *whole,
                                    struct time_window *out);
struct error *selection_find_metric(const struct selection *selection, const struct profile *profile, uint16_t *out);

/* True when the selection would drop or move any cost. */
bool selection_changes_cost(const struct selection *selection);
/* Prepares the names of a named profile, drops what is not selected, and takes hidden frames out of the stacks.
 * Rows of the other tables stay, so a view must expect threads, functions and stacks that have no cost. */
struct error *selection_apply(const struct selection *selection, struct profile *profile);
