/* What the files that read ELF images share. A section's place in the layout is its ELF index. */
#pragma once
#include "binary/image.h"

#include <gelf.h>

/* A handle for the caller's thread, to be ended with elf_end; null if the bytes are not ELF. */
Elf *elf_open_bytes(struct bytes contents);

/* Empty if there is none. */
struct bytes elf_build_id_in_notes(struct cursor notes, unsigned alignment);

/* Adds any sections that a program header shows the way to. The segments must have been read. */
void elf_recover_sections(struct image *image, const GElf_Phdr *segment);

struct elf_symbol {
    const char *name; /* Null if the table is damaged. */
    uint64_t value, size;
    uint16_t section;
    uint8_t type, binding;
};

/* False past the end of the table. */
bool elf_symbol_at(const struct image *image, const struct binary_section *table, uint64_t index,
                   struct elf_symbol *out);
void elf_read_symbols(const struct image *image, struct symbol_table *table);
void elf_read_plt(const struct image *image, struct symbol_table *table);
void elf_read_go_functions(const struct image *image, struct symbol_table *table);
void elf_name_vdso_bodies(const struct image *image, struct symbol_table *table);
