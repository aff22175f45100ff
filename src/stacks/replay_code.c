/* The replay itself, and what it knows of the code: blocks, their functions and their locations. */
#include "base/file.h"
#include "binary/demangle.h"
#include "profile/naming.h"
#include "stacks/replay_internal.h"

/* Contexts and pages of counters each take one. In all they cost about 300 bytes, the finished profile included. */
constexpr int DEFAULT_MAX_CONTEXTS = 3000000;

struct replay *replay_create(struct profile *profile, const struct replay_options *options)
{
    struct replay *replay = memory_zeroed(1, sizeof *replay);
    replay->profile = profile;
    replay->options = *options;
    if (!options->max_contexts)
        replay->options.max_contexts = DEFAULT_MAX_CONTEXTS;
    replay->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    profile->run.has_calls = true;
    profile->inferred_entries = &replay->inferred_entries;
    profile->defers_lines = false; /* Frames are copied, lines included. */
    return replay;
}

void replay_destroy(struct replay *replay)
{
    if (!replay)
        return;
    vector_for_each (thread, &replay->threads) {
        fibers_deinit(*thread);
        context_table_deinit(&(*thread)->table);
        free(*thread);
    }
    vector_for_each (function, &replay->functions)
        vector_deinit(&(*function)->blocks);
    vector_deinit(&replay->threads);
    vector_deinit(&replay->functions);
    vector_deinit(&replay->blocks);
    vector_deinit(&replay->instructions);
    hash_index_deinit(&replay->block_index);
    id_map_deinit(&replay->functions_by_address);
    id_map_deinit(&replay->functions_by_name);
    id_map_deinit(&replay->sites);
    id_map_deinit(&replay->inferred_blocks);
    id_map_deinit(&replay->inferred_entries);
    replay->profile->inferred_entries = nullptr;
    id_map_deinit(&replay->lineless_sites);
    arena_deinit(&replay->arena);
    free(replay);
}

void replay_lock(struct replay *replay)
{
    pthread_mutex_lock(&replay->lock);
}

void replay_unlock(struct replay *replay)
{
    pthread_mutex_unlock(&replay->lock);
}

/* Stubs that the symbol table calls functions. */
static bool has_stub_name(const char *name)
{
    static const char *const prefixes[] = {"_dl_runtime_resolve", "__x86_indirect_thunk", "__x86_return_thunk",
                                           "__llvm_retpoline",    "_call_via_",           "__call_via_"};
    for (size_t i = 0; name && i < ARRAY_COUNT(prefixes); i++)
        if (bytes_start_with(bytes_of_string(name), prefixes[i]))
            return true;
    return false;
}

/* False for code that nothing covers. */
static bool find_symbol(struct binary *binary, uint64_t elf_addr, struct symbol *symbol)
{
    if (!binary)
        return false;
    bool found = binary_find_function(binary, elf_addr, symbol);
    const struct binary_section *section = binary_section_at(binary, elf_addr);
    if (!section || !(bytes_start_with(bytes_of_string(section->name), ".plt") || strcmp(section->name, ".iplt") == 0))
        return found;
    if (!found)
        *symbol = (struct symbol){.elf_addr = section->elf_addr};
    symbol->flags |= SYMBOL_PLT;
    return true;
}

/* The same for a function and its cold part. */
static uint64_t name_key(uint32_t module, const struct symbol *symbol)
{
    const char *suffix = symbol->flags & SYMBOL_COLD ? strstr(symbol->name, ".cold") : nullptr;
    struct bytes name = bytes_of_string(symbol->name);
    return hash_pair(module, hash_bytes(suffix ? bytes_slice(name, 0, (size_t)(suffix - symbol->name)) : name));
}

