/* Finds names for a kernel's addresses: in the file that the user gave, or in the running kernel if it is the same. */
#pragma once
#include "binary/finder.h"

struct kernel_request {
    struct bytes build_id; /* May be empty. */
    const char *anchor;    /* A symbol whose address during the run is known, such as "_text"; or NULL. */
    uint64_t anchor_runtime_addr;
    bool is_running; /* The addresses are known to come from this boot of this machine. */
};

/* `slide` is what to subtract from a run-time address to get the binary's. */
struct binary_result kernel_find(struct binary_finder *finder, const struct kernel_request *request, uint64_t *slide);

enum { BUILD_ID_MAX_SIZE = 64 };

/* The running kernel's build id, in `storage`; empty if it cannot be read. */
struct bytes kernel_running_build_id(uint8_t storage[BUILD_ID_MAX_SIZE]);
