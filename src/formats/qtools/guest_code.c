#include "formats/qtools/guest_code.h"

#include "binary/finder.h"
#include "profile/naming.h"

#include <inttypes.h>

constexpr uint64_t USUAL_KERNEL_START = 0xbf000000; /* Of its loadable modules. */

static uint32_t add_fixed_region(struct guest_code *code, const char *name, const struct symbol *symbols, size_t count)
{
    struct profile *profile = code->profile;
    uint32_t id = profile_module(profile, name, (struct bytes){});
    struct module *module = &profile->modules.items[id];
    module->kind = MODULE_KERNEL;
    module->isa = ISA_ARM;
    module->offsets_are_addresses = module->searched = true;
    module->binary = binary_from_symbols(profile->finder, name, ISA_ARM, symbols, count);
    uint64_t start = symbols[0].elf_addr, end = symbols[count - 1].elf_addr + symbols[count - 1].size;
    address_space_map(&code->fixed, (struct mapping){start, end, start, id});
    return id;
}

static void add_kernel(struct guest_code *code)
{
    struct profile *profile = code->profile;
    uint32_t id = profile_module(profile, KERNEL_MODULE_PATH, (struct bytes){});
    profile->modules.items[id].offsets_are_addresses = true;
    profile->modules.items[id].isa = ISA_ARM;
    struct binary *binary = profile_module_binary(profile, id);
    size_t count = 0;
    const struct symbol *symbols = binary ? binary_symbols(binary, &count) : nullptr;
    uint64_t start = count && symbols[0].elf_addr ? MIN(symbols[0].elf_addr, USUAL_KERNEL_START) : USUAL_KERNEL_START;
    address_space_map(&code->fixed, (struct mapping){start, VECTOR_PAGE, start, id});
}

void guest_code_init(struct guest_code *code, struct profile *profile, struct replay *replay, struct bytes dexlist)
{
    static const struct symbol boot[] = {{"(bootloader_start)", 0, 0x14}};
    static const struct symbol vectors[] = {{"(vector_start)", VECTOR_PAGE, VECTORS_END - VECTOR_PAGE}};
    static const struct symbol helpers[] = {{"(sigreturn)", VECTORS_END, 0x20},
                                            {"(kuser_atomic_inc)", 0xffff0f80, 0x20},
                                            {"(kuser_atomic_dec)", 0xffff0fa0, 0x20},
                                            {"(kuser_cmpxchg)", 0xffff0fc0, 0x20},
                                            {"(kuser_get_tls)", 0xffff0fe0, 0x20}};
    *code =
        (struct guest_code){profile, replay, .unknown_module = profile_module(profile, "[unknown]", (struct bytes){})};
    add_kernel(code);
    add_fixed_region(code, "(bootloader)", boot, ARRAY_COUNT(boot));
    code->vector_module = add_fixed_region(code, "(exception vectors)", vectors, ARRAY_COUNT(vectors));
    code->helper_module = add_fixed_region(code, "(atomic ops)", helpers, ARRAY_COUNT(helpers));
    guest_code_read_dexlist(code, dexlist);
}

void guest_code_deinit(struct guest_code *code)
{
    address_space_clear(&code->fixed);
    vector_deinit(&code->translations);
    id_map_deinit(&code->translation_ids);
    id_map_deinit(&code->split_halves);
    arena_deinit(&code->arena);
    vector_deinit(&code->dex_sections);
    vector_deinit(&code->dex_lines);
    id_map_deinit(&code->dex_line_ids);
    id_map_deinit(&code->methods);
}

/* The binary and address of a place in a module; null when there is no binary for it. */
static struct binary *find_in_binary(struct profile *profile, uint32_t module, uint64_t offset, uint64_t *elf_addr)
{
    struct binary *binary = profile_module_binary(profile, module);
    *elf_addr = offset;
    bool is_inside = binary && (profile->modules.items[module].offsets_are_addresses ||
                                binary_address_of_offset(binary, offset, elf_addr));
    return is_inside ? binary : nullptr;
}