static struct replay_function *add_function(struct replay *replay, const struct replay_code *code, uint64_t elf_addr,
                                            const struct symbol *symbol)
{
    const struct replay_options *options = &replay->options;
    const char *name = symbol ? symbol->name : nullptr;
    bool is_stub = symbol && ((symbol->flags & (SYMBOL_PLT | SYMBOL_VENEER)) || has_stub_name(name));
    struct replay_function *function = arena_allocate(&replay->arena, sizeof *function);
    *function = (struct replay_function){
        .id = (uint32_t)replay->functions.count,
        .module = code->module,
        .role = (uint8_t)(code->role ? code->role
                          : is_stub  ? ROLE_STUB
                                     : ROLE_FUNCTION),
        .has_entry = symbol != nullptr,
        .has_name = name != nullptr,
        .in_kernel = replay->profile->modules.items[code->module].kind == MODULE_KERNEL,
        .in_dynamic_linker = strncmp(profile_module_name(replay->profile, code->module), "ld-", 3) == 0,
        .selected = !options->selects || (name && !is_stub && options->selects(options->context, name)),
    };
    if (symbol) {
        function->address = module_base(code->module) + symbol->elf_addr;
        function->offset = code->offset - (elf_addr - symbol->elf_addr);
    }
    if (name)
        id_map_set(&replay->functions_by_name, name_key(code->module, symbol), function->id);
    vector_push(&replay->functions, function);
    return function;
}

static struct replay_function *find_function(struct replay *replay, const struct replay_code *code,
                                             struct binary *binary, uint64_t elf_addr)
{
    struct symbol found;
    const struct symbol *symbol = code->symbol                            ? code->symbol
                                  : find_symbol(binary, elf_addr, &found) ? &found
                                                                          : nullptr;
    uint64_t key = module_base(code->module) + (symbol ? symbol->elf_addr : (1ULL << 48) - 1);
    uint32_t id = id_map_find(&replay->functions_by_address, key);
    /* A cold part is first reached from its function, which is therefore known. */
    if (id == NO_ID && symbol && (symbol->flags & SYMBOL_COLD))
        id = id_map_find(&replay->functions_by_name, name_key(code->module, symbol));
    if (id == NO_ID)
        id = add_function(replay, code, elf_addr, symbol)->id;
    id_map_set(&replay->functions_by_address, key, id);
    return replay->functions.items[id];
}

static struct bytes copy_bytes(struct replay *replay, struct bytes bytes)
{
    return (struct bytes){(const uint8_t *)arena_copy(&replay->arena, bytes), bytes.size};
}

static struct bytes decode_sizes(struct replay *replay, const struct replay_code *code)
{
    uint8_t *sizes = arena_allocate(&replay->arena, code->bytes.size + 1);
    size_t count = 0;
    for (size_t at = 0; at < code->bytes.size; at += sizes[count++]) {
        struct bytes rest = bytes_slice(code->bytes, at, ISA_MAX_INSTRUCTION_SIZE);
        struct instruction_flow flow;
        sizes[count] = isa_decode_flow(code->isa, rest, 0, &flow) ? flow.size : (uint8_t)rest.size;
    }
    return (struct bytes){sizes, count};
}

static struct instruction_flow decode_ending(const struct replay_code *code, uint64_t elf_addr)
{
    struct instruction_flow last = {}, before = {};
    size_t count = code->sizes.size;
    size_t at = count ? code->bytes.size - code->sizes.data[count - 1] : 0;
    if (!count || !isa_decode_flow(code->isa, bytes_slice(code->bytes, at, SIZE_MAX), elf_addr + at, &last))
        return (struct instruction_flow){};
    if (count > 1 && last.kind == FLOW_JUMP &&
        isa_decode_flow(code->isa, bytes_slice(code->bytes, at - code->sizes.data[count - 2], SIZE_MAX), 0, &before) &&
        before.links_next)
        last.kind = FLOW_CALL;
    return last;
}

/* Whether the stack can change even though the next block is in the same function. */
static bool may_recurse_or_return(const struct replay_block *block)
{
    bool jumps_may_return = block->code.isa != ISA_X86_64 && block->code.isa != ISA_X86_32;
    return block->flow == FLOW_CALL || block->flow == FLOW_RETURN ||
           (block->flow == FLOW_JUMP && !block->direct && jumps_may_return);
}

