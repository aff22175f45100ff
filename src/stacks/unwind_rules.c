#include "stacks/unwind_rules.h"

#include "profile/naming.h"
#include "stacks/unwind_site.h"

#include <sys/uio.h>

enum { LIVE_CODE_BEFORE = 512, LIVE_CODE_SIZE = 4096 };

void unwind_rules_init(struct unwind_rules *rules, struct process_table *processes)
{
    /* Aligned by hand, because only calloc leaves the pages that are never used untouched. */
    size_t size = sizeof *rules->cache;
    *rules = (struct unwind_rules){processes, .cache_storage = memory_zeroed((1 << RULE_CACHE_BITS) + 1, size)};
    rules->cache = (void *)((char *)rules->cache_storage + (size - (uintptr_t)rules->cache_storage % size));
}

void unwind_rules_deinit(struct unwind_rules *rules)
{
    vector_for_each (row, &rules->rows)
        free(*row);
    vector_for_each (module, &rules->modules)
        binary_cfi_destroy(module->cfi);
    vector_deinit(&rules->rows);
    vector_deinit(&rules->modules);
    vector_deinit(&rules->by_location);
    id_map_deinit(&rules->rows_by_location);
    id_map_deinit(&rules->frame_sizes);
    free(rules->cache_storage);
}

static const struct unwind_module *open_module(struct unwind_rules *rules, uint32_t id)
{
    if (id >= rules->modules.count) {
        size_t missing = id + 1 - rules->modules.count;
        vector_extend(&rules->modules, missing);
    }
    struct unwind_module *module = &rules->modules.items[id];
    if (!module->opened) {
        module->opened = true;
        module->binary = profile_module_binary(rules->processes->profile, id);
        if (module->binary) {
            profile_prefetch_module(rules->processes->profile, id);
            module->cfi = binary_cfi_create(module->binary);
            module->is_go = binary_section_named(module->binary, ".go.buildinfo") != nullptr;
        }
    }
    return module;
}

static struct code_window segment_around(const struct binary *binary, uint64_t elf_addr)
{
    vector_for_each (segment, &binary_layout(binary)->segments)
        if (elf_addr - segment->elf_addr < segment->file_size)
            return (struct code_window){segment->elf_addr, binary_bytes_at(binary, segment->elf_addr)};
    return (struct code_window){};
}

/* Null when the location has no binary that holds it. */
static const struct unwind_module *open_site(struct unwind_rules *rules, uint32_t id, struct unwind_site *site)
{
    struct profile *profile = rules->processes->profile;
    struct location location = profile->locations.items[id];
    const struct unwind_module *module = open_module(rules, location.module);
    if (!module->binary)
        return nullptr;
    *site =
        (struct unwind_site){unwind_cpu_of(binary_isa(module->binary)), .is_return = location.kind == LOCATION_RETURN};
    site->address = location.offset - site->is_return;
    if (!profile->modules.items[location.module].offsets_are_addresses &&
        !binary_address_of_offset(module->binary, site->address, &site->address))
        return nullptr;
    site->code = segment_around(module->binary, site->address);
    site->address += site->is_return;
    return module;
}

static struct code_window read_live_code(const struct process_table *processes, uint32_t process, uint64_t runtime_addr,
                                         uint8_t storage[LIVE_CODE_SIZE])
{
    const struct mapping *mapping = process_table_find(processes, process, runtime_addr);
    if (!processes->is_live || !mapping)
        return (struct code_window){};
    uint64_t start = runtime_addr - MIN(runtime_addr - mapping->start, LIVE_CODE_BEFORE);
    struct iovec local = {storage, MIN(LIVE_CODE_SIZE, mapping->end - start)};
    struct iovec remote = {(void *)start, local.iov_len};
    ssize_t size = process_vm_readv(processes->profile->processes.items[process].pid, &local, 1, &remote, 1, 0);
    return (struct code_window){start, {storage, size > 0 ? (size_t)size : 0}};
}

/* Runtimes move sp and rewrite return addresses in ways of their own, so past the leaf only fp is followed. */
static struct unwind_rule rule_in_generated_code(const struct process_table *processes,
                                                 const struct rule_context *context, uint64_t runtime_addr,
                                                 bool is_return)
{
    if (!context->cpu)
        return unwind_rule_stop(STACK_UNKNOWN_CPU);
    if (is_return)
        return unwind_rule_framed(context->cpu);
    const struct jit_function *function =
        jit_code_find(processes->states.items[context->process].jit, runtime_addr, context->time);
    uint8_t storage[LIVE_CODE_SIZE];
    struct unwind_site site = {context->cpu, .address = runtime_addr};
    if (function && function->code.size)
        site.code = (struct code_window){function->runtime_addr, function->code};
    else
        site.code = read_live_code(processes, context->process, runtime_addr, storage);
    return unwind_site_generated_rule(&site, function);
}

