/* Finds binaries and their debug files, opens each once, and owns them. It keeps no descriptor open.
 * Any number of threads may use it at once. Errors do not name the path: the caller wraps them. */
#pragma once
#include "binary/binary.h"

struct binary_search {
    const char *sysroot;       /* Put in front of recorded paths. */
    string_vector directories; /* Searched by build id and by name. */
    const char *kernel;        /* A vmlinux or a copy of kallsyms. */
    bool debuginfod;
};

struct binary_finder;

/* Borrows `search`, which must outlive the finder. */
struct binary_finder *binary_finder_create(const struct binary_search *search);
void binary_finder_destroy(struct binary_finder *finder); /* Accepts null. */
const struct binary_search *binary_finder_search(const struct binary_finder *finder);
/* Whether another thread is still reading names that were prefetched, so that naming might wait for it. */
bool binary_finder_is_prefetching(struct binary_finder *finder);

/* Opens exactly this file. A file with the device, inode, size and time of an earlier one gives the same binary. */
struct error *binary_open(struct binary_finder *finder, const char *path, struct binary **out);
/* The same for a descriptor, which stays the caller's. `path` is where the measured process saw the file, and is
 * where debug files are looked for. */
struct error *binary_open_fd(struct binary_finder *finder, int fd, const char *path, struct binary **out);
/* Copies an image that has no file, such as the vDSO. */
struct error *binary_open_memory(struct binary_finder *finder, struct bytes contents, const char *name,
                                 struct binary **out);
/* A binary that has only names, and whose offsets are its addresses. The symbols are copied and may be in any order.
 * One of size 0 reaches to the next; one with a null name only ends the one before it. */
struct binary *binary_from_symbols(struct binary_finder *finder, const char *name, enum isa isa,
                                   const struct symbol *symbols, size_t count);

/* A file that a recording names. */
struct binary_request {
    const char *path;
    struct bytes build_id; /* May be empty, or padded with zeros to 20 bytes. */
    bool trust_path;       /* With no build id, the file at `path` is known to be the one that ran. */
    struct rights rights;  /* Of whoever gave the path. They also hold for the files that the binary names. */
};

enum binary_outcome {
    BINARY_FOUND,
    BINARY_NOT_FOUND,
    BINARY_MISMATCHED, /* A file was there, but its build id differs. */
    BINARY_UNVERIFIED, /* A file was there, but nothing shows it to be the one that ran. */
};

struct binary_result {
    enum binary_outcome outcome;
    struct binary *binary; /* If found. */
    char *tried;           /* If not: each place, and why it failed. The caller frees it. */
};

/* Looks under the sysroot, in the search directories, at the path and in the build-id stores. "[vdso]" finds this
 * kernel's, if the build id is the same. */
struct binary_result binary_find(struct binary_finder *finder, const struct binary_request *request);

/* Asks the servers in DEBUGINFOD_URLS for what `*binary`, which may be null, lacks, and replaces it by a better one.
 * After a server has failed to answer, it fails at once. */
struct error *binary_download(struct binary_finder *finder, struct bytes build_id, struct binary **binary);