static const struct binary_section *plt_at(struct binary *binary, uint64_t elf_addr)
{
    const struct binary_section *section = binary ? binary_section_at(binary, elf_addr) : nullptr;
    return section && strcmp(section->name, ".plt") == 0 ? section : nullptr;
}

/* Sets the role, and returns how many bytes are left of the function. */
static uint64_t classify(struct guest_code *code, struct replay_code *piece, bool in_kernel)
{
    uint64_t elf_addr;
    struct symbol symbol;
    struct binary *binary = find_in_binary(code->profile, piece->module, piece->offset, &elf_addr);
    if (!binary || plt_at(binary, elf_addr) || !binary_find_symbol(binary, elf_addr, &symbol))
        return UINT64_MAX;
    /* A veneer stays on the stack, as in the old tools. */
    piece->role = piece->module == code->vector_module       ? ROLE_STUB
                  : in_kernel && symbol.flags & SYMBOL_LABEL ? ROLE_LABEL
                                                             : ROLE_FUNCTION;
    return symbol.elf_addr + symbol.size - elf_addr;
}

static bool is_first_of_two_halves(uint32_t halfword)
{
    return halfword >= 0xe800;
}

/* A block's bytes. A 32-bit Thumb instruction that straddles two blocks goes wholly to the second. */
static void gather_bytes(struct guest_code *code, struct replay_code *piece, const struct qtrace_code *block,
                         uint32_t word_count, struct buffer *bytes, struct buffer *sizes)
{
    uint32_t half = block->is_thumb && word_count
                        ? id_map_find(&code->split_halves, id_pair(piece->module, (uint32_t)piece->offset))
                        : NO_ID;
    bool awaits_half = half != NO_ID;
    if (awaits_half) {
        buffer_append(bytes, &(uint16_t){htole16((uint16_t)half)}, 2);
        piece->offset -= 2;
    }
    for (uint32_t i = 0; i < word_count; i++) {
        uint32_t word = qtrace_code_word(block, i);
        buffer_append(bytes, &(uint32_t){htole32(word)}, block->is_thumb ? 2 : 4);
        bool is_first = block->is_thumb && !awaits_half && is_first_of_two_halves(word);
        if (!is_first)
            vector_push(sizes, block->is_thumb && !awaits_half ? 2 : 4);
        awaits_half = is_first;
    }
    if (awaits_half) {
        id_map_set(&code->split_halves, id_pair(piece->module, (uint32_t)(piece->offset + bytes->count)),
                   qtrace_code_word(block, word_count - 1));
        bytes->count -= 2;
    }
    piece->bytes = buffer_bytes(bytes);
    piece->sizes = buffer_bytes(sizes);
}

/* The whole of an event belongs to the function where it starts, even if it runs on into the next. */
static void locate_words(struct guest_code *code, struct translation *translation, const struct replay_code *piece,
                         uint64_t first_word_offset, uint64_t function_rest)
{
    struct profile *profile = code->profile;
    uint32_t word = 0, word_size = piece->isa == ISA_THUMB ? 2 : 4, location = NO_ID;
    for (size_t i = 0, at = 0; word < translation->word_count; i++) {
        size_t size = i < piece->sizes.size ? piece->sizes.data[i] : word_size;
        if (at < function_rest || location == NO_ID) {
            location = profile_location(profile, piece->module, piece->offset + at, LOCATION_EXECUTING);
            profile->locations.items[location].isa = piece->isa;
            if (i < piece->sizes.size)
                profile->locations.items[location].code =
                    profile_intern_bytes(profile, bytes_slice(piece->bytes, at, size));
        }
        for (at += size; word < translation->word_count && first_word_offset + word * word_size < piece->offset + at;)
            translation->locations[word++] = location;
    }
}