static struct replay_block *add_block(struct replay *replay, const struct replay_code *code)
{
    struct binary *binary = profile_module_binary(replay->profile, code->module);
    uint64_t elf_addr = code->offset, base = module_base(code->module);
    if (binary && !replay->profile->modules.items[code->module].offsets_are_addresses &&
        !binary_address_of_offset(binary, code->offset, &elf_addr)) {
        binary = nullptr;
        elf_addr = code->offset;
    }
    struct replay_code kept = {
        .module = code->module,
        .offset = code->offset,
        .isa = code->isa,
        .bytes = copy_bytes(replay, code->bytes),
        .sizes = code->sizes.size ? copy_bytes(replay, code->sizes) : decode_sizes(replay, code),
        .disassembly = code->disassembly ? arena_copy(&replay->arena, bytes_of_string(code->disassembly)) : nullptr,
    };
    struct instruction_flow flow = code->flow ? *code->flow : decode_ending(&kept, elf_addr);
    struct replay_function *function = find_function(replay, code, binary, elf_addr);
    struct replay_block *block = arena_allocate(&replay->arena, sizeof *block);
    *block = (struct replay_block){
        .enter_key = function->id,
        .slot = (uint32_t)function->blocks.count,
        .instruction_count = (uint32_t)kept.sizes.size,
        .address = base + elf_addr,
        .end = base + elf_addr + code->bytes.size,
        .target = base + flow.target,
        .function = function,
        .flow = flow.kind,
        .direct = flow.direct,
        .conditional = flow.conditional || code->isa == ISA_THUMB,
        .starts_function = function->has_entry && function->address == base + elf_addr,
        .starts_program =
            binary && elf_addr && (binary_layout(binary)->entry & ~UINT64_C(1)) == (elf_addr & ~UINT64_C(1)),
        .id = (uint32_t)replay->blocks.count,
        .code = kept,
    };
    block->leave_key = may_recurse_or_return(block) ? NO_ID : function->id;
    block->site = id_map_intern(&replay->sites, code->bytes.size ? block->end : ~block->end, replay->site_count);
    replay->site_count += block->site == replay->site_count;
    block->callee_key =
        binary && !function->has_entry ? replay_infer_function(replay, block, flow.conditional) : function->id;
    if (block->flow == FLOW_CALL && block->direct)
        replay_infer_callee(replay, block);
    vector_push(&function->blocks, block->id);
    vector_push(&replay->blocks, block);
    return block;
}

const struct replay_block *replay_block(struct replay *replay, const struct replay_code *code)
{
    uint64_t hash = hash_pair(module_base(code->module) + code->offset, hash_bytes(code->bytes));
    replay_lock(replay);
    struct hash_probe probe = hash_probe_start(&replay->block_index, hash);
    struct replay_block *block = nullptr;
    for (uint32_t id; !block && (id = hash_probe_next(&probe)) != NO_ID;) {
        const struct replay_code *known = &replay->blocks.items[id]->code;
        if (known->module == code->module && known->offset == code->offset && known->isa == code->isa &&
            bytes_equal(known->bytes, code->bytes))
            block = replay->blocks.items[id];
    }
    if (!block) {
        block = add_block(replay, code);
        hash_probe_insert(&probe, block->id);
    }
    replay_unlock(replay);
    return block;
}

const struct replay_block *replay_block_prefix(struct replay *replay, const struct replay_block *block, size_t size)
{
    struct replay_code code = block->code;
    code.bytes.size = code.sizes.size = 0;
    while (code.bytes.size < size && code.sizes.size < block->code.sizes.size)
        code.bytes.size += code.sizes.data[code.sizes.size++];
    struct symbol symbol = {.elf_addr = block->function->address - module_base(code.module)};
    code.symbol = block->function->has_entry ? &symbol : nullptr;
    return replay_block(replay, &code);
}

