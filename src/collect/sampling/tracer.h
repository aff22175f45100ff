/* Serves the stops of threads under ptrace. Without perf events it follows every thread and child; with them, only
 * the threads whose samples need it, for as long as they do.
 * All of it runs on the collector's thread, which is the tracer: when that thread ends, for whatever reason, the kernel
 * lets go of whatever is still traced without waking it. */
#pragma once
#include "collect/launch.h"
#include "collect/sampling/targets.h"

/* For sampling without perf events: a program that waits for its exec, or a running process and its descendants. */
struct error *tracer_follow_child(struct targets *targets, pid_t pid);
struct error *tracer_follow_process(struct targets *targets, pid_t pid);
void tracer_take_request(struct targets *targets, const struct request *request);
void tracer_take_child_signal(struct targets *targets, pid_t tid);
/* When tracer_serve has work to do even if no signal comes. */
uint64_t tracer_due_ns(const struct targets *targets);
/* Serves the stops and exits that are waiting, including that of `launch`. Returns true if more may be. */
bool tracer_serve(struct targets *targets, struct launch *launch);
/* Has a traced thread stop wherever it is. */
void tracer_interrupt(struct target *target);
/* Ends all sampling, and has each thread let go at its next stop. */
void tracer_begin_leaving(struct targets *targets);
/* Whether any thread should yet be let go at a stop. The kernel lets go of the idle ones. */
bool tracer_expects_stops(const struct targets *targets);
