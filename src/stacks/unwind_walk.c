/* The part of unwind.h that walks stack memory, from each frame to its caller's. */
#include "process/jit_code.h"
#include "stacks/unwind_dwarf.h"
#include "stacks/unwind_state.h"

enum {
    MOST_STACK_SWITCHES = 64,
    MOST_NESTED_REGISTERS = 16,
    LARGEST_GUESSED_FRAME = 8 << 20,
    LARGEST_UNCHECKED_FRAME = 64 << 10,
};

struct walk {
    struct unwinder *unwinder;
    struct rule_context context;
    const struct unwind_cpu *cpu;
    const struct unwind_registers *registers;
    const struct unwind_memory *memory, *window; /* The window is the copy that was last read. */
    uint64_t address_mask, last_addr;
    const struct walk_frame *last, *last_end; /* The frames of the last walk that lie further up the stack. */
    size_t switches;
    size_t search_steps; /* Spent on finding registers, which bad tables could make take for ever. */
    bool needs_proof;    /* The leaf's caller is in doubt, unless the tables lead from it to the base of the stack. */
    enum stack_end end;  /* Why the last step failed. */
};

static bool fail(struct walk *walk, enum stack_end end)
{
    walk->end = end;
    return false;
}

static bool window_holds(const struct unwind_memory *memory, uint64_t runtime_addr, size_t size)
{
    uint64_t offset = runtime_addr - memory->runtime_addr;
    return offset < memory->copy.size && memory->copy.size - offset >= size;
}

static inline uint64_t word_in_window(const struct unwind_memory *memory, uint64_t runtime_addr, size_t size)
{
    const uint8_t *data = memory->copy.data + (runtime_addr - memory->runtime_addr);
    return size == 8 ? cursor_u64(&(struct cursor){{data, 8}}) : cursor_u32(&(struct cursor){{data, 4}});
}

/* The one that holds the word, or null. */
static const struct unwind_memory *find_copy(const struct walk *walk, uint64_t runtime_addr)
{
    const struct unwind_memory *copy = walk->memory;
    while (copy && !window_holds(copy, runtime_addr, walk->cpu->word_size))
        copy = copy->other;
    return copy;
}

static inline bool read_word(struct walk *walk, uint64_t runtime_addr, uint64_t *value)
{
    size_t size = walk->cpu->word_size;
    walk->last_addr = runtime_addr;
    if (UNLIKELY(!window_holds(walk->window, runtime_addr, size))) {
        const struct unwind_memory *copy = find_copy(walk, runtime_addr);
        if (!copy)
            return fail(walk, STACK_COPY_EXHAUSTED);
        walk->window = copy;
    }
    *value = word_in_window(walk->window, runtime_addr, size);
    return true;
}

/* Tables go on saying that a register is saved after an epilogue has popped it, when its slot lies just below sp. */
static bool is_popped(const struct walk_frame *frame, uint64_t slot)
{
    return frame->interrupted && slot < frame->sp && frame->sp - slot <= 256;
}

static uint64_t signal_context_of(const struct walk_frame *frame)
{
    return frame->sp + (uint64_t)frame->rule.cfa_offset;
}

/* Registers that only the tables can give. */

struct frame_machine {
    struct dwarf_machine machine;
    struct walk *walk;
    size_t index;
    unsigned nesting;
};

static bool find_register(struct walk *walk, size_t index, unsigned number, unsigned nesting, uint64_t *value);

static bool machine_read_register(const struct dwarf_machine *machine, unsigned number, uint64_t *value)
{
    const struct frame_machine *frame = (const struct frame_machine *)machine;
    return find_register(frame->walk, frame->index, number, frame->nesting + 1, value);
}

static bool machine_read_word(const struct dwarf_machine *machine, uint64_t runtime_addr, uint64_t *value)
{
    return read_word(((const struct frame_machine *)machine)->walk, runtime_addr, value);
}

static struct frame_machine machine_of(struct walk *walk, size_t index, unsigned nesting)
{
    uint64_t word_mask = walk->cpu->word_size == 8 ? UINT64_MAX : UINT32_MAX;
    return (struct frame_machine){{machine_read_register, machine_read_word, word_mask}, walk, index, nesting};
}

