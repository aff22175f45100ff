/* Reads lines and inlined frames from DWARF 2 to 5, including split DWARF and what dwz has moved out. Only the units
 * that are asked about are decoded, and on several threads.
 * libdw is not used here: it inflates every section on one thread, takes several times as long over each unit, cannot
 * be shared between threads, and in many installed versions reads neither .dwp files nor zstd. */
#pragma once
#include "base/buffer.h"
#include "binary/image.h"

struct dwarf;

struct query {
    uint64_t elf_addr;
    size_t place; /* Of its answer in the symbolization. */
};

/* `image` is the binary's own, or its debug file. Damage is not an error: it leaves addresses without frames. */
struct dwarf *dwarf_create(struct binary *binary, const struct image *image);
void dwarf_destroy(struct dwarf *dwarf); /* Accepts null. */

bool dwarf_covers_code(const struct dwarf *dwarf);
/* Adds the frames for each entry of `out->addresses`. Any thread may call it. */
void dwarf_symbolize(struct dwarf *dwarf, const struct query *queries, struct symbolization *out);
/* What could not be read so far, or null. The caller frees it. */
char *dwarf_describe_problems(struct dwarf *dwarf);
