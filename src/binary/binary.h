/* One executable image, with whatever debug information belongs to it. Everything beyond the headers is read on
 * first use. Strings and bytes that it hands out live as long as it does.
 * An `elf_addr` is an address as the image states it, before any load bias. */
#pragma once
#include "base/cursor.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/vector.h"

struct binary;

struct symbol {
    const char *name; /* As linked: not demangled. */
    uint64_t elf_addr, size;
};

struct source_frame {
    const char *function; /* Linkage name where there is one; NULL when unknown. */
    const char *file;     /* Where this function is executing, or calls the next one; NULL when unknown. */
    const char *declaration_file;
    uint32_t line, declaration_line;
};

struct address_info {
    struct symbol symbol;              /* Its name is NULL in stripped code, where the rest is the unwind range. */
    uint32_t first_frame, frame_count; /* Outermost first; all after the first are inlined. */
};

struct symbolization {
    VECTOR(struct address_info) addresses;
    VECTOR(struct source_frame) frames;
};

enum isa binary_isa(const struct binary *binary);
const char *binary_path(const struct binary *binary);
struct bytes binary_build_id(const struct binary *binary);
/* Converts through the program headers. False when no segment holds the offset. */
bool binary_address_of_offset(const struct binary *binary, uint64_t file_offset, uint64_t *elf_addr);
/* The image's bytes from `elf_addr` to the end of their segment; empty when there are none. */
struct bytes binary_bytes_at(const struct binary *binary, uint64_t elf_addr);
/* The function that covers the address, respecting sizes. */
bool binary_find_symbol(struct binary *binary, uint64_t elf_addr, struct symbol *out);
/* Names many addresses at once: `out->addresses` gets one entry for each, in order. */
void binary_symbolize(struct binary *binary, const uint64_t *elf_addrs, size_t count, struct symbolization *out);