/* Leaves `names` empty if the block's module has no binary. */
static void symbolize(struct replay *replay, const struct replay_block *block, uint64_t address,
                      struct symbolization *names)
{
    replay_lock(replay);
    struct binary *binary = profile_module_binary(replay->profile, block->code.module);
    replay_unlock(replay);
    uint64_t elf_addr = address - module_base(block->code.module);
    if (binary)
        binary_symbolize(binary, &elf_addr, 1, names);
}

uint64_t replay_function_class(struct replay *replay, const struct replay_block *block)
{
    CLEANUP(symbolization_deinit) struct symbolization names = {};
    if (block->function->has_name)
        symbolize(replay, block, block->function->address, &names);
    const char *linked = names.addresses.count ? names.addresses.items[0].symbol.name : nullptr;
    if (!linked)
        return block->callee_key;
    struct bytes base = symbol_base_name(linked);
    AUTO_FREE char *name = memory_printf("%.*s", (int)base.size, base.data), *shown = demangle(name);
    const char *file = names.frames.count ? names.frames.items[0].declaration_file : nullptr;
    return hash_pair(hash_pair(block->code.module, hash_bytes(bytes_of_string(shown ? shown : name))),
                     file ? hash_bytes(bytes_of_string(path_base_name(file))) : 0);
}

uint64_t replay_site_class(struct replay *replay, const struct replay_block *site)
{
    CLEANUP(symbolization_deinit) struct symbolization names = {};
    symbolize(replay, site, MAX(site->end - 1, site->address), &names);
    uint64_t class = hash_u64(site->function->has_entry ? site->function->address : site->end);
    const struct source_frame *frames = names.frames.items;
    for (size_t i = 1; i < names.frames.count; i++) {
        const char *name = frames[i].function;
        size_t first = 0;
        while (name && (!frames[first].function || strcmp(frames[first].function, name) != 0))
            first++;
        if (name && first == i) /* A function that is inlined into itself would make a class of each depth. */
            class = hash_pair(class, hash_bytes(bytes_of_string(name)));
    }
    return class;
}

uint32_t replay_entry_location(struct replay *replay, const struct replay_block *entry)
{
    const struct replay_function *function = entry->function;
    return profile_location(replay->profile, function->module,
                            function->has_entry ? function->offset : entry->code.offset, LOCATION_FUNCTION);
}

uint32_t replay_frame_location(struct replay *replay, const struct replay_frame *frame)
{
    if (frame->kind == FRAME_METHOD)
        return frame->method;
    replay_lock(replay);
    uint32_t location = replay_entry_location(replay, frame->entry);
    replay_unlock(replay);
    return location;
}

uint32_t replay_site_location(struct replay *replay, const struct replay_block *site)
{
    const struct replay_code *code = &site->code;
    return profile_location(replay->profile, code->module, code->offset + code->bytes.size,
                            code->bytes.size ? LOCATION_RETURN : LOCATION_EXECUTING);
}

uint32_t replay_lineless_location(struct replay *replay, const struct replay_block *site)
{
    uint32_t location = id_map_find(&replay->lineless_sites, site->site);
    if (location != NO_ID)
        return location;
    struct profile *profile = replay->profile;
    uint32_t exact = replay_site_location(replay, site);
    if (!profile->locations.items[exact].frame_count)
        profile_name_locations(profile);
    AUTO_VECTOR VECTOR(struct frame) frames = {};
    for (uint32_t i = 0; i < profile->locations.items[exact].frame_count; i++) {
        struct frame frame = profile_frames_of(profile, &profile->locations.items[exact])[i];
        bool repeats = false;
        vector_for_each (outer, &frames)
            repeats |= outer->function == frame.function;
        frame.line = 0;
        if (!repeats)
            vector_push(&frames, frame);
    }
    location = profile_add_location(profile, (struct location){.module = site->code.module, .kind = LOCATION_SOURCE});
    profile_set_frames(profile, location, frames.items, frames.count);
    id_map_set(&replay->lineless_sites, site->site, location);
    return location;
}
