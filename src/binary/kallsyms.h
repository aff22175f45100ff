/* Reads the kernel's symbols as /proc/kallsyms and System.map list them: "ADDRESS TYPE NAME [MODULE]". */
#pragma once
#include "binary/finder.h"

#define KALLSYMS_PATH "/proc/kallsyms"

enum kallsyms_part { KALLSYMS_CORE = 1, KALLSYMS_MODULES = 2 };

/* Reads a list in any order. `parts` is any of enum kallsyms_part. */
struct error *kallsyms_read(struct binary_finder *finder, const char *path, unsigned parts, struct binary **out);

/* The running kernel's own list is long, sorted, and the same all through a boot. So it is kept in the cache, and the
 * binary that this makes has it as its `kernel_listing`, which the two functions below search in place. */
struct error *kallsyms_read_running_core(struct binary_finder *finder, struct binary **out);
bool kernel_listing_find(struct bytes listing, uint64_t address, struct symbol *out);
bool kernel_listing_find_named(struct bytes listing, const char *name, struct symbol *out);
