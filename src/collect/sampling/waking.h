/* Hides from a program that one of its system calls was disturbed only because it is traced: by an interrupt, or by
 * a signal that it ignores, which the kernel discards unless there is a tracer. A call that failed with EINTR starts
 * again and is ended when its time-out is really up, and a transfer that was cut short is completed. */
#pragma once
#include "collect/sampling/targets.h"

/* Call at every stop, before anything else reads the call's arguments. */
void waking_begin_stop(struct target *target, const struct stop *stop);
/* Whether the thread is leaving a call that failed with EINTR, or may have been cut short. */
bool waking_is_disturbed(const struct stop *stop);
/* Whether the stop's signal woke a call, and would have been discarded in a thread that is not traced. */
bool waking_is_by_ignored_signal(const struct stop *stop);
/* Whether a call was disturbed, and a signal that could have done it is still to be taken. */
bool waking_is_by_pending_signal(const struct stop *stop);
void waking_hide(struct targets *targets, struct target *target, struct stop *stop);
/* Call before a stop ends. A thread that goes on takes any signal that waits for its process, and the one that the
 * kernel woke for it would then leave its call with no stop at which to hide that. So this waits a little for it. */
void waking_let_others_take_signals(const struct target *target);

/* Whether the thread must stop at its next system call, or at the end of this one. */
static inline bool waking_needs_watch(const struct target *target)
{
    return target->wait.is_followed;
}
