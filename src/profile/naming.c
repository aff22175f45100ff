#include "profile/naming.h"

#include "base/parallel.h"
#include "base/progress.h"
#include "binary/demangle.h"
#include "binary/kernel.h"
#include "isa/isa.h"
#include "profile/naming_sources.h"

#include <inttypes.h>

/* With fewer locations than this, a binary that is already loaded answers faster than a thread starts. */
enum { FEW_LOCATIONS = 64 };

/* The locations of one module that are waiting for names. */
struct batch {
    uint32_t module;
    struct name_source source;
    id_vector locations;
    VECTOR(uint64_t) elf_addrs; /* What to look up for each. */
    struct symbolization names;
    enum module_status status;
    char *detail, *problems;
};

struct namer {
    struct profile *profile;
    bool defers_lines;
    VECTOR(struct batch) batches;
    struct id_map batch_of_module;
    size_t location_count;
    /* A binary hands out the same pointer for a string each time, so these are keyed by pointers. */
    struct id_map strings, functions;
    VECTOR(struct frame) frames;
};

/* No function lies at this address, which stands for an offset outside the binary. */
constexpr uint64_t NOWHERE = UINT64_MAX;

static struct name_source usable_source(struct profile *profile, uint32_t id)
{
    struct name_source source = profile_name_source(profile, id);
    if (!source.binary || !binary_was_overwritten(source.binary))
        return source;
    struct module *module = &profile->modules.items[id];
    module->binary = nullptr;
    module->status = MODULE_MISMATCHED;
    module->detail = profile_intern(profile, "it was overwritten while it was being read");
    return (struct name_source){};
}

static void add_to_batch(struct namer *namer, uint32_t id)
{
    struct profile *profile = namer->profile;
    struct location *location = &profile->locations.items[id];
    uint32_t place = id_map_intern(&namer->batch_of_module, location->module, (uint32_t)namer->batches.count);
    if (place == namer->batches.count)
        vector_push(&namer->batches, (struct batch){location->module, usable_source(profile, location->module)});
    struct batch *batch = &namer->batches.items[place];
    uint64_t back = location->kind == LOCATION_RETURN && location->offset > 0, elf_addr;
    const struct module *module = &profile->modules.items[batch->module];
    bool inside =
        batch->source.binary && name_source_address(&batch->source, module, location->offset - back, &elf_addr);
    if (inside)
        location->address = elf_addr + back;
    vector_push(&batch->locations, id);
    vector_push(&batch->elf_addrs, inside ? elf_addr : NOWHERE);
    namer->location_count++;
}

/* Reading the list of what the kernel has loaded is slow, so it waits until an address lies outside the kernel. */
static void look_up_in_kernel_modules(const struct profile *profile, struct batch *batch)
{
    for (size_t i = 0; i < batch->locations.count; i++) {
        struct address_info *info = &batch->names.addresses.items[i];
        struct binary *modules = info->symbol.name ? nullptr : kernel_running_modules(profile->finder);
        if (modules && binary_find_symbol(modules, batch->elf_addrs.items[i] + batch->source.slide, &info->symbol))
            info->symbol.elf_addr -= batch->source.slide;
    }
}

static void look_up_batch(void *context, size_t item, unsigned)
{
    struct namer *namer = context;
    struct batch *batch = &namer->batches.items[item];
    struct binary *binary = batch->source.binary;
    if (!binary)
        return;
    progress_report("Finding names", item, namer->batches.count);
    batch->names.without_lines = namer->defers_lines;
    binary_symbolize(binary, batch->elf_addrs.items, batch->elf_addrs.count, &batch->names);
    if (batch->source.has_kernel_modules)
        look_up_in_kernel_modules(namer->profile, batch);
    batch->status = module_status_of_binary(binary);
    batch->detail = binary_describe_sources(binary);
    batch->problems = binary_describe_problems(binary);
}

static uint32_t intern_stable(struct namer *namer, const char *text)
{
    uint32_t string = text ? id_map_find(&namer->strings, (uintptr_t)text) : 0;
    if (string == NO_ID) {
        string = profile_intern(namer->profile, text);
        id_map_set(&namer->strings, (uintptr_t)text, string);
    }
    return string;
}

static uint32_t unnamed_function(struct profile *profile, uint32_t module, uint64_t address, uint64_t size)
{
    const char *module_name = profile_module_name(profile, module);
    bool is_nowhere = profile->modules.items[module].kind == MODULE_UNKNOWN;
    AUTO_FREE char *name = is_nowhere ? nullptr : memory_printf("%s+0x%" PRIx64, module_name, address);
    return profile_function(profile, (struct function){profile_intern(profile, is_nowhere ? module_name : name), module,
                                                       .address = is_nowhere ? 0 : address, .size = size,
                                                       .flags = FUNCTION_UNNAMED});
}

