#include "stacks/unwind_rules.h"

#include "process/jit_code.h"
#include "profile/naming.h"
#include "stacks/unwind_dwarf.h"
#include "stacks/unwind_scan.h"

#include <sys/uio.h>

enum { NEAR_ENTRY = 2048, LIVE_CODE_BEFORE = 512, LIVE_CODE_SIZE = 4096 };

struct unwind_module {
    struct binary *binary;
    struct binary_cfi *cfi;
    bool opened;
    bool is_go; /* Its tables do not mention the frame pointer that it keeps. */
};

/* The instruction that a rule is being made for. */
struct site {
    const struct unwind_cpu *cpu;
    struct code_window code;
    uint64_t address; /* In the terms of `code`. */
    bool is_return;
};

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
            module->is_go = binary_section_named(module->binary, ".go.buildinfo") != NULL;
        }
    }
    return module;
}

static struct code_window segment_around(const struct binary *binary, uint64_t elf_addr)
{
    vector_for_each (segment, &binary_layout(binary)->segments)
        if (elf_addr - segment->elf_addr < segment->file_size)
            return (struct code_window){segment->elf_addr, binary_bytes_at(binary, segment->elf_addr)};
    return (struct code_window){0};
}

/* NULL when the location has no binary that holds it. */
static const struct unwind_module *open_site(struct unwind_rules *rules, uint32_t id, struct site *site)
{
    struct profile *profile = rules->processes->profile;
    struct location location = profile->locations.items[id];
    const struct unwind_module *module = open_module(rules, location.module);
    if (!module->binary)
        return NULL;
    *site = (struct site){unwind_cpu_of(binary_isa(module->binary)), .is_return = location.kind == LOCATION_RETURN};
    site->address = location.offset - site->is_return;
    if (!profile->modules.items[location.module].offsets_are_addresses &&
        !binary_address_of_offset(module->binary, site->address, &site->address))
        return NULL;
    site->code = segment_around(module->binary, site->address);
    site->address += site->is_return;
    return module;
}

/* The caller frees it. */
static Dwarf_Frame *find_row(const struct unwind_module *module, uint64_t elf_addr)
{
    Dwarf_Frame *row = NULL;
    Dwarf_CFI *table = binary_cfi_eh_frame(module->cfi);
    if (table && dwarf_cfi_addrframe(table, elf_addr, &row) == 0)
        return row;
    table = binary_cfi_debug_frame(module->cfi);
    return table && dwarf_cfi_addrframe(table, elf_addr, &row) == 0 ? row : NULL;
}

static struct unwind_rule stop(enum stack_end end)
{
    return (struct unwind_rule){.kind = RULE_STOP, .end = (uint8_t)end};
}

struct unwind_rule unwind_rule_framed(const struct unwind_cpu *cpu)
{
    int16_t word = cpu->word_size;
    return (struct unwind_rule){2 * word, (int16_t)-word, (int16_t)(-2 * word), .kind = RULE_FROM_FP,
                                .flags = RULE_NO_TABLES | (cpu->has_link_register ? RULE_LOOSE_SP : 0)};
}

struct unwind_rule unwind_rule_frameless(const struct unwind_cpu *cpu, int32_t return_offset_from_sp)
{
    struct unwind_rule rule = {.kind = RULE_FROM_SP, .flags = RULE_NO_TABLES | RULE_OFF_FP_CHAIN};
    if (cpu->has_link_register) {
        rule.flags |= RULE_LOOSE_SP;
    } else {
        rule.cfa_offset = return_offset_from_sp + cpu->word_size;
        rule.return_offset = (int16_t)-cpu->word_size;
    }
    return rule;
}

static struct unwind_rule unsure_leaf(int32_t offset, uint8_t flags)
{
    return (struct unwind_rule){offset, .kind = RULE_UNSURE_LEAF, .flags = RULE_NO_TABLES | flags};
}

enum fp_habit { FP_HABIT_UNKNOWN, FP_NEVER_SET, FP_SET_AT_START };

