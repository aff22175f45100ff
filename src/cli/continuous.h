/* What `sonde record` does with each closed profile under --every and --push: files, their pruning, and sending. */
#pragma once
#include "cli/command.h"
#include "profile/profile.h"

/* --every, --keep, --push and the outbox. A command that has them also has pushing_options. */
extern const struct option_spec continuous_options[];

struct continuous;

/* Checks the options. Gives null when neither --every nor --push is used, which all of these accept. */
struct error *continuous_create(const char *output_pattern, struct continuous **out);
/* 0 unless profiles are closed at intervals. */
uint64_t continuous_interval_ns(const struct continuous *continuous);
/* Saves and sends one interval of the `struct continuous`. A failure is told at once and counted, and the run goes on.
 */
void continuous_keep_interval(void *context, struct profile *interval);
/* Appends what is new to a file that stands for the open interval, until that is closed. */
void continuous_save_open_interval(void *context, struct profile *live);
/* Queues a whole profile for the server, if there is one. */
void continuous_push(struct continuous *continuous, struct profile *profile);
/* Gives the server a few more seconds, and tells what became of the profiles: always if any were lost. Fails if any
 * could not be saved. */
struct error *continuous_finish(struct continuous *continuous, bool quiet);
void continuous_destroy(struct continuous *continuous);
