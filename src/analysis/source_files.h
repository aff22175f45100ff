/* Finds the source files that a profile names, reads each once, and judges whether it is still what was compiled. */
#pragma once
#include "base/file.h"
#include "base/rights.h"
#include "base/string_table.h"

constexpr int LONGEST_SOURCE_LINE = 1000; /* In bytes: views show no more of one. */

enum source_state {
    SOURCE_NOT_READ, /* It has no name, or nobody asked for text. */
    SOURCE_FOUND,
    SOURCE_NEWER, /* Modified after the program was built or run. */
    SOURCE_MISSING,
};

struct source_file {
    const char *path; /* As recorded; "" when unknown. */
    char *found_path; /* Null unless it was read. */
    enum source_state state;
    struct mapped_file mapping;
    VECTOR(struct bytes) lines;
};

/* Zero-initialise it, then set the first two. */
struct source_files {
    bool names_only;
    string_vector directories; /* Borrowed: where moved source may be. */
    struct string_table paths;
    VECTOR(struct source_file *) files; /* By the id of the path. */
};

/* `built_unix_ns` is a time after which the compiled text cannot have been written; 0 when unknown.
 * `rights` are those of whoever gave the path. */
const struct source_file *source_files_get(struct source_files *files, const char *path, struct rights rights,
                                           uint64_t built_unix_ns);
void source_files_deinit(struct source_files *files);

/* Lines count from 1. The data is null when the file has no such line. */
struct bytes source_file_line(const struct source_file *file, uint32_t number);

uint64_t file_modified_unix_ns(const char *path); /* 0 when unknown. */
