/* Names PLT stubs. Linkers order and pad them as they like, so each stub is decoded to find the slot that it jumps
 * through, and the relocation of that slot gives the name. */
#include "binary/elf_image.h"
#include "binary/encoding.h"
#include "binary/symbol_table.h"

struct plt_reader {
    const struct image *image;
    struct symbol_table *table;
    uint64_t got_addr;   /* What i386 code keeps in ebx. */
    struct id_map slots; /* From a slot's address to `targets`. */
    string_vector targets;
    struct id_map resolvers; /* From an indirect function's address to its best entry in the table. */
};

/* Each of these reads a stub that starts at the cursor, whose first byte is at `base`, and returns its slot; or 0. */
typedef uint64_t stub_decoder(const struct plt_reader *reader, struct cursor *code, uint64_t base);

static bool skip_prefix(struct cursor *code, const char *prefix)
{
    bool present = bytes_start_with(bytes_slice(code->input, code->offset, cursor_remaining(code)), prefix);
    if (present)
        cursor_take(code, strlen(prefix));
    return present;
}

static uint64_t decode_x86(const struct plt_reader *reader, struct cursor *code, uint64_t base)
{
    if (!skip_prefix(code, "\xf3\x0f\x1e\xfa"))                     /* endbr64 */
        skip_prefix(code, "\xf3\x0f\x1e\xfb");                      /* endbr32 */
    if (skip_prefix(code, "\x41\xbb") || skip_prefix(code, "\xb9")) /* mov $index, %r11d or %ecx */
        cursor_u32(code);
    skip_prefix(code, "\xf2");         /* bnd */
    if (skip_prefix(code, "\xff\xa3")) /* jmp *offset(%ebx) */
        return (uint32_t)(reader->got_addr + cursor_u32(code));
    if (!skip_prefix(code, "\xff\x25"))
        return 0;
    uint32_t operand = cursor_u32(code);
    return reader->image->layout.isa == ISA_X86_32 ? operand : base + code->offset + extend_sign(operand, 32);
}

static uint64_t decode_aarch64(const struct plt_reader *, struct cursor *code, uint64_t base)
{
    skip_prefix(code, "\x5f\x24\x03\xd5"); /* bti c */
    uint64_t page = (base + code->offset) & ~(uint64_t)0xfff;
    uint32_t adrp = cursor_u32(code), ldr = cursor_u32(code);
    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211) /* adrp x16; ldr x17, [x16, #n] */
        return 0;
    uint64_t pages = extend_sign((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), 21);
    return page + (pages << 12) + (uint64_t)(ldr >> 10 & 0xfff) * 8;
}

static uint32_t arm_immediate(uint32_t instruction)
{
    uint64_t value = instruction & 0xff;
    return (uint32_t)((value << 32 | value) >> (instruction >> 8 & 0xf) * 2);
}

static uint64_t decode_arm(const struct plt_reader *, struct cursor *code, uint64_t base)
{
    if (skip_prefix(code, "\x78\x47")) /* Thumb callers enter through bx pc. */
        cursor_u16(code);
    uint32_t slot = (uint32_t)(base + code->offset + 8), instruction = cursor_u32(code);
    if (instruction == 0xe59fc004) { /* ldr ip, [pc, #4]; add ip, ip, pc; ldr pc, [ip]; .word offset */
        cursor_take(code, 8);
        return slot + 4 + cursor_u32(code);
    }
    if ((instruction & 0xfffff000) != 0xe28fc000) /* add ip, pc, #n */
        return 0;
    do {
        slot += arm_immediate(instruction);
        instruction = cursor_u32(code);
    } while ((instruction & 0xfffff000) == 0xe28cc000); /* add ip, ip, #n */
    return (instruction & 0xfffff000) == 0xe5bcf000 ? slot + (instruction & 0xfff) : 0; /* ldr pc, [ip, #n]! */
}

static uint64_t decode_riscv(const struct plt_reader *, struct cursor *code, uint64_t base)
{
    uint64_t start = base + code->offset;
    uint32_t auipc = cursor_u32(code), load = cursor_u32(code);
    if ((auipc & 0xfff) != 0xe17 || (load & 0xfffff) != 0xe3e03) /* auipc t3; ld t3, n(t3) */
        return 0;
    return start + extend_sign(auipc & 0xfffff000, 32) + extend_sign(load >> 20, 12);
}

static const struct plt_architecture {
    stub_decoder *decode;
    unsigned alignment;
    uint32_t indirect_relocation;
} architectures[ISA_COUNT] = {
    [ISA_X86_64] = {decode_x86, 8, R_X86_64_IRELATIVE},       [ISA_X86_32] = {decode_x86, 8, R_386_IRELATIVE},
    [ISA_AARCH64] = {decode_aarch64, 4, R_AARCH64_IRELATIVE}, [ISA_ARM] = {decode_arm, 4, R_ARM_IRELATIVE},
    [ISA_RISCV64] = {decode_riscv, 4, R_RISCV_IRELATIVE},
};

