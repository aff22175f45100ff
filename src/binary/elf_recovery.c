/* Makes up the sections that naming needs, for an image that has only program headers: one that was read from a
 * process's memory, or stripped of its section table. */
#include "binary/elf_image.h"
#include "binary/encoding.h"
#include "binary/frame_entries.h"

static void add_section(struct image *image, const char *name, uint32_t type, uint64_t elf_addr, uint64_t size)
{
    struct bytes contents = bytes_slice(image_bytes_at(image, elf_addr), 0, size);
    /* Only the symbol table has a link, and its strings are the section before it. */
    uint32_t link = (uint32_t)image->layout.sections.count - 1;
    vector_push(&image->layout.sections, (struct binary_section){name, elf_addr, contents.size, contents, type, link});
}

/* 0 if the tag is absent. */
static uint64_t dynamic_value(const struct image *image, struct bytes dynamic, uint64_t wanted)
{
    struct cursor cursor = image_cursor(image, dynamic);
    for (uint64_t tag; (tag = read_unsigned(&cursor, image->layout.address_size)) != DT_NULL;) {
        uint64_t value = read_unsigned(&cursor, image->layout.address_size);
        if (tag == wanted)
            return value;
    }
    return 0;
}

/* The last symbol ends the chain of the bucket that starts latest. */
static uint64_t count_by_gnu_hash(const struct image *image, uint64_t elf_addr)
{
    struct cursor cursor = image_cursor(image, image_bytes_at(image, elf_addr));
    uint64_t bucket_count = cursor_u32(&cursor), first_hashed = cursor_u32(&cursor), filter_words = cursor_u32(&cursor);
    cursor_take(&cursor, sizeof(uint32_t) + filter_words * image->layout.address_size);
    uint64_t last = 0;
    for (; bucket_count > 0 && !cursor.failed; bucket_count--) {
        uint32_t first = cursor_u32(&cursor);
        last = MAX(last, first);
    }
    if (last < first_hashed)
        return 0;
    cursor_take(&cursor, (last - first_hashed) * sizeof(uint32_t));
    while (cursor_u32(&cursor) % 2 == 0 && !cursor.failed)
        last++;
    return cursor.failed ? 0 : last + 1;
}

static uint64_t count_symbols(const struct image *image, struct bytes dynamic)
{
    uint64_t gnu_hash = dynamic_value(image, dynamic, DT_GNU_HASH), hash = dynamic_value(image, dynamic, DT_HASH);
    if (gnu_hash || !hash)
        return gnu_hash ? count_by_gnu_hash(image, gnu_hash) : 0;
    struct cursor cursor = image_cursor(image, image_bytes_at(image, hash));
    cursor_u32(&cursor); /* The number of buckets. */
    return cursor_u32(&cursor);
}

static void recover_symbols(struct image *image, struct bytes dynamic)
{
    uint64_t count = count_symbols(image, dynamic), versions = dynamic_value(image, dynamic, DT_VERSYM);
    size_t symbol_size = image->layout.address_size == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
    add_section(image, ".dynstr", SHT_STRTAB, dynamic_value(image, dynamic, DT_STRTAB),
                dynamic_value(image, dynamic, DT_STRSZ));
    add_section(image, ".dynsym", SHT_DYNSYM, dynamic_value(image, dynamic, DT_SYMTAB), count * symbol_size);
    if (versions)
        add_section(image, ".gnu.version", SHT_GNU_versym, versions, count * sizeof(uint16_t));
}

void elf_recover_sections(struct image *image, const GElf_Phdr *segment)
{
    uint64_t elf_addr;
    if (segment->p_type == PT_DYNAMIC)
        recover_symbols(image, bytes_slice(image->contents, segment->p_offset, segment->p_filesz));
    else if (segment->p_type == PT_GNU_EH_FRAME && eh_frame_address_from_index(image, segment->p_vaddr, &elf_addr))
        add_section(image, ".eh_frame", SHT_PROGBITS, elf_addr, UINT64_MAX);
    else if (segment->p_type == PT_ARM_EXIDX && image->layout.isa == ISA_ARM)
        add_section(image, ".ARM.exidx", SHT_ARM_EXIDX, segment->p_vaddr, segment->p_filesz);
}
