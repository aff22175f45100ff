#include "stacks/unwind_site.h"

#include "stacks/unwind_dwarf.h"

enum { NEAR_ENTRY = 2048, LARGEST_STUB = 64, PROLOGUE_REACH = 8192, PROLOGUE_GAP = 64 };

struct unwind_rule unwind_rule_stop(enum stack_end end)
{
    return (struct unwind_rule){.kind = RULE_STOP, .end = end};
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

/* Whether "mov sp, fp" comes after "push fp" with at most `gap` bytes between them. gcc schedules other work there. */
static bool has_prologue(const struct unwind_cpu *cpu, struct bytes push, size_t gap)
{
    size_t size = cpu->word_size == 8 ? 3 : 2; /* 32-bit code has no REX prefix. */
    struct bytes rest = bytes_slice(push, 1, gap + size);
    return bytes_start_with(push, "\x55") && rest.size &&
           (memmem(rest.data, rest.size, &"\x48\x89\xe5"[3 - size], size) ||
            memmem(rest.data, rest.size, &"\x48\x8b\xec"[3 - size], size));
}

static enum fp_habit fp_habit_of(const struct unwind_cpu *cpu, struct code_window code, const struct symbol *function)
{
    if (function->flags & SYMBOL_COLD) /* Its function's prologue is elsewhere, so nothing vouches for fp. */
        return FP_NEVER_SET;
    struct bytes body = bytes_slice(code_from(code, function->elf_addr), 0, MIN(function->size, PROLOGUE_REACH));
    if (cpu->has_link_register || body.size == 0)
        return FP_HABIT_UNKNOWN;
    if (has_prologue(cpu, bytes_slice(body, bytes_start_with(body, "\xf3\x0f\x1e") ? 4 : 0, UINT64_MAX), 0)) /* endbr */
        return FP_SET_AT_START;
    for (size_t i = 0; i < body.size; i++)
        if (has_prologue(cpu, bytes_slice(body, i, UINT64_MAX), PROLOGUE_GAP))
            return FP_HABIT_UNKNOWN;
    return FP_NEVER_SET;
}

static struct unwind_rule rule_from_code(const struct unwind_site *site, const struct symbol *function)
{
    const struct unwind_cpu *cpu = site->cpu;
    enum fp_habit habit = fp_habit_of(cpu, site->code, function);
    uint64_t end = function->flags & SYMBOL_UNSIZED ? 0 : function->elf_addr + function->size;
    if (site->is_return && (habit == FP_SET_AT_START || cpu->has_link_register))
        return unwind_rule_framed(cpu);
    struct frame_scan scan = cpu->has_link_register
                                 ? scan_aarch64_frame(site->code, site->address)
                                 : scan_x86_frame(cpu, site->code, site->address, site->is_return, end);
    switch (scan.shape) {
    case SHAPE_FRAMELESS:
        return unwind_rule_frameless(cpu, scan.offset);
    case SHAPE_FRAMED:
        return unwind_rule_framed(cpu);
    case SHAPE_FRAMED_IF_AT:
        return (struct unwind_rule){scan.offset, .kind = RULE_FRAMED_IF_AT, .flags = RULE_NO_TABLES};
    case SHAPE_IRREGULAR:
        return unwind_rule_stop(STACK_NO_UNWIND_INFO);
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
        return unwind_rule_stop(STACK_NO_UNWIND_INFO);
    return site->is_return || scan.shape == SHAPE_MAKES_CALLS ? unwind_rule_framed(cpu) : unsure_leaf(0, 0);
}

/* What some runtimes' functions do that their tables, if they have any, do not say. */
enum role {
    ROLE_NONE,
    ROLE_BEGINS_STACK,
    ROLE_VISITS_STACK, /* It moves to another stack for a call, and only fp leads back. */
    ROLE_INJECTED,     /* A signal handler makes it look as if the interrupted instruction had called it. */
};

static enum role role_of(const char *name)
{
    static const struct {
        const char *name;
        enum role role;
    } roles[] = {
        {"_start", ROLE_BEGINS_STACK},
        {"_dl_start_user", ROLE_BEGINS_STACK},
        {"__dl__start", ROLE_BEGINS_STACK},
        {"__clone", ROLE_BEGINS_STACK},
        {"__bionic_clone", ROLE_BEGINS_STACK},
        {"__libc_init", ROLE_BEGINS_STACK},
        {"__start_thread", ROLE_BEGINS_STACK},
        {"make_fcontext", ROLE_BEGINS_STACK},
        {"runtime.goexit", ROLE_BEGINS_STACK},
        {"runtime.mstart", ROLE_BEGINS_STACK},
        {"runtime.rt0_go", ROLE_BEGINS_STACK},
        {"runtime.clone", ROLE_BEGINS_STACK},
        {"runtime.mcall", ROLE_BEGINS_STACK},
        {"runtime.morestack", ROLE_BEGINS_STACK},
        {"runtime.systemstack", ROLE_BEGINS_STACK},
        {"runtime.asmcgocall", ROLE_BEGINS_STACK},
        {"runtime.nanotime1", ROLE_VISITS_STACK},
        {"runtime.walltime", ROLE_VISITS_STACK},
        {"time.now", ROLE_VISITS_STACK},
        {"runtime.asyncPreempt", ROLE_INJECTED},
    };
    for (size_t i = 0; name && i < ARRAY_COUNT(roles); i++) {
        size_t length = strlen(roles[i].name);
        if (strncmp(name, roles[i].name, length) == 0 && (!name[length] || strcmp(name + length, ".abi0") == 0))
            return roles[i].role;
    }
    return ROLE_NONE;
}

static bool is_program_entry(const struct unwind_module *module, const struct unwind_site *site, bool has_row)
{
    struct binary *binary = module->binary;
    const struct binary_layout *layout = binary_layout(binary);
    uint64_t instruction = site->address - site->is_return;
    if (!layout->entry || instruction - layout->entry >= NEAR_ENTRY)
        return false;
    /* A library's entry may be just the start of its code, unless the library is the dynamic linker. */
    bool is_program = !layout->position_independent || layout->interpreter;
    if (!has_row)
        return (is_program || binary_section_named(binary, ".dynamic")) &&
               scan_is_in_entry_stub(site->cpu, site->code, layout->entry, instruction);
    /* Usually the tables mark the entry themselves, which saves waiting for the symbols. */
    AUTO_FREE Dwarf_Frame *first = is_program ? binary_cfi_row(module->cfi, layout->entry) : nullptr;
    if (first && unwind_dwarf_compact(site->cpu, first).kind == RULE_STOP)
        return false;
    struct symbol function;
    return is_program && binary_find_function(binary, instruction, &function) && function.elf_addr == layout->entry;
}

/* For a return address that no call leaves. */
static struct unwind_rule rule_for_odd_return(struct binary *binary, const struct unwind_site *site,
                                              bool *shown_as_executing)
{
    struct symbol function = {};
    binary_find_function(binary, site->address, &function);
    struct unwind_rule rule = unwind_rule_stop(STACK_WHOLE);
    if (role_of(function.name) != ROLE_BEGINS_STACK && !scan_is_fiber_exit(site->cpu, site->code, site->address))
        rule.flags = function.size && function.elf_addr == site->address ? RULE_PLANTED : RULE_NOT_AFTER_CALL;
    *shown_as_executing = rule.flags != RULE_NOT_AFTER_CALL;
    return rule;
}

/* The tables of glibc's AArch64 lazy binder leave out what the PLT pushed, which shows as a return address above the
 * frame. They say so one instruction late, and still say so at the jump that follows the pop. */
static struct unwind_rule mend_lazy_binder(const struct unwind_module *module, const struct unwind_site *site,
                                           struct unwind_rule rule)
{
    if (rule.return_offset > 0 && CODE_MATCHES(site->code, site->address, "\x00\x02\x1f\xd6")) /* br x16 */
        return unwind_rule_frameless(site->cpu, 0);
    bool may_be_start = rule.kind == RULE_FROM_SP && rule.cfa_offset == 0 && !site->is_return;
    AUTO_FREE Dwarf_Frame *next = may_be_start ? binary_cfi_row(module->cfi, site->address + 4) : nullptr;
    if (rule.return_offset > 0 || (next && unwind_dwarf_compact(site->cpu, next).return_offset > 0))
        rule.flags |= RULE_LOOSE_SP;
    return rule;
}

/* For code with no tables, and for Go's, whose tables tell only part of the story. */
static struct unwind_rule rule_by_symbol(struct binary *binary, const struct unwind_site *site,
                                         const struct unwind_rule *from_tables)
{
    struct symbol function = {};
    binary_find_symbol(binary, site->address - site->is_return, &function);
    enum role role = role_of(function.name);
    bool visits_by_fp = role == ROLE_VISITS_STACK && !site->cpu->has_link_register;
    if ((role == ROLE_BEGINS_STACK || role == ROLE_VISITS_STACK) && !visits_by_fp && !site->is_return && from_tables &&
        site->address != function.elf_addr) /* There is no telling which stack it is on. */
        return unwind_rule_stop(STACK_BETWEEN_STACKS);
    if (role == ROLE_BEGINS_STACK && site->is_return)
        return unwind_rule_stop(STACK_WHOLE);

    struct unwind_rule rule = from_tables ? *from_tables : rule_from_code(site, &function);
    if (visits_by_fp && (site->is_return || rule.kind != RULE_FROM_SP || rule.cfa_offset > 2 * site->cpu->word_size)) {
        rule = unwind_rule_framed(site->cpu);
        rule.flags = 0;
    }
    if (from_tables && rule.cfa_offset > site->cpu->word_size)
        rule.flags &= (uint8_t)~RULE_OFF_FP_CHAIN;
    if (role == ROLE_INJECTED)
        rule.flags |= RULE_INTERRUPTS;
    return rule;
}

struct unwind_rule unwind_site_rule(const struct unwind_module *module, const struct unwind_site *site,
                                    bool *shown_as_executing)
{
    struct binary *binary = module->binary;
    uint64_t instruction = site->address - site->is_return;
    struct symbol function = {};
    if (!site->cpu || site->code.bytes.size == 0) {
        if (binary_find_symbol(binary, instruction, &function) && role_of(function.name) == ROLE_BEGINS_STACK)
            return unwind_rule_stop(STACK_WHOLE);
        return unwind_rule_stop(site->code.bytes.size ? STACK_UNKNOWN_CPU : STACK_MISSING_BINARY);
    }

    AUTO_FREE Dwarf_Frame *row = binary_cfi_row(module->cfi, instruction);
    struct unwind_rule rule = row ? unwind_dwarf_compact(site->cpu, row) : unwind_rule_stop(STACK_NO_UNWIND_INFO);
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
    if ((row && rule.kind == RULE_STOP) || is_program_entry(module, site, row))
        return row && rule.kind == RULE_STOP ? rule : unwind_rule_stop(STACK_WHOLE);
    if (row && !module->is_go)
        return site->cpu->isa == ISA_AARCH64 ? mend_lazy_binder(module, site, rule) : rule;

    return rule_by_symbol(binary, site, row ? &rule : nullptr);
}

struct unwind_rule unwind_site_generated_rule(const struct unwind_site *site, const struct jit_function *function)
{
    if (code_from(site->code, site->address).size == 0) {
        bool is_stub = function && function->size <= LARGEST_STUB && !site->cpu->has_link_register;
        return unsure_leaf(0, is_stub || (function && function->runtime_addr == site->address) ? RULE_LIKELY_FRAMELESS
                                                                                               : 0);
    }
    struct unwind_rule rule = rule_from_code(site, &(struct symbol){});
    return rule.kind == RULE_UNSURE_LEAF && !(rule.flags & RULE_LIKELY_FRAMELESS) ? unwind_rule_framed(site->cpu)
                                                                                  : rule;
}