/* The value that a register has in the caller of the machine's frame. */
static bool restore_register(const struct frame_machine *frame, Dwarf_Frame *row, uint64_t cfa, unsigned number,
                             uint64_t *value)
{
    enum register_home home = unwind_dwarf_find_register(&frame->machine, row, cfa, number, value);
    if (home == HOME_UNCHANGED ||
        (home == HOME_IN_MEMORY && is_popped(&frame->walk->unwinder->frames.items[frame->index], *value)))
        return machine_read_register(&frame->machine, number, value);
    return home == HOME_COMPUTED || (home == HOME_IN_MEMORY && read_word(frame->walk, *value, value));
}

/* Looks inwards from frame `index` for the nearest frame that saved the register. */
static bool find_register(struct walk *walk, size_t index, unsigned number, unsigned nesting, uint64_t *value)
{
    const struct unwind_cpu *cpu = walk->cpu;
    const struct walk_frame *frames = walk->unwinder->frames.items;
    bool is_pc = number == cpu->return_column && !cpu->has_link_register;
    if (number == cpu->sp || number == cpu->fp || is_pc) {
        *value = is_pc ? frames[index].pc : number == cpu->sp ? frames[index].sp : frames[index].fp;
        return number != cpu->fp || frames[index].fp_is_known || fail(walk, STACK_NO_USER_STATE);
    }
    if (number == cpu->return_column && !frames[index].interrupted)
        return fail(walk, STACK_BAD_FRAME); /* Its own call overwrote the link register. */
    while (index-- > 0) {
        if (nesting > MOST_NESTED_REGISTERS || ++walk->search_steps > 1024 + 16 * walk->unwinder->frames.count)
            return fail(walk, STACK_BAD_FRAME);
        if (frames[index].rule.kind == RULE_SIGNAL_CONTEXT && number == cpu->return_column)
            return read_word(walk, signal_context_of(&frames[index]) + cpu->signal_link, value);
        /* Code with no tables may have saved it somewhere or left it alone; the next return address will tell. */
        Dwarf_Frame *row = unwind_rules_row(&walk->unwinder->rules, &frames[index].rule);
        if (!row || !unwind_dwarf_changes_register(row, number))
            continue;
        struct frame_machine frame = machine_of(walk, index, nesting);
        uint64_t cfa = frames[index + 1].sp;
        return (frames[index].rule.kind != RULE_DWARF || unwind_dwarf_frame_address(&frame.machine, row, &cfa)) &&
               restore_register(&frame, row, cfa, number, value);
    }
    *value = walk->registers->values[number];
    return walk->registers->known >> number & 1 || fail(walk, STACK_NO_USER_STATE);
}

/* Steps: each fills in the caller of the last frame, or fails with the reason. */

static bool step_by_tables(struct walk *walk, const struct walk_frame *frame, struct walk_frame *caller)
{
    Dwarf_Frame *row = unwind_rules_row(&walk->unwinder->rules, &frame->rule);
    struct frame_machine machine = machine_of(walk, walk->unwinder->frames.count - 1, 0);
    const struct unwind_cpu *cpu = walk->cpu;
    uint64_t cfa;
    walk->end = STACK_NO_UNWIND_INFO;
    if (!row || !unwind_dwarf_frame_address(&machine.machine, row, &cfa))
        return false;
    unsigned return_column = (unsigned)dwarf_frame_info(row, nullptr, nullptr, nullptr);
    caller->sp = cfa;
    if (return_column >= UNWIND_REGISTER_COUNT || !restore_register(&machine, row, cfa, return_column, &caller->pc) ||
        (unwind_dwarf_changes_register(row, cpu->sp) && !restore_register(&machine, row, cfa, cpu->sp, &caller->sp)))
        return false;
    caller->fp_is_known = restore_register(&machine, row, cfa, cpu->fp, &caller->fp);
    return true;
}

static bool step_by_signal_context(struct walk *walk, const struct walk_frame *frame, struct walk_frame *caller)
{
    if (frame->sp_is_loose)
        return fail(walk, STACK_NO_UNWIND_INFO);
    caller->fp_is_known = true;
    return read_word(walk, signal_context_of(frame) + walk->cpu->signal_fp, &caller->fp) &&
           read_word(walk, signal_context_of(frame) + walk->cpu->signal_sp, &caller->sp) &&
           read_word(walk, signal_context_of(frame) + walk->cpu->signal_pc, &caller->pc);
}