static struct unwind_rule make_rule(struct unwind_rules *rules, const struct rule_context *context, uint32_t location,
                                    uint64_t runtime_addr, bool is_return)
{
    struct profile *profile = rules->processes->profile;
    struct location place = profile->locations.items[location];
    struct unwind_rule rule = unwind_rule_stop(STACK_MISSING_BINARY);
    const struct unwind_module *module;
    struct unwind_site site;
    bool shown_as_executing = false;
    if (place.module == rules->processes->jit_module)
        rule = rule_in_generated_code(rules->processes, context, runtime_addr, is_return);
    else if ((module = open_site(rules, location, &site)))
        rule = unwind_site_rule(module, &site, &shown_as_executing);
    rule.location =
        shown_as_executing ? profile_location(profile, place.module, place.offset, LOCATION_EXECUTING) : location;
    return rule;
}

const struct unwind_rule *unwind_rules_miss(struct unwind_rules *rules, const struct rule_context *context,
                                            uint64_t runtime_addr, bool is_return, struct rule_cache_entry *entry)
{
    struct process_table *processes = rules->processes;
    const struct address_space *space = &processes->states.items[context->process].space;
    const struct mapping *mapping = address_space_find(space, runtime_addr - is_return);
    if (!mapping && !(mapping = address_space_find(space, runtime_addr)))
        return nullptr;
    bool is_generated = mapping->module == processes->jit_module;
    enum location_kind kind = is_return ? LOCATION_RETURN : LOCATION_EXECUTING;
    uint32_t location =
        is_generated
            ? process_table_locate(processes, context->process, runtime_addr, kind, context->time)
            : profile_location(processes->profile, mapping->module, mapping_offset_of(mapping, runtime_addr), kind);
    if (location >= rules->by_location.count) {
        size_t missing = location + 1 - rules->by_location.count;
        vector_extend(&rules->by_location, missing);
    }
    struct unwind_rule *rule = &rules->by_location.items[location];
    if (rule->kind == RULE_UNRESOLVED)
        *rule = make_rule(rules, context, location, runtime_addr, is_return);
    if (!is_generated) /* What lies there changes with time. */
        *entry = (struct rule_cache_entry){runtime_addr, context->layout << 1 | is_return, *rule};
    return rule;
}

Dwarf_Frame *unwind_rules_row(struct unwind_rules *rules, const struct unwind_rule *rule)
{
    if (rule->flags & RULE_NO_TABLES || rule->kind == RULE_SIGNAL_CONTEXT)
        return nullptr;
    uint32_t id = id_map_intern(&rules->rows_by_location, rule->location, (uint32_t)rules->rows.count);
    if (id == rules->rows.count) {
        struct unwind_site site;
        const struct unwind_module *module = open_site(rules, rule->location, &site);
        vector_push(&rules->rows, module ? binary_cfi_row(module->cfi, site.address - site.is_return) : nullptr);
    }
    return rules->rows.items[id];
}

static uint32_t measure_frame(struct unwind_rules *rules, uint32_t location)
{
    struct unwind_site site;
    struct symbol function;
    const struct unwind_module *module = open_site(rules, location, &site);
    if (!module || !site.cpu || site.cpu->has_link_register ||
        !binary_find_function(module->binary, site.address - site.is_return, &function))
        return 0;
    struct code_window body = {function.elf_addr,
                               bytes_slice(code_from(site.code, function.elf_addr), 0, function.size)};
    int32_t size;
    return scan_x86_frame_size(site.cpu, body, site.address, &size) ? (uint32_t)size + 1 : 0;
}

bool unwind_rules_frame_size(struct unwind_rules *rules, uint32_t location, int32_t *size)
{
    uint32_t size_plus_one = id_map_find(&rules->frame_sizes, location);
    if (size_plus_one == NO_ID)
        size_plus_one = id_map_intern(&rules->frame_sizes, location, measure_frame(rules, location));
    *size = (int32_t)size_plus_one - 1;
    return size_plus_one != 0;
}
