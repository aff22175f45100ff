#include "binary/cfi.h"

#include "binary/elf_image.h"
#include "binary/frame_entries.h"
#include "binary/internals.h"

struct binary_cfi {
    struct binary *binary;
    bool tried_eh_frame, tried_debug_frame;
    Elf *elf, *frame_elf;
    Dwarf_CFI *eh_frame;
    struct frame_table eh_entries;
    const struct binary_section *index; /* With it, each entry of .eh_frame is checked only when it is needed. */
    Dwarf *frame_dwarf;
    struct buffer frame_file;
};

struct binary_cfi *binary_cfi_create(struct binary *binary)
{
    struct binary_cfi *cfi = memory_zeroed(1, sizeof *cfi);
    cfi->binary = binary;
    return cfi;
}

void binary_cfi_destroy(struct binary_cfi *cfi)
{
    if (!cfi)
        return;
    dwarf_cfi_end(cfi->eh_frame);
    dwarf_end(cfi->frame_dwarf);
    elf_end(cfi->elf);
    elf_end(cfi->frame_elf);
    vector_deinit(&cfi->frame_file);
    free(cfi);
}

static bool is_all_modest(const struct frame_table *table)
{
    struct frame_entry entry = {};
    for (uint64_t offset = 0; frame_table_next(table, &offset, &entry);)
        if (!frame_entry_is_modest(table, &entry))
            return false;
    return true;
}

static void open_eh_frame(struct binary_cfi *cfi, const struct image *image)
{
    const struct binary_section *section = image_section(image, ".eh_frame");
    if (!section || image->lacks_code)
        return;
    cfi->eh_entries = (struct frame_table){image, section->contents, section->elf_addr};
    cfi->index = image_section(image, ".eh_frame_hdr");
    if (cfi->index && !eh_frame_search_index(image, cfi->index, 0, &(uint64_t){}))
        cfi->index = nullptr;
    if ((cfi->index || is_all_modest(&cfi->eh_entries)) && (cfi->elf = elf_open_bytes(image->contents)))
        cfi->eh_frame = dwarf_getcfi_elf(cfi->elf);
}

static Dwarf_CFI *eh_frame_of(struct binary_cfi *cfi)
{
    if (!cfi->tried_eh_frame)
        open_eh_frame(cfi, cfi->binary->image);
    cfi->tried_eh_frame = true;
    return cfi->eh_frame;
}

static bool is_indexed_entry_modest(const struct binary_cfi *cfi, uint64_t elf_addr)
{
    const struct frame_table *table = &cfi->eh_entries;
    struct frame_entry entry = {};
    uint64_t entry_addr = 0;
    eh_frame_search_index(table->image, cfi->index, elf_addr, &entry_addr);
    return frame_table_next(table, &(uint64_t){entry_addr - table->elf_addr}, &entry) &&
           frame_entry_is_modest(table, &entry);
}

/* Defines a function that writes an ELF file whose only contents are a .debug_frame. */
#define DEFINE_FRAME_FILE_WRITER(bits) \
    static void write_frame_file##bits(struct buffer *out, uint16_t machine, struct bytes frames) \
    { \
        struct prefix { \
            Elf##bits##_Ehdr header; \
            Elf##bits##_Shdr sections[3]; \
            char names[24]; \
        } prefix = { \
            {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS##bits, ELFDATA2LSB, EV_CURRENT}, \
             ET_DYN, \
             machine, \
             EV_CURRENT, \
             .e_shoff = sizeof prefix.header, \
             .e_ehsize = sizeof prefix.header, \
             .e_shentsize = sizeof prefix.sections[0], \
             .e_shnum = 3, \
             .e_shstrndx = 1}, \
            {{}, \
             {0, SHT_STRTAB, .sh_offset = offsetof(struct prefix, names), .sh_size = sizeof prefix.names}, \
             {1, SHT_PROGBITS, .sh_offset = sizeof prefix, .sh_size = (Elf32_Word)frames.size}}, \
            "\0.debug_frame", \
        }; \
        buffer_append(out, &prefix, sizeof prefix); \
        buffer_append(out, frames.data, frames.size); \
    }
DEFINE_FRAME_FILE_WRITER(32)
DEFINE_FRAME_FILE_WRITER(64)

/* libdw inflates every debug section of a file that it opens, so it is given a file that has just this one. */
static void open_debug_frame(struct binary_cfi *cfi, const struct image *image, const struct binary_section *section)
{
    struct cursor header = image_cursor(image, image->contents);
    cursor_seek(&header, offsetof(Elf64_Ehdr, e_machine));
    struct held_bytes frames;
    if (image->format != &elf_image_format || image->layout.big_endian || !image_read_section(image, section, &frames))
        return;
    if (image->layout.address_size == 8)
        write_frame_file64(&cfi->frame_file, cursor_u16(&header), frames.bytes);
    else
        write_frame_file32(&cfi->frame_file, cursor_u16(&header), frames.bytes);
    if (is_all_modest(&(struct frame_table){image, frames.bytes, .is_debug_frame = true}))
        cfi->frame_elf = elf_open_bytes(buffer_bytes(&cfi->frame_file));
    held_bytes_deinit(&frames);
    cfi->frame_dwarf = cfi->frame_elf ? dwarf_begin_elf(cfi->frame_elf, DWARF_C_READ, nullptr) : nullptr;
}

static const struct image *image_with_debug_frame(struct binary *binary)
{
    if (image_section(binary->image, ".debug_frame"))
        return binary->image;
    binary_find_debug_files(binary);
    const struct image *other = binary->debug_file ? binary->debug_file : binary->mini_debug_file;
    return other && image_section(other, ".debug_frame") ? other : nullptr;
}

/* From the image, its debug file or its MiniDebugInfo. */
static Dwarf_CFI *debug_frame_of(struct binary_cfi *cfi)
{
    const struct image *image = cfi->tried_debug_frame ? nullptr : image_with_debug_frame(cfi->binary);
    if (image)
        open_debug_frame(cfi, image, image_section(image, ".debug_frame"));
    cfi->tried_debug_frame = true;
    return cfi->frame_dwarf ? dwarf_getcfi(cfi->frame_dwarf) : nullptr;
}

Dwarf_Frame *binary_cfi_row(struct binary_cfi *cfi, uint64_t elf_addr)
{
    Dwarf_Frame *row = nullptr;
    Dwarf_CFI *table = eh_frame_of(cfi);
    if (table && (!cfi->index || is_indexed_entry_modest(cfi, elf_addr)) &&
        dwarf_cfi_addrframe(table, elf_addr, &row) == 0)
        return row;
    table = debug_frame_of(cfi);
    return table && dwarf_cfi_addrframe(table, elf_addr, &row) == 0 ? row : nullptr;
}