static bool require_fp(struct walk *walk, struct walk_frame *frame)
{
    int32_t size;
    if (!frame->fp_is_known && !frame->sp_is_loose &&
        unwind_rules_frame_size(&walk->unwinder->rules, frame->rule.location, &size)) {
        frame->fp = frame->sp + (uint64_t)size;
        frame->fp_is_known = true;
    }
    return frame->fp_is_known || fail(walk, STACK_NO_USER_STATE);
}

/* With no tables to vouch for it, fp must point at a frame record further up this stack. */
static bool check_guessed_fp(struct walk *walk, const struct walk_frame *frame)
{
    uint64_t size = frame->fp - frame->sp;
    bool outside_copy = !find_copy(walk, frame->fp);
    if (frame->fp % walk->cpu->word_size || size > LARGEST_GUESSED_FRAME ||
        (outside_copy && size > LARGEST_UNCHECKED_FRAME))
        return fail(walk, STACK_NO_UNWIND_INFO);
    return true;
}

static inline bool step_by_offsets(struct walk *walk, struct walk_frame *frame, struct walk_frame *caller)
{
    const struct unwind_rule *rule = &frame->rule;
    uint64_t cfa = frame->sp + (uint64_t)rule->cfa_offset;
    if (rule->kind == RULE_FROM_FP) {
        if ((UNLIKELY(!frame->fp_is_known) && !require_fp(walk, frame)) ||
            (rule->flags & RULE_NO_TABLES && !check_guessed_fp(walk, frame)))
            return false;
        cfa = frame->fp + (uint64_t)rule->cfa_offset;
    } else if (UNLIKELY(frame->sp_is_loose) && frame->fp_is_known && !(rule->flags & RULE_OFF_FP_CHAIN) &&
               frame->fp - (cfa + (uint64_t)rule->fp_offset) <= LARGEST_GUESSED_FRAME) {
        cfa = frame->fp - (uint64_t)rule->fp_offset; /* The frame record shows where the frame is. */
    }
    caller->sp = cfa;
    caller->sp_is_loose = rule->flags & RULE_LOOSE_SP;
    caller->fp = frame->fp;
    caller->fp_is_known = frame->fp_is_known;
    if (LIKELY(rule->return_offset)
            ? !read_word(walk, cfa + (uint64_t)rule->return_offset, &caller->pc)
            : !find_register(walk, walk->unwinder->frames.count - 1, walk->cpu->return_column, 0, &caller->pc))
        return false;
    uint64_t fp_slot = cfa + (uint64_t)rule->fp_offset;
    if (rule->fp_offset && !is_popped(frame, fp_slot))
        return caller->fp_is_known = read_word(walk, fp_slot, &caller->fp);
    return true;
}

static bool could_be_return_address(struct walk *walk, uint64_t runtime_addr)
{
    const struct unwind_rule *rule = unwind_rules_find(&walk->unwinder->rules, &walk->context, runtime_addr, true);
    return rule && !(rule->flags & (RULE_NOT_AFTER_CALL | RULE_PLANTED));
}

static void reshape(struct walk_frame *frame, struct unwind_rule rule)
{
    rule.location = frame->rule.location;
    frame->rule = rule;
}

/* A link register that is not the saved one holds either the caller, or the return from a call that this function
 * made. */
static bool link_register_is_spent(struct walk *walk, const struct walk_frame *frame)
{
    uint64_t link, saved;
    if (!find_register(walk, walk->unwinder->frames.count - 1, walk->cpu->return_column, 0, &link) ||
        !read_word(walk, frame->fp + walk->cpu->word_size, &saved))
        return false;
    const struct jit_code *jit = walk->unwinder->rules.processes->states.items[walk->context.process].jit;
    const struct jit_function *function = jit_code_find(jit, frame->pc, walk->context.time);
    link &= walk->address_mask;
    return link == (saved & walk->address_mask) || (function && link - function->runtime_addr < function->size);
}

/* Stands for: this return address, with a frame of this size, called the leaf's function. 0 if that has no name. */
static uint64_t call_key(const struct walk *walk, uint32_t leaf, uint32_t call_site, uint64_t frame_size)
{
    const struct profile *profile = walk->unwinder->rules.processes->profile;
    if (profile->locations.items[leaf].frame_count == 0)
        return 0;
    uint32_t function = profile_innermost_frame(profile, leaf)->function;
    return profile->functions.items[function].flags & FUNCTION_UNNAMED
               ? 0
               : hash_pair(id_pair(function, call_site), frame_size);
}

