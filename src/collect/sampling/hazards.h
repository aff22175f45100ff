/* Recognises programs that cannot live under ptrace. A thread can have only one tracer, so a debugger and
 * LeakSanitizer, which traces its own process at exit, need Sonde out of the way. And a traced exec of a setuid
 * program does not give it its privileges. */
#pragma once
#include "collect/sampling/targets.h"

/* A child that is going to ask to be traced, or to run a setuid program, nearly always does so at once. */
enum { CALLS_TO_WATCH_IN_CHILD = 32 };

/* From the symbols of the thread's program. */
enum hazard hazard_of_program(struct targets *targets, pid_t tid);
/* Whether the call that the thread is entering would run a program that tracing keeps from its privileges. */
bool hazard_in_exec_call(const struct targets *targets, const struct stop *stop);
/* At the end of an exec. If tracing has just kept the program from its privileges, has the thread run it again, which
 * gives them if the thread is let go at once. */
bool hazard_repeat_exec(const struct targets *targets, struct target *target, struct stop *stop);