static enum fp_habit fp_habit_of(const struct unwind_cpu *cpu, struct bytes function)
{
    if (cpu->has_link_register || function.size == 0)
        return FP_HABIT_UNKNOWN;
    if (bytes_start_with(function, "\xf3\x0f\x1e")) /* endbr */
        function = bytes_slice(function, 4, UINT64_MAX);
    static const char *const moves[] = {"\x89\xe5", "\x8b\xec", "\x8d\x6c\x24", "\x8d\xac\x24"};
    enum fp_habit habit = FP_NEVER_SET;
    for (size_t i = 0; i < ARRAY_COUNT(moves) && function.size; i++) {
        const uint8_t *move = memmem(function.data, function.size, moves[i], strlen(moves[i]));
        if (move && function.data[0] == 0x55 && move == function.data + (cpu->word_size == 8 ? 2 : 1))
            return FP_SET_AT_START;
        if (move)
            habit = FP_HABIT_UNKNOWN;
    }
    return habit;
}

static struct unwind_rule rule_from_code(const struct site *site, enum fp_habit habit)
{
    const struct unwind_cpu *cpu = site->cpu;
    if (site->is_return && (habit == FP_SET_AT_START || cpu->has_link_register))
        return unwind_rule_framed(cpu);
    struct frame_scan scan = cpu->has_link_register ? scan_aarch64_frame(site->code, site->address)
                                                    : scan_x86_frame(cpu, site->code, site->address, site->is_return);
    switch (scan.shape) {
    case SHAPE_FRAMELESS:
        return unwind_rule_frameless(cpu, scan.offset);
    case SHAPE_FRAMED:
        return unwind_rule_framed(cpu);
    case SHAPE_FRAMED_IF_AT:
        return (struct unwind_rule){scan.offset, .kind = RULE_FRAMED_IF_AT, .flags = RULE_NO_TABLES};
    case SHAPE_IRREGULAR:
        return stop(STACK_NO_UNWIND_INFO);
    default:
        break;
    }
    if (scan.shape == SHAPE_MAYBE_FRAMELESS) {
        /* In a function with a frame, the jump is a switch unless the frame has just been taken down. */
        bool follows_epilogue =
            CODE_MATCHES(site->code, site->address - 1, "\x5d") || CODE_MATCHES(site->code, site->address - 1, "\xc9");
        return unsure_leaf(scan.offset, habit != FP_SET_AT_START || follows_epilogue ? RULE_LIKELY_FRAMELESS : 0);
    }
    if (habit == FP_SET_AT_START)
        return unwind_rule_framed(cpu);
    if (habit == FP_NEVER_SET)
        return stop(STACK_NO_UNWIND_INFO);
    return site->is_return || scan.shape == SHAPE_MAKES_CALLS ? unwind_rule_framed(cpu) : unsure_leaf(0, 0);
}

static bool is_named(const char *name, const char *wanted)
{
    size_t length = strlen(wanted);
    return name && strncmp(name, wanted, length) == 0 && (!name[length] || strcmp(name + length, ".abi0") == 0);
}

/* Functions at the base of a stack whose tables, if they have any, do not say so. */
static bool begins_stacks(const char *name)
{
    static const char *const names[] = {
        "_start",         "_dl_start_user", "__clone",           "__bionic_clone",      "__libc_init",
        "__start_thread", "make_fcontext",  "runtime.goexit",    "runtime.mstart",      "runtime.rt0_go",
        "runtime.mcall",  "runtime.clone",  "runtime.morestack", "runtime.systemstack", "runtime.asmcgocall",
    };
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        if (is_named(name, names[i]))
            return true;
    return false;
}

static bool is_program_entry(struct binary *binary, const struct site *site, bool has_row)
{
    const struct binary_layout *layout = binary_layout(binary);
    uint64_t instruction = site->address - site->is_return;
    if (!layout->entry || instruction - layout->entry >= NEAR_ENTRY)
        return false;
    if (!has_row)
        return scan_is_in_entry_stub(site->cpu, site->code, layout->entry, instruction);
    /* A library's entry may be just the start of its code. */
    struct symbol function;
    return (!layout->position_independent || layout->interpreter) &&
           binary_find_function(binary, instruction, &function) && function.elf_addr == layout->entry;
}

