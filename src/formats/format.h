/* The table of file formats. A format is one module and one row; no view knows which a profile came from. */
#pragma once
#include "analysis/annotation.h"
#include "base/error.h"
#include "profile/profile.h"

#include <stdio.h>

/* A file to read, whole and already decompressed, or a directory. */
struct input {
    const char *path; /* For finding files beside it; "-" for standard input. */
    struct bytes bytes;
    bool is_directory;
    struct binary_finder *finder; /* Only for a dump, which has no profile to take it from. */
    bool is_mapped;               /* From a file, so the kernel can fetch the bytes again. */
};

/* Keeps the resident size small, for a reader that is done with a part of the bytes. They can still be read. */
void input_release_pages(const struct input *input, struct bytes part);

struct export_request {
    struct profile *profile; /* Named, with the selection applied. */
    uint16_t metric;
    bool metric_chosen; /* The user asked for this one; otherwise a format that holds several may write all. */
    struct annotator_options annotation; /* For a format that shows code. */
    const char *output_name;             /* For messages. */
};

/* A reader's errors do not name the file: the caller adds that. */
struct format {
    const char *name;
    bool (*recognize)(const struct input *input);
    /* Fills an empty profile, leaving locations unnamed unless the file has the names. It adds at least one metric.
     * What is damaged becomes a note, and an error only if nothing can be read. */
    struct error *(*read)(struct profile *profile, const struct input *input);
    /* Prints the file's own records, one a line. Without it, `sonde dump` prints what was read. */
    struct error *(*dump)(const struct input *input, FILE *out);
    /* The caller checks the stream for errors. */
    struct error *(*write)(const struct export_request *request, FILE *out);
    bool writes_events;       /* `write` needs the profile's samples and spans. */
    bool writes_code;         /* `write` needs the bytes of instructions. */
    enum place_detail detail; /* As much as `write` needs. */
    bool is_binary;           /* Its output is refused on a terminal. */
};

/* The first format that recognises the input. Once one does, its error is final. */
struct error *format_recognize(const struct input *input, const struct format **out);
struct error *format_find_writer(const char *name, const struct format **out);
