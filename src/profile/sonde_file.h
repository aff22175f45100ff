/* Reads and writes .sonde files. docs/file-format.md describes the layout. */
#pragma once
#include "base/error.h"
#include "profile/profile.h"

bool sonde_file_recognize(struct bytes file);
/* Fills an empty profile. A file that is cut short or damaged gives what came before the damage, and a note. */
struct error *sonde_file_read(struct profile *profile, struct bytes file);
/* Writes a whole profile that has kept its events. `path` is for messages. */
struct error *sonde_file_write(struct profile *profile, int fd, const char *path);

/* Writes a profile as it grows. It becomes the profile's listener, so samples and spans go to the file and not to
 * memory. Rows may only be added, but metrics, processes, threads, modules, functions and run facts may also
 * change, and a location may be given new frames. Costs, call counts, edges, totals and figures are written only by
 * sonde_writer_finish. */
struct sonde_writer;

/* Borrows the profile and the descriptor. `path` is for messages. */
struct sonde_writer *sonde_writer_create(struct profile *profile, int fd, const char *path);
/* Like profile_add_span for each, at a fraction of the cost if they come by the thousand. */
void sonde_writer_add_spans(struct sonde_writer *writer, const struct span *spans, size_t count);
/* Names new locations and appends all that is new, after which the file opens even if this process is killed.
 * Events wait in memory, compressed, until then. An error is final: later calls write nothing and repeat it. */
struct error *sonde_writer_flush(struct sonde_writer *writer);
/* Optional. Writes the bulk on another thread, until sonde_writer_finish. Meanwhile the profile may be read, and its
 * names prepared, but nothing else changed. */
void sonde_writer_begin_finishing(struct sonde_writer *writer);
struct error *sonde_writer_finish(struct sonde_writer *writer);
void sonde_writer_destroy(struct sonde_writer *writer); /* Accepts null. */
