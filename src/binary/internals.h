/* The insides of a binary and of the finder, for the files of this folder alone. */
#pragma once
#include "binary/finder.h"
#include "binary/image.h"
#include "binary/kernel.h"
#include "binary/once.h"
#include "binary/symbol_table.h"

#include "base/parallel.h"

#include <sys/stat.h>

struct binary {
    struct binary_finder *finder;
    struct image *image;
    struct stat status; /* Of its file when it was opened; zero if it has none. */
    bool shares_image;  /* With the binary that it improves on. */
    bool downloaded;    /* Its debug file came from debuginfod, so that file's supplement may too. */
    atomic_bool prefetched;
    struct rights rights; /* For the files that it names. Under the finder's lock. */

    struct once debug_files_once;
    struct image *debug_file, *mini_debug_file; /* Each may be null. */
    struct buffer tried;

    struct once symbols_once;
    struct symbol_table symbols;
    struct held_bytes kernel_listing; /* Stands in for the symbols of the running kernel: see kallsyms.h. */

    struct once unwind_ranges_once, all_functions_once, data_symbols_once;
    struct range_index unwind_ranges;
    VECTOR(struct symbol) all_functions;
    struct symbol_table data_symbols; /* Never finished: it is only searched by name. */

    struct once dwarf_once;
    struct dwarf *dwarf; /* Null if there is none. */
};

struct indexed_file {
    const char *path;
    struct bytes build_id;
};

struct known_kernel {
    uint64_t request_hash;
    struct kernel_result result;
};

struct binary_finder {
    const struct binary_search *search;

    pthread_mutex_t lock;
    VECTOR(struct binary *) binaries;
    struct hash_index by_inode;
    size_t copied_size;

    VECTOR(struct binary *) prefetch_queue;
    size_t prefetch_next;
    bool prefetching;
    struct background_task prefetcher;

    /* The binaries under the search directories. */
    struct once index_once;
    VECTOR(struct indexed_file) indexed_files;
    struct arena index_arena;

    struct kernel_symbols {
        struct once once;
        struct binary *binary;
        char *problem;
    } running_kernel, running_modules;
    VECTOR(struct known_kernel) kernels;
    struct background_task kernel_prefetcher;
    atomic_bool kernel_prefetched;

    atomic_bool network_failed;
};

/* The finder owns the binary, which owns the image. */
struct binary *finder_add_binary(struct binary_finder *finder, struct image *image);
void binary_destroy(struct binary *binary);
/* Does all the work that is otherwise left to first use. */
void binary_load(struct binary *binary);
/* Sets `debug_file` and `mini_debug_file`, the first time. */
void binary_find_debug_files(struct binary *binary);
const struct symbol_table *binary_symbol_table(struct binary *binary);
/* Opens a file that the binary names. */
struct error *binary_open_named(const struct binary *binary, const char *path, struct image **out);
/* The file that dwz moved part of `image`'s DWARF to. Null, with any reason added to `problem`, if there is none. */
struct image *binary_open_supplement(struct binary *binary, const struct image *image, struct buffer *problem);
/* Fetches a debug file, or with `executable` the binary itself, and returns its path in the cache. */
struct error *debuginfod_fetch(struct binary_finder *finder, struct bytes build_id, bool executable, char **path);
