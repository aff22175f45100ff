/* Finds binaries and their debug files, opens each once, and owns them. */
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
void binary_finder_destroy(struct binary_finder *finder); /* Accepts NULL. */
