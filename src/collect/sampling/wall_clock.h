/* Shares out each thread's lifetime among stacks, so that its total is exactly that lifetime. Time in which a thread is
 * seen blocked goes to the stack where it waits. Time in which it runs, or is ready to, goes to its next CPU sample.
 * Times are the profile's. Only the builder's thread uses it. */
#pragma once
#include "collect/sampling/marks.h"
#include "stacks/unwind.h"

struct wall_clock {
    struct process_table *processes;
    const struct marks *marks;
    uint16_t metric;
    uint64_t start_time; /* Nothing before it counts. */

    VECTOR(struct wall_account) accounts; /* By thread. */
    id_vector open;                       /* The threads whose accounts are not closed. */
    uint64_t settled_time;
};

void wall_clock_deinit(struct wall_clock *clock);
/* From now on the thread waits at `stack`, or with NO_ID runs. */
void wall_clock_observe(struct wall_clock *clock, struct unwind_moment moment, uint32_t stack);
void wall_clock_take_cpu_sample(struct wall_clock *clock, struct unwind_moment moment, uint32_t stack);
/* Says that time has come this far, so that long waits become a sample now and then. */
void wall_clock_tick(struct wall_clock *clock, uint64_t time);
/* Charges all time so far, as before a pause or at the end. */
void wall_clock_settle(struct wall_clock *clock, uint64_t time);
/* For when stacks get new ids: appends those that are still needed, and takes them back in the same order. */
void wall_clock_save_stacks(const struct wall_clock *clock, id_vector *stacks);
void wall_clock_restore_stacks(struct wall_clock *clock, const uint32_t *stacks);
