/* Lists the functions of the program's own modules that ran in no form: out of line, inlined or as a clone. */
#include "binary/demangle.h"
#include "stacks/replay_internal.h"

/* Static functions may share a name, so a function that ran as itself is known by its address. */
struct evidence {
    struct id_map addresses;
    struct id_map names, copied_names; /* Of all that ran, and of what ran inlined or as a clone. */
};

static struct binary *own_binary(const struct profile *profile, uint32_t module)
{
    return profile->modules.items[module].kind == MODULE_PROGRAM ? profile->modules.items[module].binary : nullptr;
}

static struct bytes source_name(const struct symbol *symbol)
{
    return symbol->flags & (SYMBOL_COLD | SYMBOL_CLONE) ? symbol_base_name(symbol->name)
                                                        : bytes_of_string(symbol->name);
}

static uint64_t name_key(uint32_t module, struct bytes name)
{
    return hash_pair(module, hash_bytes(name));
}

static void gather(const struct profile *profile, struct evidence *evidence)
{
    AUTO_FREE bool *was_inlined = memory_zeroed(profile->functions.count, sizeof *was_inlined);
    struct symbol symbol = {};
    uint32_t module = NO_ID;
    vector_for_each (location, &profile->locations) {
        struct binary *binary = own_binary(profile, location->module);
        if (location->kind != LOCATION_EXECUTING || !binary)
            continue;
        for (uint32_t i = 1; i < location->frame_count; i++)
            was_inlined[profile_frames_of(profile, location)[i].function] = true;
        if (location->module == module && location->address - symbol.elf_addr < symbol.size)
            continue;
        module = binary_find_symbol(binary, location->address, &symbol) ? location->module : NO_ID;
        if (module == NO_ID)
            continue;
        id_map_set(&evidence->addresses, hash_pair(module, symbol.elf_addr), 0);
        id_map_set(&evidence->names, name_key(module, source_name(&symbol)), 0);
        if (symbol.flags & SYMBOL_CLONE)
            id_map_set(&evidence->copied_names, name_key(module, source_name(&symbol)), 0);
    }
    for (size_t id = 0; id < profile->functions.count; id++) {
        const struct function *function = &profile->functions.items[id];
        if (was_inlined[id])
            id_map_set(&evidence->copied_names, name_key(function->module, profile_bytes(profile, function->name)), 0);
    }
}

static bool has_run(const struct evidence *evidence, uint32_t module, const struct symbol *symbol)
{
    uint64_t name = name_key(module, source_name(symbol));
    return id_map_find(&evidence->addresses, hash_pair(module, symbol->elf_addr)) != NO_ID ||
           id_map_find(&evidence->copied_names, name) != NO_ID ||
           ((symbol->flags & SYMBOL_CLONE) && id_map_find(&evidence->names, name) != NO_ID);
}

void replay_list_never_ran(struct profile *profile)
{
    struct evidence evidence = {};
    gather(profile, &evidence);
    for (uint32_t module = 0; module < profile->modules.count; module++) {
        size_t count = 0;
        const struct symbol *symbols =
            own_binary(profile, module) ? binary_symbols(own_binary(profile, module), &count) : nullptr;
        for (size_t i = 0; i < count; i++) {
            const struct symbol *symbol = &symbols[i];
            if (!symbol->name || (symbol->flags & (SYMBOL_PLT | SYMBOL_VENEER | SYMBOL_COLD)) ||
                has_run(&evidence, module, symbol))
                continue;
            profile_function(profile, (struct function){.name = profile_intern_bytes(profile, source_name(symbol)),
                                                        .module = module,
                                                        .address = symbol->elf_addr,
                                                        .size = symbol->size,
                                                        .flags = FUNCTION_NEVER_RAN});
        }
    }
    id_map_deinit(&evidence.addresses);
    id_map_deinit(&evidence.names);
    id_map_deinit(&evidence.copied_names);
}
