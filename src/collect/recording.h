/* What a measuring command hands to its collector: a profile to fill and the file that it is going to. */
#pragma once
#include "base/output_file.h"
#include "profile/sonde_file.h"

struct recording {
    struct profile profile;
    struct output_file output;
    struct sonde_writer *writer;
    uint64_t start_ns; /* On CLOCK_MONOTONIC; the profile's times count from here. */
    uint64_t end_ns;   /* For the collector to set, if it has work to do after the program ends. */
    int exit_status;   /* The program's, for the collector to set. */
    /* Tells the user something in one line, at once. For what cannot wait for the summary's notes. */
    void (*notify)(const char *message);

    /* A recording with no file of its own is handed over an interval at a time. */
    uint64_t interval_ns, interval_start; /* The start is one of the profile's times. */
    void (*keep_interval)(void *context, struct profile *interval);
    void *interval_context;
};

/* Checks that `path` can be written, but does not touch it. It is null for a recording in intervals.
 * `argv` is null when Sonde starts no program. */
struct error *recording_init(struct recording *recording, const char *source, const char *path, char *const *argv,
                             struct binary_finder *finder);
/* Call once the program has started. The file takes its name, and an earlier one becomes NAME.old. */
struct error *recording_begin(struct recording *recording);
/* Makes all that was added so far safe from a kill. After an error the collector should stop measuring, but let
 * the program finish. */
struct error *recording_flush(struct recording *recording);
/* The profile's time at which the present interval ends; UINT64_MAX if there are no intervals. */
uint64_t recording_interval_end(const struct recording *recording);
/* Call once all that came before that end has been added. Every stack id becomes void, but for those in `held`,
 * which are replaced. */
void recording_close_interval(struct recording *recording, uint32_t *held, size_t held_count);
/* Sets the duration, if times are in ns, names what is left and starts to complete the file. */
void recording_end(struct recording *recording);
/* Waits for the file. Until then, the rules of sonde_writer_begin_finishing hold. */
struct error *recording_finish(struct recording *recording);
void recording_deinit(struct recording *recording);
