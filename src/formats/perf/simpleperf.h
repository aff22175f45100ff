/* The symbols that Android's simpleperf stores in its files, so that they open without the binaries. */
#pragma once
#include "binary/binary.h"
#include "formats/perf/file_modules.h"

struct simpleperf_symbols {
    struct file_modules *modules;
    struct string_table paths;
    struct id_map by_path;
    VECTOR(struct stored_file) files;
};

/* Borrows `modules`. */
void simpleperf_symbols_init(struct simpleperf_symbols *symbols, struct file_modules *modules);
void simpleperf_symbols_deinit(struct simpleperf_symbols *symbols);
/* Gives the mapping's module its stored symbols, unless its binary is at hand, and makes the mapping's offset an
 * address among them. */
void simpleperf_adjust_mapping(struct simpleperf_symbols *symbols, struct perf_mapping *mapping, bool is_kernel);
