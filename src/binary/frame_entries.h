/* The entries of .eh_frame and .debug_frame, as far as it takes to list them and to see that libdw may run them. */
#pragma once
#include "binary/image.h"

struct frame_table {
    const struct image *image;
    struct bytes contents;
    uint64_t elf_addr;
    bool is_debug_frame;
};

/* What an FDE takes from its CIE. */
struct frame_common {
    uint64_t offset;
    uint8_t address_encoding;
    bool has_augmentation, is_known;
    struct cursor instructions;
};

/* One FDE. Zero-initialise it, and use it again for the next, which usually has the same CIE. */
struct frame_entry {
    uint64_t start, end;
    struct cursor instructions;
    struct frame_common common;
};

/* Reads the first FDE from `*offset` on, and moves that past it. False at the end of the table. */
bool frame_table_next(const struct frame_table *table, uint64_t *offset, struct frame_entry *entry);
/* Whether libdw can run it in little memory. It sizes each row by the highest register that is mentioned. */
bool frame_entry_is_modest(const struct frame_table *table, const struct frame_entry *entry);

/* Follows the pointer at the start of .eh_frame_hdr. */
bool eh_frame_address_from_index(const struct image *image, uint64_t index_addr, uint64_t *elf_addr);
/* Where the only FDE that may cover the address lies, by .eh_frame_hdr. False if that has no table of the usual kind.
 */
bool eh_frame_search_index(const struct image *image, const struct binary_section *index, uint64_t elf_addr,
                           uint64_t *entry_addr);
