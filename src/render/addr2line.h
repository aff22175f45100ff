/* Writes what is known of addresses in the format of GNU addr2line. */
#pragma once
#include "base/arena.h"
#include "base/buffer.h"
#include "base/hash.h"
#include "binary/binary.h"

struct addr2line_format {
    bool addresses, functions, inlines, demangles, pretty, base_names;
};

/* Zero-initialise all but the first two members. It is for the names of one binary. */
struct addr2line_writer {
    struct addr2line_format format;
    unsigned address_size;

    struct id_map known; /* From the address of a name or a path to its text. */
    VECTOR(struct bytes) texts;
    struct arena arena;
};

void addr2line_append(struct addr2line_writer *writer, uint64_t elf_addr, const struct address_info *info,
                      const struct symbolization *names, struct buffer *out);
void addr2line_writer_deinit(struct addr2line_writer *writer);
