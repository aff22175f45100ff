/* Finds names for a kernel's addresses: in the file that the user gave, or in the running kernel if it is the same. */
#pragma once
#include "binary/finder.h"

struct kernel_request {
    struct bytes build_id; /* May be empty. */
    const char *anchor;    /* A symbol whose address during the run is known, such as "_text"; or null. */
    uint64_t anchor_runtime_addr;
    bool is_running; /* The addresses are known to come from this boot of this machine. */
};

struct kernel_result {
    struct binary_result found;
    uint64_t slide; /* What to subtract from a run-time address to get the binary's. */
    bool same_boot; /* So kernel_running_modules applies too. */
};

/* Searches once for each request. The finder keeps the result, and frees its `tried`. */
struct kernel_result kernel_find(struct binary_finder *finder, const struct kernel_request *request);
/* Starts what kernel_find would wait longest for, on another thread. */
void kernel_prefetch(struct binary_finder *finder, const struct kernel_request *request);
/* What the running kernel has loaded since it started: modules and BPF programs. Null if that cannot be read. */
struct binary *kernel_running_modules(struct binary_finder *finder);

enum { BUILD_ID_MAX_SIZE = 64 };

/* The running kernel's build id, in `storage`; empty if it cannot be read. */
struct bytes kernel_running_build_id(uint8_t storage[BUILD_ID_MAX_SIZE]);
