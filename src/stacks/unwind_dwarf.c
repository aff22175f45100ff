#include "stacks/unwind_dwarf.h"

#include <dwarf.h>

enum { STACK_SIZE = 32, MOST_STEPS = 256 };

/* libdw gives every kind of register rule as an expression, and builds short ones in the caller's storage. */
struct register_rule {
    Dwarf_Op storage[3], *ops;
    size_t count;
};

static bool read_register_rule(Dwarf_Frame *row, unsigned number, struct register_rule *rule)
{
    return dwarf_frame_register(row, (int)number, rule->storage, &rule->ops, &rule->count) == 0;
}

/* 0 means unchanged. "Undefined" counts as that too, since libdw says it of registers that the tables leave out. */
static bool is_simple_save(const struct register_rule *rule, int16_t *offset)
{
    *offset = 0;
    if (rule->count == 0)
        return true;
    if (rule->count != 2 || rule->ops[0].atom != DW_OP_call_frame_cfa || rule->ops[1].atom != DW_OP_plus_uconst)
        return false;
    *offset = (int16_t)rule->ops[1].number;
    return *offset == (int64_t)rule->ops[1].number && *offset != 0;
}

static bool sp_is_frame_address(const struct register_rule *rule)
{
    return rule->count == 0 ||
           (rule->count == 2 && rule->ops[0].atom == DW_OP_call_frame_cfa && rule->ops[1].atom == DW_OP_stack_value);
}

static bool keeps_frame_record(const struct unwind_cpu *cpu, const struct unwind_rule *rule, const Dwarf_Op *cfa)
{
    if (cpu->has_link_register)
        return rule->kind == RULE_DWARF || (rule->fp_offset && rule->return_offset == rule->fp_offset + cpu->word_size);
    return cfa->atom == DW_OP_breg0 + cpu->fp || (cfa->atom == DW_OP_bregx && cfa->number == cpu->fp);
}

struct unwind_rule unwind_dwarf_compact(const struct unwind_cpu *cpu, Dwarf_Frame *row)
{
    bool is_signal = false;
    int return_column = dwarf_frame_info(row, nullptr, nullptr, &is_signal);
    Dwarf_Op *cfa;
    size_t cfa_count;
    struct register_rule return_address, fp, sp;
    if (return_column < 0 || !read_register_rule(row, (unsigned)return_column, &return_address) ||
        !read_register_rule(row, cpu->fp, &fp) || !read_register_rule(row, cpu->sp, &sp))
        return (struct unwind_rule){.kind = RULE_STOP, .end = STACK_NO_UNWIND_INFO};
    if (return_address.count == 0 && return_address.ops) /* Undefined. */
        return (struct unwind_rule){.kind = RULE_STOP, .end = STACK_WHOLE};
    if (dwarf_frame_cfa(row, &cfa, &cfa_count) != 0 || cfa_count == 0)
        return (struct unwind_rule){.kind = RULE_STOP, .end = STACK_NO_UNWIND_INFO};

    struct unwind_rule rule = {.cfa_offset = (int32_t)cfa->number2, .kind = RULE_DWARF};
    if (is_signal)
        rule.flags = RULE_INTERRUPTS;
    else if (cfa_count == 1 && cfa->atom == DW_OP_bregx && (cfa->number == cpu->sp || cfa->number == cpu->fp) &&
             rule.cfa_offset == (int64_t)cfa->number2 && return_column == cpu->return_column &&
             is_simple_save(&return_address, &rule.return_offset) && is_simple_save(&fp, &rule.fp_offset) &&
             (rule.return_offset || cpu->has_link_register) && sp_is_frame_address(&sp))
        rule.kind = cfa->number == cpu->sp ? RULE_FROM_SP : RULE_FROM_FP;
    if (!keeps_frame_record(cpu, &rule, cfa))
        rule.flags |= RULE_OFF_FP_CHAIN;
    return rule;
}

struct evaluation {
    const struct dwarf_machine *machine;
    uint64_t stack[STACK_SIZE];
    size_t depth;
    bool failed;
};

static void push(struct evaluation *state, uint64_t value)
{
    if (state->depth == STACK_SIZE)
        state->failed = true;
    else
        state->stack[state->depth++] = value & state->machine->word_mask;
}

static uint64_t peek(struct evaluation *state, uint64_t below_top)
{
    state->failed |= below_top >= state->depth;
    return state->failed ? 0 : state->stack[state->depth - 1 - below_top];
}

static uint64_t pop(struct evaluation *state)
{
    uint64_t value = peek(state, 0);
    state->depth -= !state->failed;
    return value;
}

static void push_register(struct evaluation *state, uint64_t number, uint64_t offset)
{
    uint64_t value = 0;
    state->failed |=
        number >= UNWIND_REGISTER_COUNT || !state->machine->read_register(state->machine, (unsigned)number, &value);
    push(state, value + offset);
}

