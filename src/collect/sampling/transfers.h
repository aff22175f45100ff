/* Works out how to finish a system call that moves all that it is asked to, unless a signal comes. */
#pragma once
#include "collect/sampling/stop.h"

/* False unless the thread is leaving such a call with a part left. The calls that move the rest are of the same kind,
 * so a seccomp filter allows them too. */
bool transfer_plan_rest(const struct stop *stop, struct remote_calls *calls);