/* `symbol` is zero for an inlined frame. Its name comes first, since it is the public one. */
static uint32_t add_function(struct namer *namer, uint32_t module, const struct symbol *symbol,
                             const struct source_frame *source)
{
    struct profile *profile = namer->profile;
    const char *name = symbol->name ? symbol->name : source->function;
    if (!name)
        return unnamed_function(profile, module, symbol->elf_addr, symbol->size);
    bool is_part = symbol->name ? symbol->flags & (SYMBOL_COLD | SYMBOL_CLONE) : is_mangled(name);
    struct function function = {
        .name = profile_intern_bytes(profile, is_part ? symbol_base_name(name) : bytes_of_string(name)),
        .module = module,
        .file = intern_stable(namer, source->declaration_file),
        .line = source->declaration_line,
    };
    uint32_t id = profile_function(profile, function);
    /* A clone stands for the function only until the function itself turns up. */
    struct function *row = &profile->functions.items[id];
    if (symbol->size && !(symbol->flags & SYMBOL_COLD) && (row->size == 0 || !is_part)) {
        row->address = symbol->elf_addr;
        row->size = symbol->size;
    }
    return id;
}

static uint32_t function_of(struct namer *namer, uint32_t module, const struct symbol *symbol,
                            const struct source_frame *source)
{
    uint64_t key = hash_pair(hash_pair((uintptr_t)source->function, (uintptr_t)source->declaration_file),
                             hash_pair(symbol->elf_addr, id_pair(module, symbol->size != 0)));
    uint32_t function = id_map_find(&namer->functions, key);
    if (function == NO_ID) {
        function = add_function(namer, module, symbol, source);
        id_map_set(&namer->functions, key, function);
    }
    return function;
}

static void add_inlined_frames(struct namer *namer, uint32_t module, const struct source_frame *sources, size_t count)
{
    for (const struct source_frame *source = sources; source < sources + count && source->function; source++) {
        struct frame frame = {function_of(namer, module, &(struct symbol){}, source),
                              intern_stable(namer, source->file), source->line, true,
                              .line_deferred = namer->defers_lines && source == sources + count - 1};
        if (source->rejoined) {
            frame.function = vector_last(&namer->frames)->function;
            frame.inlined = namer->frames.items[--namer->frames.count].inlined;
        }
        vector_push(&namer->frames, frame);
    }
}

/* Where code that no symbol or unwind range covers was seen to begin; failing that, the location's own address. */
static uint64_t inferred_entry(const struct profile *profile, const struct location *location, uint64_t elf_addr)
{
    const struct id_map *entries = profile->inferred_entries;
    uint32_t low = entries ? id_map_find(entries, hash_pair(location->module, elf_addr)) : NO_ID;
    return low == NO_ID ? location->address : id_pair((uint32_t)(elf_addr >> 32), low);
}

static void name_location(struct namer *namer, const struct batch *batch, size_t item)
{
    static const struct address_info no_info;
    static const struct source_frame no_source;
    struct profile *profile = namer->profile;
    uint32_t id = batch->locations.items[item];
    const struct location *location = &profile->locations.items[id];
    const struct address_info *info = batch->source.binary ? &batch->names.addresses.items[item] : &no_info;
    const struct source_frame *outer = info->frame_count ? &batch->names.frames.items[info->first_frame] : &no_source;
    bool is_whole = location->kind == LOCATION_FUNCTION, is_declared = is_whole && outer->declaration_file;
    struct frame frame = {
        .function = info->symbol.size || outer->function
                        ? function_of(namer, batch->module, &info->symbol, outer)
                        : unnamed_function(profile, batch->module,
                                           inferred_entry(profile, location, batch->elf_addrs.items[item]), 0),
        .file = intern_stable(namer, is_declared ? outer->declaration_file : outer->file),
        .line = is_declared ? outer->declaration_line : outer->line,
        .line_deferred = namer->defers_lines && batch->source.binary && !is_declared && info->frame_count <= 1,
    };
    namer->frames.count = 0;
    vector_push(&namer->frames, frame);
    if (!is_whole && info->frame_count > 1)
        add_inlined_frames(namer, batch->module, outer + 1, info->frame_count - 1);
    profile_set_frames(profile, id, namer->frames.items, namer->frames.count);
}

static void note_thumb(struct location *location, struct binary *binary, uint64_t elf_addr)
{
    if (location->isa == ISA_UNKNOWN && binary_isa_at(binary, elf_addr) == ISA_THUMB)
        location->isa = ISA_THUMB;
}