static void remember_call(struct walk *walk)
{
    if (walk->unwinder->frames.count < 2)
        return;
    const struct walk_frame *leaf = walk->unwinder->frames.items, *caller = leaf + 1;
    if (leaf->rule.kind != RULE_FROM_FP || !(leaf->rule.flags & caller->rule.flags & RULE_NO_TABLES))
        return;
    uint64_t key = call_key(walk, leaf->rule.location, caller->rule.location, caller->fp - caller->sp);
    if (key)
        id_map_set(&walk->unwinder->seen_calls, key, 0);
}

/* Whether the return address on top of the stack is more than a leftover. In generated code it must be a call that was
 * seen before. In code with tables, fp must be just that code's, or no frame pointer at all. */
static bool top_fits_better_than_fp(struct walk *walk, const struct walk_frame *frame, uint64_t top, uint64_t caller_sp)
{
    struct unwind_rules *rules = &walk->unwinder->rules;
    struct unwind_rule rule = *unwind_rules_find(rules, &walk->context, top, true);
    int32_t size;
    uint64_t above_fp;
    if (rule.flags & RULE_NO_TABLES)
        return id_map_find(&walk->unwinder->seen_calls,
                           call_key(walk, frame->rule.location, rule.location, frame->fp - caller_sp)) != NO_ID;
    walk->needs_proof = true;
    if (rule.kind == RULE_FROM_FP)
        return unwind_rules_frame_size(rules, rule.location, &size) && frame->fp == caller_sp + (uint64_t)size;
    return !check_guessed_fp(walk, frame) ||
           (read_word(walk, frame->fp + walk->cpu->word_size, &above_fp) && !could_be_return_address(walk, above_fp));
}

/* Following fp from a function whose frame is not set up would skip its caller, so if in doubt the walk ends. */
static bool settle_leaf(struct walk *walk, struct walk_frame *frame)
{
    const struct unwind_cpu *cpu = walk->cpu;
    int32_t offset = frame->rule.cfa_offset;
    bool likely_frameless = frame->rule.flags & RULE_LIKELY_FRAMELESS;
    if (cpu->has_link_register) {
        if (!likely_frameless && !link_register_is_spent(walk, frame))
            return fail(walk, STACK_NO_UNWIND_INFO);
        reshape(frame, likely_frameless ? unwind_rule_frameless(cpu, 0) : unwind_rule_framed(cpu));
        return true;
    }
    uint64_t top, next, top_slot = frame->sp + (uint64_t)offset;
    if (!read_word(walk, top_slot, &top) || !read_word(walk, top_slot + cpu->word_size, &next))
        return false;
    struct id_map *framed_leaves = &walk->unwinder->framed_leaves;
    if (top == frame->fp && could_be_return_address(walk, next)) { /* Just after push %rbp. */
        reshape(frame, unwind_rule_frameless(cpu, offset + cpu->word_size));
    } else if (!could_be_return_address(walk, top) ||
               (!likely_frameless && id_map_find(framed_leaves, frame->rule.location) != NO_ID)) {
        id_map_set(framed_leaves, frame->rule.location, 0);
        reshape(frame, unwind_rule_framed(cpu));
    } else if (likely_frameless || top_fits_better_than_fp(walk, frame, top, top_slot + cpu->word_size)) {
        reshape(frame, unwind_rule_frameless(cpu, offset));
    } else {
        return fail(walk, STACK_NO_UNWIND_INFO);
    }
    return true;
}

static bool settle_frame_record(struct walk *walk, struct walk_frame *frame)
{
    if (!require_fp(walk, frame))
        return false;
    if (frame->fp != frame->sp + (uint64_t)frame->rule.cfa_offset)
        return fail(walk, STACK_NO_UNWIND_INFO);
    uint8_t interrupts = frame->rule.flags & RULE_INTERRUPTS;
    reshape(frame, unwind_rule_framed(walk->cpu));
    frame->rule.flags |= interrupts;
    return true;
}

static inline bool step(struct walk *walk, struct walk_frame *frame, struct walk_frame *caller)
{
    if (UNLIKELY(frame->rule.kind > RULE_FROM_FP)) {
        if (frame->rule.kind == RULE_STOP)
            return fail(walk, frame->rule.end);
        if (frame->rule.kind == RULE_DWARF)
            return step_by_tables(walk, frame, caller);
        if (frame->rule.kind == RULE_SIGNAL_CONTEXT)
            return step_by_signal_context(walk, frame, caller);
        if (!(frame->rule.kind == RULE_UNSURE_LEAF ? settle_leaf(walk, frame) : settle_frame_record(walk, frame)))
            return false;
    }
    return step_by_offsets(walk, frame, caller);
}

