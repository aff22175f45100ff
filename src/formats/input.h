/* Opens what the user named as a profile: a file, a directory or a pipe, compressed with gzip or zstd or not. */
#pragma once
#include "base/file.h"
#include "formats/format.h"

struct input_file {
    struct input input;
    const struct format *format;
    const char *shown_path;
    struct mapped_file mapping;
    bool cut_short; /* Its compressed stream ends early or is damaged. */
};

/* "-" is standard input. Errors of both functions name the file. */
struct error *input_file_init(struct input_file *file, const char *path);
/* Fills an empty profile; may be called again with another. */
struct error *input_file_read(const struct input_file *file, struct profile *profile);
void input_file_deinit(struct input_file *file);
