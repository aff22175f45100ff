/* pprof's profile.proto. An encoder borrows a named profile; one thread at a time may use it. */
#pragma once
#include "base/buffer.h"
#include "formats/format.h"

enum pprof_dialect {
    PPROF_FOR_FILE,   /* All that Sonde needs to read it back: threads as labels, and counts of samples and calls. */
    PPROF_FOR_SERVER, /* Threads merged, only the metrics, and types in a-z, 0-9 and _; CPU time is "cpu". */
};

struct pprof_encoder;

struct error *pprof_encoder_create(const struct export_request *request, enum pprof_dialect dialect,
                                   struct pprof_encoder **out);
void pprof_encoder_destroy(struct pprof_encoder *encoder); /* Accepts null. */
/* How many pprof samples the profile makes: one for each distinct stack and thread. */
size_t pprof_encoder_sample_count(const struct pprof_encoder *encoder);
/* Appends a whole, uncompressed Profile message with up to `count` samples from `first` on, and only the locations,
 * functions and strings that these need. Its time and duration are the profile's. */
void pprof_encode(const struct pprof_encoder *encoder, size_t first, size_t count, struct buffer *out);

struct error *pprof_write(const struct export_request *request, FILE *out);
