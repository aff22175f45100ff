#include "binary/elf_image.h"

#include "binary/encoding.h"
#include "binary/symbol_table.h"

#include <pthread.h>

static void start_libelf()
{
    elf_version(EV_CURRENT);
}

Elf *elf_open_bytes(struct bytes contents)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);
    return bytes_start_with(contents, ELFMAG) ? elf_memory((char *)contents.data, contents.size) : nullptr;
}

static enum isa isa_of_header(const GElf_Ehdr *header)
{
    switch (header->e_machine) {
    case EM_X86_64:
        return ISA_X86_64;
    case EM_386:
        return ISA_X86_32;
    case EM_AARCH64:
        return ISA_AARCH64;
    case EM_ARM:
        return ISA_ARM;
    case EM_RISCV:
        return header->e_ident[EI_CLASS] == ELFCLASS64 ? ISA_RISCV64 : ISA_UNKNOWN;
    default:
        return ISA_UNKNOWN;
    }
}

static void read_build_id(struct image *image, struct bytes notes, uint64_t alignment)
{
    if (image->layout.build_id.size == 0)
        image->layout.build_id = elf_build_id_in_notes(image_cursor(image, notes), alignment == 8 ? 8 : 4);
}

struct bytes elf_build_id_in_notes(struct cursor notes, unsigned alignment)
{
    while (cursor_remaining(&notes)) {
        uint32_t name_size = cursor_u32(&notes), size = cursor_u32(&notes), type = cursor_u32(&notes);
        struct bytes name = cursor_take(&notes, name_size);
        cursor_seek(&notes, roundup(notes.offset, alignment));
        struct bytes value = cursor_take(&notes, size);
        if (type == NT_GNU_BUILD_ID && bytes_equal(bytes_until_nul(name), bytes_of_string("GNU")))
            return value;
        cursor_seek(&notes, roundup(notes.offset, alignment));
    }
    return (struct bytes){};
}

static enum section_compression compression_of(const GElf_Shdr *header, const struct binary_section *section)
{
    if (header->sh_flags & SHF_COMPRESSED)
        return SECTION_ELF_COMPRESSED;
    if (strncmp(section->name, ".zdebug_", 8) == 0 && bytes_start_with(section->contents, "ZLIB"))
        return SECTION_GNU_COMPRESSED;
    return strcmp(section->name, ".gnu_debugdata") == 0 ? SECTION_XZ_COMPRESSED : SECTION_PLAIN;
}

static struct bytes contents_of(const struct image *image, const GElf_Shdr *header)
{
    bool stored = header->sh_type != SHT_NOBITS && header->sh_type != SHT_NULL;
    return bytes_slice(image->contents, header->sh_offset, stored ? header->sh_size : 0);
}

static void read_sections(struct image *image, Elf *elf)
{
    size_t count, names_index;
    GElf_Shdr header;
    if (elf_getshdrnum(elf, &count) != 0 || elf_getshdrstrndx(elf, &names_index) != 0 ||
        !gelf_getshdr(elf_getscn(elf, names_index), &header))
        return;
    struct bytes names = contents_of(image, &header);
    bool has_code = false, has_absent_code = false;
    for (size_t i = 0; i < count && gelf_getshdr(elf_getscn(elf, i), &header); i++) {
        const char *name = string_at_offset(names, header.sh_name);
        /* .tbss takes no room, and overlaps what follows it. */
        bool loaded = (header.sh_flags & SHF_ALLOC) && !((header.sh_flags & SHF_TLS) && header.sh_type == SHT_NOBITS);
        struct binary_section section = {
            .name = name ? name : "",
            .elf_addr = header.sh_addr,
            .size = header.sh_size,
            .contents = contents_of(image, &header),
            .type = header.sh_type,
            .link = header.sh_link,
            .loaded = loaded,
            .executable = loaded && (header.sh_flags & SHF_EXECINSTR),
        };
        section.compression = (uint8_t)compression_of(&header, &section);
        vector_push(&image->layout.sections, section);
        if (header.sh_type == SHT_NOTE)
            read_build_id(image, section.contents, header.sh_addralign);
        if (section.executable && section.size)
            *(header.sh_type == SHT_NOBITS ? &has_absent_code : &has_code) = true;
    }
    image->lacks_code = has_absent_code && !has_code;
}