static int64_t as_signed(const struct evaluation *state, uint64_t value)
{
    return state->machine->word_mask == UINT32_MAX ? (int32_t)value : (int64_t)value;
}

static uint64_t combine(struct evaluation *state, uint8_t atom, uint64_t a, uint64_t b)
{
    int order = COMPARE(as_signed(state, a), as_signed(state, b));
    switch (atom) {
    case DW_OP_plus:
        return a + b;
    case DW_OP_minus:
        return a - b;
    case DW_OP_mul:
        return a * b;
    case DW_OP_and:
        return a & b;
    case DW_OP_or:
        return a | b;
    case DW_OP_xor:
        return a ^ b;
    case DW_OP_shl:
        return b < 64 ? a << b : 0;
    case DW_OP_shr:
        return b < 64 ? a >> b : 0;
    case DW_OP_shra:
        return (uint64_t)(as_signed(state, a) >> MIN(b, 63));
    case DW_OP_eq:
        return order == 0;
    case DW_OP_ne:
        return order != 0;
    case DW_OP_lt:
        return order < 0;
    case DW_OP_le:
        return order <= 0;
    case DW_OP_gt:
        return order > 0;
    case DW_OP_ge:
        return order >= 0;
    default:
        state->failed = true;
        return 0;
    }
}

static void run_operation(struct evaluation *state, const Dwarf_Op *op, uint64_t cfa)
{
    uint8_t atom = op->atom;
    uint64_t top = 0;
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
        push(state, atom - DW_OP_lit0);
    } else if (atom >= DW_OP_const1u && atom <= DW_OP_consts) {
        push(state, op->number);
    } else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) {
        push_register(state, atom - DW_OP_breg0, op->number);
    } else if (atom == DW_OP_bregx || atom == DW_OP_regx) {
        push_register(state, op->number, atom == DW_OP_bregx ? op->number2 : 0);
    } else if (atom == DW_OP_call_frame_cfa) {
        push(state, cfa);
    } else if (atom == DW_OP_plus_uconst) {
        push(state, pop(state) + op->number);
    } else if (atom == DW_OP_deref) {
        state->failed |= !state->machine->read_word(state->machine, pop(state), &top);
        push(state, top);
    } else if (atom == DW_OP_dup || atom == DW_OP_over || atom == DW_OP_pick) {
        push(state, peek(state, atom == DW_OP_pick ? op->number : atom == DW_OP_over));
    } else if (atom == DW_OP_drop) {
        pop(state);
    } else if (atom == DW_OP_neg || atom == DW_OP_not) {
        push(state, ~pop(state) + (atom == DW_OP_neg));
    } else if (atom != DW_OP_nop && atom != DW_OP_stack_value) {
        top = pop(state);
        uint64_t under = pop(state);
        if (atom == DW_OP_swap)
            push(state, top);
        push(state, atom == DW_OP_swap ? under : combine(state, atom, under, top));
    }
}

static size_t branch_target(const Dwarf_Op *ops, size_t count, size_t from)
{
    uint64_t offset = ops[from].offset + 3 + (uint64_t)(int16_t)ops[from].number;
    size_t target = 0;
    while (target < count && ops[target].offset != offset)
        target++;
    return target;
}

static bool evaluate(const struct dwarf_machine *machine, const Dwarf_Op *ops, size_t count, uint64_t cfa,
                     uint64_t *result)
{
    struct evaluation state = {machine};
    for (size_t i = 0, steps = 0; i < count && !state.failed; steps++) {
        state.failed = steps == MOST_STEPS;
        if (ops[i].atom == DW_OP_skip || ops[i].atom == DW_OP_bra)
            i = ops[i].atom == DW_OP_skip || pop(&state) ? branch_target(ops, count, i) : i + 1;
        else
            run_operation(&state, &ops[i++], cfa);
    }
    *result = pop(&state);
    return !state.failed;
}

bool unwind_dwarf_frame_address(const struct dwarf_machine *machine, Dwarf_Frame *row, uint64_t *cfa)
{
    Dwarf_Op *ops;
    size_t count;
    return dwarf_frame_cfa(row, &ops, &count) == 0 && evaluate(machine, ops, count, 0, cfa);
}

bool unwind_dwarf_changes_register(Dwarf_Frame *row, unsigned number)
{
    struct register_rule rule;
    return !read_register_rule(row, number, &rule) || rule.count > 0;
}

enum register_home unwind_dwarf_find_register(const struct dwarf_machine *machine, Dwarf_Frame *row, uint64_t cfa,
                                              unsigned number, uint64_t *result)
{
    struct register_rule rule;
    if (!read_register_rule(row, number, &rule))
        return HOME_LOST;
    if (rule.count == 0)
        return HOME_UNCHANGED;
    if (!evaluate(machine, rule.ops, rule.count, cfa, result))
        return HOME_LOST;
    uint8_t last = rule.ops[rule.count - 1].atom;
    return last == DW_OP_stack_value || last == DW_OP_regx ? HOME_COMPUTED : HOME_IN_MEMORY;
}