static void index_resolvers(struct plt_reader *reader)
{
    const struct symbol_entry *entries = reader->table->entries.items;
    for (uint32_t i = 0; i < reader->table->entries.count; i++) {
        if (!(entries[i].flags & SYMBOL_INDIRECT))
            continue;
        uint32_t best = id_map_intern(&reader->resolvers, entries[i].elf_addr, i);
        if (symbol_entry_outranks(&entries[i], &entries[best]))
            id_map_set(&reader->resolvers, entries[i].elf_addr, i);
    }
}

static const char *resolver_name(const struct plt_reader *reader, uint64_t elf_addr)
{
    uint32_t entry = id_map_find(&reader->resolvers, reader->image->layout.isa == ISA_ARM ? elf_addr & ~1U : elf_addr);
    return entry == NO_ID ? nullptr : reader->table->entries.items[entry].name;
}

static void read_relocations(struct plt_reader *reader, const struct binary_section *section)
{
    const struct image *image = reader->image;
    unsigned word = image->layout.address_size;
    struct cursor cursor = image_cursor(image, section->contents);
    while (cursor_remaining(&cursor)) {
        uint64_t slot = read_unsigned(&cursor, word), info = read_unsigned(&cursor, word);
        uint64_t addend = section->type == SHT_RELA ? read_unsigned(&cursor, word) : 0;
        uint64_t index = word == 8 ? ELF64_R_SYM(info) : ELF32_R_SYM(info);
        uint64_t type = word == 8 ? ELF64_R_TYPE(info) : ELF32_R_TYPE(info);
        struct elf_symbol symbol = {};
        if (type == architectures[image->layout.isa].indirect_relocation) {
            struct cursor stored = image_cursor(image, image_bytes_at(image, slot));
            symbol.name = resolver_name(reader, section->type == SHT_RELA ? addend : read_unsigned(&stored, word));
        } else if (index && section->link < image->layout.sections.count) {
            elf_symbol_at(image, &image->layout.sections.items[section->link], index, &symbol);
        }
        if (symbol.name && symbol.name[0]) {
            id_map_set(&reader->slots, slot, (uint32_t)reader->targets.count);
            vector_push(&reader->targets, symbol.name);
        }
    }
}

/* A stub reaches to the next. What has no name of its own, such as the code for lazy binding, gets the section's. */
static void read_stubs(struct plt_reader *reader, const struct binary_section *section)
{
    const struct plt_architecture *architecture = &architectures[reader->image->layout.isa];
    struct symbol_table *table = reader->table;
    struct symbol_entry stub = {section->elf_addr, 0, section->name, SYMBOL_PLT, ROLE_FUNCTION, BINDING_STUB};
    for (size_t offset = 0; offset < section->contents.size;) {
        struct cursor code = {.input = section->contents, .offset = offset};
        uint64_t slot = architecture->decode(reader, &code, section->elf_addr), start = section->elf_addr + offset;
        bool is_stub = slot && !code.failed;
        offset = roundup(is_stub ? code.offset : offset + 1, architecture->alignment);
        uint32_t target = is_stub ? id_map_find(&reader->slots, slot) : NO_ID;
        if (!is_stub || (target == NO_ID && stub.name == section->name))
            continue;
        stub.size = start - stub.elf_addr;
        if (stub.size)
            vector_push(&table->entries, stub);
        stub.elf_addr = start;
        stub.name =
            target == NO_ID ? section->name : arena_printf(&table->arena, "%s@plt", reader->targets.items[target]);
    }
    stub.size = section->elf_addr + section->contents.size - stub.elf_addr;
    vector_push(&table->entries, stub);
}

void elf_read_plt(const struct image *image, struct symbol_table *table)
{
    static const char *const names[] = {".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt"};
    if (!architectures[image->layout.isa].decode)
        return;
    const struct binary_section *got = image_section(image, ".got.plt");
    got = got ? got : image_section(image, ".got");
    struct plt_reader reader = {image, table, got ? got->elf_addr : 0};
    index_resolvers(&reader);
    vector_for_each (section, &image->layout.sections)
        if (section->loaded && (section->type == SHT_RELA || section->type == SHT_REL))
            read_relocations(&reader, section);
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        const struct binary_section *section = image_section(image, names[i]);
        if (section && section->executable)
            read_stubs(&reader, section);
    }
    id_map_deinit(&reader.slots);
    id_map_deinit(&reader.resolvers);
    vector_deinit(&reader.targets);
}