/* A separate debug file keeps the segments' addresses but not their offsets. Linkers put each segment at the first
 * offset after the one before that agrees with its address. */
static void restore_file_offset(const struct image *image, struct binary_segment *segment, uint64_t alignment)
{
    const struct binary_segment *previous =
        image->layout.segments.count ? vector_last(&image->layout.segments) : nullptr;
    uint64_t earliest = previous ? previous->file_offset + previous->file_size : 0;
    segment->file_offset = earliest + (segment->elf_addr - earliest) % MAX(alignment, 1);
    segment->file_size = segment->memory_size;
}

static void add_segment(struct image *image, const GElf_Phdr *header)
{
    struct binary_segment segment = {
        .elf_addr = header->p_vaddr,
        .memory_size = header->p_memsz,
        .file_offset = header->p_offset,
        .file_size = header->p_filesz,
        .load_addr = header->p_paddr,
        .writable = header->p_flags & PF_W,
        .executable = header->p_flags & PF_X,
    };
    if (image->lacks_code && header->p_filesz < header->p_memsz)
        restore_file_offset(image, &segment, header->p_align);
    vector_push(&image->layout.segments, segment);
}

static void read_segments(struct image *image, Elf *elf)
{
    size_t count;
    GElf_Phdr header;
    if (elf_getphdrnum(elf, &count) != 0)
        return;
    for (size_t i = 0; i < count && gelf_getphdr(elf, (int)i, &header); i++) {
        struct bytes contents = bytes_slice(image->contents, header.p_offset, header.p_filesz);
        if (header.p_type == PT_LOAD)
            add_segment(image, &header);
        else if (header.p_type == PT_INTERP && !image->lacks_code)
            image->layout.interpreter = string_at_offset(contents, 0);
        else if (header.p_type == PT_NOTE)
            read_build_id(image, contents, header.p_align);
    }
    bool lacks_sections = image->layout.sections.count <= 1;
    for (size_t i = 0; lacks_sections && i < count && gelf_getphdr(elf, (int)i, &header); i++)
        elf_recover_sections(image, &header);
}

static struct error *read_elf_layout(struct image *image)
{
    Elf *elf = elf_open_bytes(image->contents);
    GElf_Ehdr header;
    if (!elf || !gelf_getehdr(elf, &header)) {
        elf_end(elf);
        return error_create("its ELF header is damaged or cut short; copy or build it again");
    }
    struct binary_layout *layout = &image->layout;
    layout->isa = isa_of_header(&header);
    layout->address_size = header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    layout->big_endian = header.e_ident[EI_DATA] == ELFDATA2MSB;
    layout->position_independent = header.e_type == ET_DYN;
    layout->entry = layout->isa == ISA_ARM ? header.e_entry & ~(uint64_t)1 : header.e_entry;
    layout->entry_is_thumb = layout->entry != header.e_entry;
    image->unlinked = header.e_type == ET_REL;
    read_sections(image, elf);
    read_segments(image, elf);
    elf_end(elf);
    if (layout->sections.count == 0 && layout->segments.count == 0)
        return error_create("it is damaged or cut short; copy or build it again");
    return nullptr;
}

static bool is_elf(struct bytes contents)
{
    return bytes_start_with(contents, ELFMAG);
}

static void infer_symbols(const struct image *image, struct symbol_table *table)
{
    if (!table->complete) {
        elf_name_vdso_bodies(image, table);
        elf_read_go_functions(image, table);
    }
    elf_read_plt(image, table);
}

const struct image_format elf_image_format = {is_elf, read_elf_layout, elf_read_symbols, infer_symbols};