static void finish_batch(struct namer *namer, struct batch *batch)
{
    struct profile *profile = namer->profile;
    struct binary *binary = batch->source.binary;
    for (size_t i = 0; i < batch->locations.count; i++) {
        name_location(namer, batch, i);
        if (binary && batch->elf_addrs.items[i] != NOWHERE)
            note_thumb(&profile->locations.items[batch->locations.items[i]], binary, batch->elf_addrs.items[i] & ~1ULL);
    }
    if (binary) {
        struct module *module = &profile->modules.items[batch->module];
        module->status = batch->status;
        module->detail = profile_intern(profile, batch->detail);
        if (batch->problems)
            profile_note_debug_problems(profile, batch->module, batch->problems);
        module->isa = module->isa ? module->isa : binary_isa(binary);
    }
}

static void copy_instruction(struct profile *profile, struct location *location, const struct name_source *source)
{
    uint64_t elf_addr;
    if (!name_source_address(source, &profile->modules.items[location->module], location->offset, &elf_addr))
        return;
    struct bytes code = bytes_slice(binary_bytes_at(source->binary, elf_addr), 0, ISA_MAX_INSTRUCTION_SIZE);
    if (code.size == 0)
        return;
    location->address = elf_addr;
    note_thumb(location, source->binary, elf_addr);
    struct instruction_flow flow;
    if (isa_decode_flow(profile_location_isa(profile, location), code, elf_addr, &flow))
        location->code = profile_intern_bytes(profile, bytes_slice(code, 0, flow.size));
}

static void copy_instructions(struct profile *profile)
{
    struct known_source {
        bool known;
        struct name_source source;
    };
    AUTO_FREE struct known_source *sources = memory_zeroed(profile->modules.count, sizeof *sources);
    vector_for_each (location, &profile->locations) {
        /* A kernel patches its code as it boots, so no file says what ran. */
        if (location->kind != LOCATION_EXECUTING || location->code || location->disassembly ||
            profile->modules.items[location->module].kind == MODULE_KERNEL)
            continue;
        struct known_source *entry = &sources[location->module];
        if (!entry->known)
            *entry = (struct known_source){true, usable_source(profile, location->module)};
        if (entry->source.binary)
            copy_instruction(profile, location, &entry->source);
    }
}

static int compare_by_falling_size(const void *a, const void *b)
{
    const struct batch *first = a, *second = b;
    int order = COMPARE(second->locations.count, first->locations.count);
    return order ? order : COMPARE(first->module, second->module);
}

/* Looks up the batches, hands each to `finish`, and frees the namer. */
static void run_namer(struct namer *namer, void (*finish)(struct namer *namer, struct batch *batch))
{
    vector_sort(&namer->batches, compare_by_falling_size);
    if (namer->location_count >= FEW_LOCATIONS)
        parallel_for(namer->batches.count, look_up_batch, namer);
    for (size_t i = 0; i < namer->batches.count; i++) {
        struct batch *batch = &namer->batches.items[i];
        if (namer->location_count < FEW_LOCATIONS)
            look_up_batch(namer, i, 0);
        finish(namer, batch);
        vector_deinit(&batch->locations);
        vector_deinit(&batch->elf_addrs);
        symbolization_deinit(&batch->names);
        free(batch->detail);
        free(batch->problems);
    }
    vector_deinit(&namer->batches);
    vector_deinit(&namer->frames);
    id_map_deinit(&namer->batch_of_module);
    id_map_deinit(&namer->strings);
    id_map_deinit(&namer->functions);
}

void profile_name_locations(struct profile *profile)
{
    struct namer namer = {profile, profile->defers_lines};
    for (uint32_t id = 0; id < profile->locations.count; id++)
        if (profile->locations.items[id].frame_count == 0)
            add_to_batch(&namer, id);
    run_namer(&namer, finish_batch);
    if (profile->keep_code)
        copy_instructions(profile);
}

/* The selection may have dropped frames since naming, but a deferred one is still its location's last. */
static void set_deferred_lines(struct namer *namer, struct batch *batch)
{
    struct profile *profile = namer->profile;
    vector_for_each (info, &batch->names.addresses) {
        const struct location *location =
            &profile->locations.items[batch->locations.items[info - batch->names.addresses.items]];
        struct frame *frame = &profile->frames.items[location->first_frame + location->frame_count - 1];
        frame->line_deferred = false;
        if (info->frame_count) {
            const struct source_frame *source = &batch->names.frames.items[info->first_frame + info->frame_count - 1];
            frame->file = intern_stable(namer, source->file);
            frame->line = source->line;
        }
    }
}

void profile_look_up_lines(struct profile *profile, const id_vector *locations)
{
    struct namer namer = {profile};
    vector_for_each (id, locations)
        if (profile->locations.items[*id].kind < LOCATION_RUN && profile_innermost_frame(profile, *id)->line_deferred)
            add_to_batch(&namer, *id);
    run_namer(&namer, set_deferred_lines);
}