/* For a return address that no call leaves. Sets `*shown_as_executing` if the code before it has nothing to do
 * with it. */
static struct unwind_rule rule_for_odd_return(struct binary *binary, const struct site *site, bool *shown_as_executing)
{
    struct symbol function = {0};
    binary_find_function(binary, site->address, &function);
    struct unwind_rule rule = stop(STACK_WHOLE);
    if (!begins_stacks(function.name) && !scan_is_fiber_exit(site->cpu, site->code, site->address))
        rule.flags = function.size && function.elf_addr == site->address ? RULE_PLANTED : RULE_NOT_AFTER_CALL;
    *shown_as_executing = rule.flags != RULE_NOT_AFTER_CALL;
    return rule;
}

/* The tables of glibc's AArch64 lazy binder leave out what the PLT pushed, which shows as a return address above the
 * frame. They say so one instruction late, and still say so at the jump that follows the pop. */
static struct unwind_rule mend_lazy_binder(const struct unwind_module *module, const struct site *site,
                                           struct unwind_rule rule)
{
    if (rule.return_offset > 0 && CODE_MATCHES(site->code, site->address, "\x00\x02\x1f\xd6")) /* br x16 */
        return unwind_rule_frameless(site->cpu, 0);
    bool may_be_start = rule.kind == RULE_FROM_SP && rule.cfa_offset == 0 && !site->is_return;
    AUTO_FREE Dwarf_Frame *next = may_be_start ? find_row(module, site->address + 4) : NULL;
    if (rule.return_offset > 0 || (next && unwind_dwarf_compact(site->cpu, next).return_offset > 0))
        rule.flags |= RULE_LOOSE_SP;
    return rule;
}

static struct unwind_rule rule_in_binary(const struct unwind_module *module, const struct site *site,
                                         bool *shown_as_executing)
{
    struct binary *binary = module->binary;
    uint64_t instruction = site->address - site->is_return;
    struct symbol function = {0};
    if (!site->cpu || site->code.bytes.size == 0) {
        if (binary_find_symbol(binary, instruction, &function) && begins_stacks(function.name))
            return stop(STACK_WHOLE);
        return stop(site->code.bytes.size ? STACK_NO_UNWIND_INFO : STACK_MISSING_BINARY);
    }

    AUTO_FREE Dwarf_Frame *row = find_row(module, instruction);
    struct unwind_rule rule = row ? unwind_dwarf_compact(site->cpu, row) : stop(STACK_NO_UNWIND_INFO);
    /* On AArch64 a trampoline's tables may describe only a frame record, which leaves out the interrupted function. */
    if (rule.flags & RULE_INTERRUPTS && !site->cpu->has_link_register) {
        *shown_as_executing = site->is_return;
        return rule;
    }
    bool is_odd_return = site->is_return && !scan_follows_call(site->cpu, site->code, site->address);
    int32_t context_offset;
    if ((is_odd_return || !site->is_return) &&
        scan_signal_return(site->cpu, site->code, site->address, &context_offset)) {
        *shown_as_executing = true;
        return (struct unwind_rule){context_offset, .kind = RULE_SIGNAL_CONTEXT,
                                    .flags = RULE_INTERRUPTS | RULE_OFF_FP_CHAIN};
    }
    if (is_odd_return)
        return rule_for_odd_return(binary, site, shown_as_executing);
    if ((row && rule.kind == RULE_STOP) || is_program_entry(binary, site, row))
        return row && rule.kind == RULE_STOP ? rule : stop(STACK_WHOLE);
    if (row && !module->is_go)
        return site->cpu->isa == ISA_AARCH64 ? mend_lazy_binder(module, site, rule) : rule;

    struct bytes body = {0};
    if (binary_find_symbol(binary, instruction, &function) && !(function.flags & (SYMBOL_COLD | SYMBOL_PLT)))
        body = bytes_slice(code_from(site->code, function.elf_addr), 0, function.size);
    if (begins_stacks(function.name))
        return stop(STACK_WHOLE);
    if (!row)
        rule = rule_from_code(site, fp_habit_of(site->cpu, body));
    else if (rule.cfa_offset > site->cpu->word_size)
        rule.flags &= (uint8_t)~RULE_OFF_FP_CHAIN;
    if (is_named(function.name, "runtime.asyncPreempt"))
        rule.flags |= RULE_INTERRUPTS;
    return rule;
}