/* The caller's rule, if it can be the caller. */
static inline const struct unwind_rule *admit(struct walk *walk, const struct walk_frame *callee,
                                              const struct walk_frame *caller)
{
    bool guessed = callee->rule.flags & RULE_NO_TABLES;
    walk->end = guessed ? STACK_NO_UNWIND_INFO : STACK_BAD_FRAME;
    if (UNLIKELY(caller->sp <= callee->sp) && ++walk->switches > MOST_STACK_SWITCHES)
        return nullptr;
    const struct unwind_rule *rule =
        unwind_rules_find(&walk->unwinder->rules, &walk->context, caller->pc, !caller->interrupted);
    if (LIKELY(rule))
        return rule->flags & (RULE_NOT_AFTER_CALL | (guessed ? RULE_PLANTED : 0)) ? nullptr : rule;
    /* Fibers often begin with a return address of 0. A leaf's may instead be what its inline assembly pushed. */
    if (caller->pc == 0 && !guessed && !callee->interrupted && !caller->interrupted)
        walk->end = STACK_WHOLE;
    return nullptr;
}

static bool is_plain(const struct walk_frame *frame)
{
    return frame->rule.kind <= RULE_FROM_FP && !(frame->rule.flags & ~RULE_OFF_FP_CHAIN) && frame->rule.return_offset &&
           !frame->interrupted && !frame->sp_is_loose && frame->fp_is_known;
}

/* Takes the same steps as step_by_offsets for as long as they lead where the last walk went. Every return address is
 * still read from this stack; only the search for its rule is saved, and with it the wait for each before the next. */
static void retrace_last_walk(struct walk *walk)
{
    struct unwinder *unwinder = walk->unwinder;
    const struct walk_frame *top = vector_last(&unwinder->frames), *last = walk->last;
    while (last < walk->last_end && last->sp < top->sp)
        last++;
    walk->last = last;
    if (last == walk->last_end || last->sp != top->sp || last->pc != top->pc || !is_plain(last) || !is_plain(top))
        return;

    size_t most = (size_t)(walk->last_end - last), count = 0, word_size = walk->cpu->word_size;
    uint64_t fp = top->fp;
    vector_reserve(&unwinder->frames, most);
    vector_reserve(&unwinder->locations, most);
    struct walk_frame *frames = unwinder->frames.items + unwinder->frames.count;
    uint32_t *locations = unwinder->locations.items + unwinder->locations.count;
    const struct unwind_memory memory = *walk->window;
    for (; count + 1 < most && is_plain(&last[1]); last++, count++) {
        uint64_t cfa = (last->rule.kind == RULE_FROM_FP ? fp : last->sp) + (uint64_t)last->rule.cfa_offset;
        uint64_t return_slot = cfa + (uint64_t)last->rule.return_offset, fp_slot = cfa + (uint64_t)last->rule.fp_offset;
        if (cfa != last[1].sp || cfa <= last->sp || !window_holds(&memory, return_slot, word_size) ||
            !window_holds(&memory, fp_slot, word_size) ||
            (word_in_window(&memory, return_slot, word_size) & walk->address_mask) != last[1].pc)
            break;
        uint64_t saved_fp = word_in_window(&memory, fp_slot, word_size);
        fp = last->rule.fp_offset ? saved_fp : fp;
        frames[count] = last[1];
        frames[count].fp = fp;
        locations[count] = last[1].rule.location;
    }
    unwinder->frames.count += count;
    unwinder->locations.count += count;
    walk->last = last;
    walk->last_addr = last->sp;
}

