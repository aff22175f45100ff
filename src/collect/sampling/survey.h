/* Looks at each thread through /proc, which neither wakes nor slows it. That shows where threads wait, when a wait
 * with a time-out began, and when a thread that needs a stop can be interrupted safely. */
#pragma once
#include "collect/sampling/targets.h"

/* Starts looking at a thread that need not be traced. */
void survey_add(struct targets *targets, pid_t tid);
/* Takes one short step, so that no stopped thread waits long. Returns how long to wait before the next. */
uint64_t survey_run(struct targets *targets);