static struct translation *translate(struct guest_code *code, struct replay_code piece, const struct qtrace_code *block,
                                     uint32_t word_count)
{
    AUTO_VECTOR struct buffer bytes = {};
    AUTO_VECTOR struct buffer sizes = {};
    uint64_t first_word_offset = piece.offset;
    struct translation *translation = arena_allocate(&code->arena, sizeof *translation + word_count * sizeof(uint32_t));
    translation->word_count = word_count;
    translation->in_kernel =
        code->profile->modules.items[piece.module].kind == MODULE_KERNEL && piece.module != code->helper_module;
    gather_bytes(code, &piece, block, word_count, &bytes, &sizes);
    locate_words(code, translation, &piece, first_word_offset, classify(code, &piece, translation->in_kernel));
    translation->block = replay_block(code->replay, &piece);
    size_t last_size = sizes.count ? *vector_last(&sizes) : 0;
    translation->before_last = replay_block_prefix(code->replay, translation->block, bytes.count - last_size);
    translation->end_addr = block->address + (uint32_t)(piece.offset - first_word_offset + bytes.count);
    translation->last_addr = translation->end_addr - (uint32_t)last_size;
    return translation;
}

const struct translation *guest_code_translate(struct guest_code *code, const struct address_space *space,
                                               const struct qtrace_code *block, uint32_t word_count)
{
    const struct mapping *mapping = address_space_find(space, block->address);
    mapping = mapping ? mapping : address_space_find(&code->fixed, block->address);
    struct replay_code piece = {mapping ? mapping->module : code->unknown_module,
                                mapping ? mapping_offset_of(mapping, block->address) : block->address,
                                block->is_thumb ? ISA_THUMB : ISA_ARM};
    /* One block runs in many processes, where other files may lie at its address. */
    uint64_t key = hash_pair(hash_pair((uintptr_t)block->words, id_pair(block->address, word_count)),
                             piece.offset ^ id_pair(piece.module, 0));
    uint32_t id = id_map_intern(&code->translation_ids, key, (uint32_t)code->translations.count);
    if (id == code->translations.count) {
        struct translation *translation = translate(code, piece, block, word_count);
        vector_push(&code->translations, translation);
    }
    return code->translations.items[id];
}

static void append_plt_name(struct buffer *text, const struct profile *profile, uint32_t module)
{
    buffer_printf(text, "%s:.plt", profile_text(profile, profile->modules.items[module].path));
}

void guest_code_rename_stubs(struct guest_code *code)
{
    struct profile *profile = code->profile;
    AUTO_VECTOR struct buffer name = {};
    for (uint32_t id = 0; id < profile->locations.count; id++) {
        const struct location *location = &profile->locations.items[id];
        const struct binary_section *plt = plt_at(profile->modules.items[location->module].binary,
                                                  location->address - (location->kind == LOCATION_RETURN));
        if (!plt || location->kind == LOCATION_SOURCE)
            continue;
        name.count = 0;
        append_plt_name(&name, profile, location->module);
        struct function function = {profile_intern_bytes(profile, buffer_bytes(&name)), location->module,
                                    .address = plt->elf_addr, .size = plt->size};
        profile_set_frames(profile, id, &(struct frame){profile_function(profile, function)}, 1);
    }
}

const char *guest_code_describe(struct guest_code *code, uint32_t id, struct buffer *text)
{
    struct profile *profile = code->profile;
    const struct location *location = &profile->locations.items[id];
    uint64_t elf_addr;
    struct symbol symbol;
    text->count = 0;
    if (location->kind == LOCATION_SOURCE)
        return profile_function_name(profile, profile_outermost_frame(profile, id)->function);
    struct binary *binary = find_in_binary(profile, location->module, location->offset, &elf_addr);
    if (plt_at(binary, elf_addr))
        append_plt_name(text, profile, location->module);
    else if (!binary || !binary_find_symbol(binary, elf_addr, &symbol))
        buffer_printf(text, "%s+0x%" PRIx64, profile_module_name(profile, location->module), elf_addr);
    else if (elf_addr == symbol.elf_addr)
        buffer_append_string(text, symbol.name);
    else
        buffer_printf(text, "%s+0x%" PRIx64, symbol.name, elf_addr - symbol.elf_addr);
    return buffer_string(text);
}
