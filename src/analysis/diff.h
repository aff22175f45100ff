/* Two profiles side by side: rows matched by name, with change told apart from noise. */
#pragma once
#include "base/error.h"
#include "profile/profile.h"

enum diff_side { DIFF_BEFORE, DIFF_AFTER, DIFF_SIDES };

/* In the order of the choices of --by, and then --tree. */
enum diff_grouping {
    DIFF_BY_FUNCTION,
    DIFF_BY_MODULE,
    DIFF_BY_THREAD,
    DIFF_BY_PROCESS,
    DIFF_BY_FILE,
    DIFF_BY_LINE,
    DIFF_BY_CONTEXT, /* A row for each path of functions from a root. */
};

enum diff_method {
    DIFF_EXACT,    /* Counts: every difference is real. */
    DIFF_SAMPLED,  /* The numbers of samples give the noise. */
    DIFF_MEASURED, /* Timed calls, or weights without their samples: only the size of a change can be judged. */
};

/* Zero where the row is absent from that profile. Amounts have the diff's decimals. */
struct diff_figures {
    int64_t self, total;
    uint64_t samples; /* Behind `self`. */
    uint64_t calls;
    bool present;
};

struct diff_row {
    const char *name, *module, *file; /* The last two may be null. */
    uint32_t line;
    uint32_t depth; /* By context: 0 at a root. Children follow their parent. */
    struct diff_figures sides[DIFF_SIDES];
    bool has_total, has_calls;
    bool self_changed, total_changed, calls_changed; /* By more than noise. */
    double evidence;                                 /* The change over what noise allows; 1 is the border. */
};

struct diff_input {
    struct profile *profile; /* Named, with the selection applied. */
    uint16_t metric;
    const char *label; /* Its path, as shown. */
};

constexpr double DIFF_DEFAULT_TOLERANCE = 0.10;

struct diff {
    /* Set by the caller beforehand, in a zeroed struct. */
    struct diff_input inputs[DIFF_SIDES];
    enum diff_grouping grouping;
    double tolerance; /* The share by which a function's time varies between runs of one program. */

    enum diff_method method;
    uint8_t decimals;
    struct diff_figures whole[DIFF_SIDES];
    double drift;                 /* The factor by which all unchanged rows differ, as on a busier machine. */
    VECTOR(struct diff_row) rows; /* Real changes first, the largest first. */
    size_t changed_rows;
    uint32_t *row_of_function[DIFF_SIDES]; /* By function: for each of that profile's, its row or NO_ID. */
    struct arena arena;
};

static inline bool diff_row_changed(const struct diff_row *row)
{
    return row->self_changed || row->total_changed || row->calls_changed;
}

/* Refuses unlike metrics. Rows borrow their text from the profiles. Call diff_deinit even after an error. */
struct error *diff_compute(struct diff *diff);
void diff_deinit(struct diff *diff);