static struct code_window read_live_code(const struct process_table *processes, uint32_t process, uint64_t runtime_addr,
                                         uint8_t storage[LIVE_CODE_SIZE])
{
    const struct mapping *mapping = process_table_find(processes, process, runtime_addr);
    if (!processes->is_live || !mapping)
        return (struct code_window){0};
    uint64_t start = runtime_addr - MIN(runtime_addr - mapping->start, LIVE_CODE_BEFORE);
    struct iovec local = {storage, MIN(LIVE_CODE_SIZE, mapping->end - start)};
    struct iovec remote = {(void *)start, local.iov_len}; /* NOLINT(performance-no-int-to-ptr) */
    ssize_t size = process_vm_readv(processes->profile->processes.items[process].pid, &local, 1, &remote, 1, 0);
    return (struct code_window){start, {storage, size > 0 ? (size_t)size : 0}};
}

/* Runtimes move sp and rewrite return addresses in ways of their own, so past the leaf only fp is followed. */
static struct unwind_rule rule_in_generated_code(const struct process_table *processes,
                                                 const struct rule_context *context, uint64_t runtime_addr,
                                                 bool is_return)
{
    if (!context->cpu)
        return stop(STACK_NO_UNWIND_INFO);
    if (is_return)
        return unwind_rule_framed(context->cpu);
    const struct jit_function *function =
        jit_code_find(processes->states.items[context->process].jit, runtime_addr, context->time);
    uint8_t storage[LIVE_CODE_SIZE];
    struct site site = {context->cpu, .address = runtime_addr};
    if (function && function->code.size)
        site.code = (struct code_window){function->runtime_addr, function->code};
    else
        site.code = read_live_code(processes, context->process, runtime_addr, storage);
    if (code_from(site.code, runtime_addr).size == 0)
        return unsure_leaf(0, function && function->runtime_addr == runtime_addr ? RULE_LIKELY_FRAMELESS : 0);
    struct unwind_rule rule = rule_from_code(&site, FP_HABIT_UNKNOWN);
    return rule.kind == RULE_UNSURE_LEAF && !(rule.flags & RULE_LIKELY_FRAMELESS) ? unwind_rule_framed(context->cpu)
                                                                                  : rule;
}

static struct unwind_rule make_rule(struct unwind_rules *rules, const struct rule_context *context, uint32_t location,
                                    uint64_t runtime_addr, bool is_return)
{
    struct profile *profile = rules->processes->profile;
    struct location place = profile->locations.items[location];
    struct unwind_rule rule = stop(STACK_MISSING_BINARY);
    const struct unwind_module *module;
    struct site site;
    bool shown_as_executing = false;
    if (place.module == rules->processes->jit_module)
        rule = rule_in_generated_code(rules->processes, context, runtime_addr, is_return);
    else if ((module = open_site(rules, location, &site)))
        rule = rule_in_binary(module, &site, &shown_as_executing);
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
        return NULL;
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
        return NULL;
    uint32_t id = id_map_intern(&rules->rows_by_location, rule->location, (uint32_t)rules->rows.count);
    if (id == rules->rows.count) {
        struct site site;
        const struct unwind_module *module = open_site(rules, rule->location, &site);
        vector_push(&rules->rows, module ? find_row(module, site.address - site.is_return) : NULL);
    }
    return rules->rows.items[id];
}

static uint32_t measure_frame(struct unwind_rules *rules, uint32_t location)
{
    struct site site;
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
