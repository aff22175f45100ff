/* The selection that every reading command takes. It is applied to the profile in memory, once, so that no view
 * has to know about it. */
#pragma once
#include "base/error.h"
#include "profile/profile.h"

struct selection {
    const char *metric;
    const char *time;                  /* "A:B", each a time, a mark's text or empty. */
    string_vector pids, threads;       /* Numbers or names. */
    string_vector focus, ignore, hide; /* Regular expressions, matched against function and module names. */
    bool no_system, no_inline, fold_recursion, native_only, no_demangle;
};

/* True when `time` names a mark, so that the file must be read once before its window is known. */
bool selection_needs_marks(const struct selection *selection);
/* `marked` is the profile from that first reading, or NULL. */
struct error *selection_find_window(const struct selection *selection, const struct profile *marked,
                                    struct time_window *out);
struct error *selection_find_metric(const struct selection *selection, const struct profile *profile, uint16_t *out);

/* True when the selection would drop or move any cost. */
bool selection_changes_cost(const struct selection *selection);
/* Prepares the names of a named profile, drops what is not selected, and takes hidden frames out of the stacks.
 * Rows of the other tables stay, so a view must expect threads, functions and stacks that have no cost. */
struct error *selection_apply(const struct selection *selection, struct profile *profile);
