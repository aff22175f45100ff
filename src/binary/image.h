/* One file of code or of debug information, in any format, seen as segments and sections. It does not change once
 * it is open, so any thread may read it. A new format is one file and one row in image.c. */
#pragma once
#include "base/arena.h"
#include "base/file.h"
#include "binary/binary.h"
#include "binary/cache.h"

struct image;
struct symbol_table;

struct image_format {
    bool (*recognize)(struct bytes contents);
    /* Fills in `layout`. DWARF is found by its ELF section names, so a format with none makes them up. */
    struct error *(*read_layout)(struct image *image);
    void (*read_symbols)(const struct image *image, struct symbol_table *table);
    /* Adds what no symbol table lists, such as stubs for imported functions, once those are in. May be null. */
    void (*infer_symbols)(const struct image *image, struct symbol_table *table);
};

extern const struct image_format elf_image_format;

struct image {
    const char *path;
    struct bytes contents;
    const struct image_format *format;
    struct binary_layout layout;
    bool unlinked;      /* An object file, whose addresses mean nothing yet. */
    bool lacks_code;    /* A separate debug file. */
    struct arena arena; /* For the format's own use too. */
    struct bytes build_id_in_file;
    struct mapped_file file;
    void *copy;
};

struct error *image_open(const char *path, struct image **out);
/* With `copy`, later writes to the file do not show in the image. */
struct error *image_open_fd(int fd, const char *path, bool copy, struct image **out);
/* Takes over `contents`, which came from malloc, even on failure. */
struct error *image_open_memory(void *contents, size_t size, const char *name, struct image **out);
/* An image with no contents, whose offsets are its addresses. */
struct image *image_create_empty(const char *name, enum isa isa);
void image_destroy(struct image *image); /* Accepts null. */

/* Null unless the section is there and has contents. A ".debug_" name also finds the ".zdebug_" section. */
const struct binary_section *image_section(const struct image *image, const char *name);
struct bytes image_bytes_at(const struct image *image, uint64_t elf_addr);

/* Whether the file still has the build id that it had when it was opened. */
bool image_keeps_build_id(const struct image *image);

static inline struct cursor image_cursor(const struct image *image, struct bytes bytes)
{
    return (struct cursor){.input = bytes, .big_endian = image->layout.big_endian};
}

enum section_compression {
    SECTION_PLAIN,
    SECTION_ELF_COMPRESSED, /* SHF_COMPRESSED, with zlib or zstd. */
    SECTION_GNU_COMPRESSED, /* A ".zdebug_" section. */
    SECTION_XZ_COMPRESSED,  /* MiniDebugInfo. */
};

/* False if the section is damaged, or compressed in an unknown way. A null section is empty. */
bool image_read_section(const struct image *image, const struct binary_section *section, struct held_bytes *out);