static void climb(struct walk *walk, const struct unwind_rule *rule)
{
    struct unwinder *unwinder = walk->unwinder;
    const struct unwind_registers *registers = walk->registers;
    const struct unwind_cpu *cpu = walk->cpu;
    vector_push(&unwinder->frames,
                (struct walk_frame){*rule, registers->pc, registers->values[cpu->sp], registers->values[cpu->fp],
                                    registers->known >> cpu->fp & 1, .interrupted = true});
    /* Bad tables could lead on for ever with no need to read anything, but each real call takes a word of stack. */
    size_t most_frames = MOST_STACK_SWITCHES;
    for (const struct unwind_memory *copy = walk->memory; copy; copy = copy->other)
        most_frames += copy->copy.size / cpu->word_size;
    while (unwinder->frames.count < MIN(most_frames, UNWIND_MAX_FRAMES)) {
        vector_reserve(&unwinder->frames, 1);
        struct walk_frame *frame = vector_last(&unwinder->frames), *caller = frame + 1;
        caller->sp_is_loose = false;
        if (!step(walk, frame, caller))
            return;
        caller->pc &= walk->address_mask;
        caller->interrupted = frame->rule.flags & RULE_INTERRUPTS;
        if (!(rule = admit(walk, frame, caller)))
            return;
        caller->rule = *rule;
        unwinder->frames.count++;
        vector_push(&unwinder->locations, rule->location);
        retrace_last_walk(walk);
    }
    walk->end = most_frames < UNWIND_MAX_FRAMES ? STACK_BAD_FRAME : STACK_DEPTH_LIMIT;
}

/* Where the copy ends at a frame record that the chain of frame pointers also passed, the chain has the callers. */
static void go_on_by_chain(struct walk *walk)
{
    const struct unwind_memory *memory = walk->memory;
    const struct walk_frame *frame = vector_last(&walk->unwinder->frames);
    if (frame->rule.kind != RULE_FROM_FP || !frame->rule.return_offset ||
        frame->rule.cfa_offset != walk->cpu->word_size - frame->rule.return_offset)
        return;
    uint64_t fp = walk->registers->values[walk->cpu->fp];
    size_t caller = 1;
    for (const struct unwind_memory *copy; fp != frame->fp && caller < memory->fp_chain_count; caller++) {
        if (!(copy = find_copy(walk, fp)))
            return;
        fp = word_in_window(copy, fp, walk->cpu->word_size);
    }
    struct call_chain chain = {walk->cpu->isa, memory->fp_chain, memory->fp_chain_count, .from_frame_pointers = true,
                               .end_if_open = STACK_CHAIN_ENDED};
    size_t count = walk->unwinder->locations.count;
    if (unwinder_follow_chain(walk->unwinder, &walk->context, &chain, caller, frame->rule) == STACK_WHOLE)
        walk->end = STACK_WHOLE;
    else
        walk->unwinder->locations.count = count;
}

struct unwound_stack unwinder_walk(struct unwinder *unwinder, struct unwind_moment moment,
                                   const struct unwind_registers *registers, const struct unwind_memory *memory)
{
    struct walk walk = {unwinder,
                        unwinder_context(unwinder, moment, registers->isa),
                        .registers = registers,
                        .memory = memory,
                        .window = memory,
                        .end = STACK_BAD_FRAME};
    walk.cpu = walk.context.cpu;
    walk.address_mask = unwinder_address_mask(unwinder, &walk.context);
    struct recent_path *recent = unwinder_recent_path(unwinder, moment);
    if (recent->layout == walk.context.layout && recent->frames.count) {
        walk.last = recent->frames.items;
        walk.last_end = walk.last + recent->frames.count;
    }
    unwinder->frames.count = unwinder->locations.count = 0;
    const struct unwind_rule *rule = unwind_rules_find(&unwinder->rules, &walk.context, registers->pc, false);
    if (rule) {
        vector_push(&unwinder->locations, rule->location);
        if (!walk.cpu)
            walk.end = rule->kind == RULE_STOP ? rule->end : STACK_UNKNOWN_CPU;
        else if (!(registers->known >> walk.cpu->sp & 1))
            walk.end = STACK_NO_USER_STATE;
        else
            climb(&walk, rule);
    }
    if (walk.end == STACK_COPY_EXHAUSTED && memory->fp_chain_count)
        go_on_by_chain(&walk);
    if (walk.needs_proof && walk.end != STACK_WHOLE) {
        unwinder->locations.count = 1;
        walk.end = STACK_NO_UNWIND_INFO;
    }
    remember_call(&walk);
    frame_vector spare = recent->frames;
    recent->frames = unwinder->frames;
    recent->layout = walk.context.layout;
    unwinder->frames = spare;
    struct unwound_stack result = unwinder_finish(unwinder, moment, registers->pc, walk.end);
    result.last_addr = walk.last_addr;
    return result;
}
