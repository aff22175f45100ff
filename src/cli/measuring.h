/* What the commands that measure a program share: the output file, the summary and the exit status. */
#pragma once
#include "cli/command.h"
#include "collect/recording.h"

/* -o, -q and where debug files are. */
extern const struct option_spec measuring_options[];

/* Has `collect` fill a recording, completes the file, prints the summary and sets the exit status. The invocation's
 * operands are the program, if there is one. `collect` calls recording_begin and waits for the program. */
struct error *measure(struct invocation *invocation, const char *source,
                      struct error *(*collect)(struct recording *recording, void *context), void *context);
