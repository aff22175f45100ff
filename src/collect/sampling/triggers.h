/* Makes a traced thread stop as it uses CPU time, and turns those stops into samples.
 *
 * A thread is never woken for a sample. It signals itself, from a perf event that counts only user code or from a
 * timer on its own CPU clock, and such a signal is raised only on the way back to user code, where no system call
 * can see it. The tracer swallows it. Only where a seccomp filter may forbid the timer does the survey interrupt a
 * thread that it finds running, and waking.h hides what that disturbs. */
#pragma once
#include "collect/sampling/targets.h"

/* The thread gets it at its next stop. */
void trigger_want(struct target *target, enum trigger trigger);
/* Without perf events, stops account for a thread's CPU time from the moment when it is known. */
void trigger_sample_from_now(struct targets *targets, struct target *target);
/* Tries to bring about a first stop, for a thread that has no trigger. Otherwise the survey must interrupt it. */
void trigger_start(struct targets *targets, struct target *target, const struct thread_status *status);
/* Gives a stopped thread the trigger that is wanted for it, or the next best. */
void trigger_update(struct targets *targets, struct target *target, struct stop *stop);
/* If the stop's signal is the trigger's, swallows it, takes a sample and returns true. */
bool trigger_take_signal(struct targets *targets, struct target *target, struct stop *stop);
/* At the stop of a thread that was interrupted while it ran. */
void trigger_take_interruption(struct targets *targets, struct target *target, const struct stop *stop);
/* At a fork. A thread that does little else runs just after ticks, so they may never find it. */
void trigger_take_fork(struct targets *targets, struct target *target, const struct stop *stop);
/* Accounts for the CPU time since the last sample, and leaves what follows to perf events. */
void trigger_settle(struct targets *targets, struct target *target);
/* When its stops are no longer wanted. */
void trigger_remove(struct targets *targets, struct target *target, struct stop *stop);
