/* Turns the threads' contexts and counters into rows of the profile. */
#include "profile/naming.h"
#include "stacks/replay_internal.h"

#include <assert.h>
#include <inttypes.h>

static const struct context *context_at(const struct replay_thread *thread, uint32_t id)
{
    return &thread->table.contexts.items[id];
}

static const struct edge *edge_of(const struct replay_thread *thread, uint32_t context)
{
    return &thread->table.edges.items[context_at(thread, context)->edge];
}

static bool is_method(const struct replay_thread *thread, uint32_t context)
{
    return !stack_is_root(context) && edge_of(thread, context)->method != NO_ID;
}

static uint32_t callee_location(struct replay *replay, const struct edge *edge)
{
    return edge->method != NO_ID ? edge->method : replay_entry_location(replay, edge->entry);
}

/* The stack for a location in the context's function. The context must have its `callers`. */
static uint32_t stack_in(struct replay_thread *thread, uint32_t context, uint32_t location)
{
    struct profile *profile = thread->replay->profile;
    uint32_t stack = profile_stack(profile, context_at(thread, context)->callers, location);
    if (thread->replay->options.methods_beneath)
        return stack;
    AUTO_VECTOR id_vector methods = {0};
    for (; is_method(thread, context); context = context_at(thread, context)->parent)
        vector_push(&methods, edge_of(thread, context)->method);
    while (methods.count)
        stack = profile_stack(profile, stack, methods.items[--methods.count]);
    return stack;
}

/* The parent must have its own. Until the end, another site may yet join a recursive context. */
static uint32_t make_callers(struct replay_thread *thread, uint32_t id, bool is_final)
{
    struct replay *replay = thread->replay;
    const struct context *context = context_at(thread, id);
    const struct edge *edge = edge_of(thread, id);
    uint32_t parent_callers = context_at(thread, context->parent)->callers;
    if (edge->method != NO_ID && replay->options.methods_beneath)
        return profile_stack(replay->profile, parent_callers, edge->method);
    if (edge->method != NO_ID || stack_is_root(context->parent))
        return parent_callers;
    bool lineless = is_final ? context->has_several_sites : context->recursive;
    return stack_in(thread, context->parent,
                    lineless ? replay_lineless_location(replay, edge->site) : replay_site_location(replay, edge->site));
}

static uint32_t make_function_stack(struct replay_thread *thread, uint32_t id)
{
    return profile_stack(thread->replay->profile, context_at(thread, context_at(thread, id)->parent)->function_stack,
                         callee_location(thread->replay, edge_of(thread, id)));
}

static uint32_t *stack_field(struct replay_thread *thread, uint32_t id, bool of_functions)
{
    struct context *context = &thread->table.contexts.items[id];
    return of_functions ? &context->function_stack : &context->callers;
}

/* Fills in one of the two stacks of the current context, and of its ancestors. */
static uint32_t current_context(struct replay_thread *thread, bool of_functions)
{
    assert(thread->attached > 0);
    uint32_t current = thread->fiber.frames.items[thread->attached - 1].context;
    if (*stack_field(thread, current, of_functions) != NO_ID)
        return current;
    AUTO_VECTOR id_vector path = {0};
    for (uint32_t id = current; *stack_field(thread, id, of_functions) == NO_ID; id = context_at(thread, id)->parent)
        vector_push(&path, id);
    replay_lock(thread->replay);
    while (path.count) {
        uint32_t id = path.items[--path.count];
        *stack_field(thread, id, of_functions) =
            of_functions ? make_function_stack(thread, id) : make_callers(thread, id, false);
    }
    replay_unlock(thread->replay);
    return current;
}

uint32_t replay_stack(struct replay_thread *thread, uint32_t location)
{
    uint32_t context = current_context(thread, false);
    replay_lock(thread->replay);
    uint32_t stack = stack_in(thread, context, location);
    replay_unlock(thread->replay);
    return stack;
}

uint32_t replay_function_stack(struct replay_thread *thread)
{
    return context_at(thread, current_context(thread, true))->function_stack;
}

/* A part of a block whose instructions lie in the same inlined functions. */
struct piece {
    uint32_t location, instruction_count;
};

struct pieces {
    VECTOR(struct piece) all;
    id_vector first; /* By block id, and one more. */
};

static void add_instructions(struct profile *profile, const struct replay_code *code, id_vector *instructions)
{
    const char *text = code->disassembly;
    for (size_t i = 0, at = 0; i < code->sizes.size; at += code->sizes.data[i++]) {
        struct bytes bytes = bytes_slice(code->bytes, at, code->sizes.data[i]);
        uint32_t id = profile_location(profile, code->module, code->offset + at, LOCATION_EXECUTING);
        uint32_t known = profile->locations.items[id].code;
        if (known && !bytes_equal(profile_bytes(profile, known), bytes)) { /* The code was rewritten. */
            struct location rewritten = profile->locations.items[id];
            id = profile_add_location(profile, rewritten);
            known = 0;
        }
        vector_push(instructions, id);
        struct location *location = &profile->locations.items[id];
        size_t length = text ? strcspn(text, "\n") : 0;
        if (!known) {
            location->isa = (uint8_t)code->isa;
            location->code = profile_intern_bytes(profile, bytes);
            location->disassembly = profile_intern_bytes(profile, (struct bytes){(const uint8_t *)text, length});
        }
        if (text)
            text += length + (text[length] != 0);
    }
}

static bool same_functions(const struct profile *profile, uint32_t first, uint32_t second)
{
    const struct location *a = &profile->locations.items[first], *b = &profile->locations.items[second];
    if (a->frame_count != b->frame_count)
        return false;
    for (uint32_t i = 0; i < a->frame_count; i++)
        if (profile_frames_of(profile, a)[i].function != profile_frames_of(profile, b)[i].function)
            return false;
    return true;
}

static void split_blocks(struct replay *replay, const id_vector *instructions, struct pieces *pieces)
{
    const uint32_t *next = instructions->items;
    vector_for_each (block, &replay->blocks) {
        vector_push(&pieces->first, (uint32_t)pieces->all.count);
        for (uint32_t left = (*block)->instruction_count, count; left; left -= count, next += count) {
            for (count = 1; count < left && same_functions(replay->profile, next[0], next[count]);)
                count++;
            vector_push(&pieces->all, (struct piece){profile_add_run(replay->profile, next, count), count});
        }
    }
    vector_push(&pieces->first, (uint32_t)pieces->all.count);
}

/* Each edge's two locations, made before naming. */
static void add_edge_locations(struct replay_thread *thread, id_vector *callees)
{
    vector_for_each (edge, &thread->table.edges) {
        if (edge->site)
            replay_site_location(thread->replay, edge->site);
        vector_push(callees, callee_location(thread->replay, edge));
    }
}

static uint32_t method_call_stack(struct replay_thread *thread, uint32_t id)
{
    if (thread->replay->options.methods_beneath)
        return context_at(thread, id)->callers;
    return stack_in(thread, id, replay_entry_location(thread->replay, edge_of(thread, id)->entry));
}

static void add_block_costs(struct replay_thread *thread, uint32_t id, const struct pieces *pieces, uint32_t block,
                            uint64_t count)
{
    struct profile *profile = thread->replay->profile;
    bool plain = !is_method(thread, id) || thread->replay->options.methods_beneath;
    for (uint32_t i = pieces->first.items[block]; i < pieces->first.items[block + 1]; i++) {
        struct piece piece = pieces->all.items[i];
        profile_add_cost(
            profile, (struct cost){
                         .thread = thread->profile_thread,
                         .stack = plain ? profile_add_stack(profile, context_at(thread, id)->callers, piece.location)
                                        : stack_in(thread, id, piece.location),
                         .metric = thread->replay->options.metric,
                         .value = (int64_t)(count * piece.instruction_count),
                     });
    }
}

static void add_context_rows(struct replay_thread *thread, uint32_t id, const struct pieces *pieces,
                             const uint32_t *callees)
{
    struct profile *profile = thread->replay->profile;
    const struct context_table *table = &thread->table;
    const struct context *context = context_at(thread, id);
    uint64_t calls = context_cell_value(table, context->calls_cell);
    if (calls && !profile->window.active) {
        uint32_t stack = is_method(thread, id) ? method_call_stack(thread, id)
                                               : profile_add_stack(profile, context->callers, callees[context->edge]);
        vector_push(&profile->call_counts, (struct call_count){thread->profile_thread, stack, calls});
    }
    const struct replay_function *function = edge_of(thread, id)->entry->function;
    for (uint32_t page = 0; page < context->page_count; page++) {
        uint32_t first = table->cells.items[context->directory + page];
        for (uint32_t i = 0; first && i < PAGE_SLOTS; i++) {
            uint64_t count = context_cell_value(table, first + i);
            if (count)
                add_block_costs(thread, id, pieces, function->blocks.items[page * PAGE_SLOTS + i]->id, count);
        }
    }
}

static void add_edges_and_totals(struct replay_thread *thread, const uint32_t *callees)
{
    struct replay *replay = thread->replay;
    struct profile *profile = replay->profile;
    context_keep_totals(thread);
    struct function_total key = {.thread = thread->profile_thread, .metric = replay->options.metric};
    vector_for_each (edge, &thread->table.edges) {
        struct activity *activity = &thread->table.activities.items[edge->callee_activity];
        struct function_total called = key, calling = key;
        called.location = *callees++;
        called.calls = edge->calls;
        called.total = (int64_t)activity->total;
        activity->total = 0; /* The function's first edge carries all of it. */
        vector_push(&profile->totals, called);
        if (!edge->site && edge->method == NO_ID)
            continue;
        calling.location =
            edge->site ? replay_site_location(replay, edge->site) : replay_entry_location(replay, edge->entry);
        calling.calls_made = edge->calls;
        vector_push(&profile->totals, calling);
        vector_push(&profile->edges, (struct call_edge){key.thread, calling.location, called.location, key.metric,
                                                        edge->calls, (int64_t)edge->total});
    }
}

/* The program's own functions that no instruction's names mention, inlined or not. */
static void list_never_ran(struct profile *profile)
{
    struct id_map ran = {0};
    vector_for_each (location, &profile->locations) {
        struct binary *binary = profile->modules.items[location->module].binary;
        struct symbol symbol;
        if (location->kind == LOCATION_RUN || location->kind == LOCATION_EXECUTING)
            if (profile->modules.items[location->module].kind == MODULE_PROGRAM && binary &&
                binary_find_symbol(binary, location->address, &symbol))
                id_map_set(&ran, hash_pair(location->module, symbol.elf_addr), 0);
    }
    for (uint32_t module = 0; module < profile->modules.count; module++) {
        struct binary *binary = profile->modules.items[module].binary;
        size_t count = 0;
        const struct symbol *symbols =
            binary && profile->modules.items[module].kind == MODULE_PROGRAM ? binary_symbols(binary, &count) : NULL;
        for (size_t i = 0; i < count; i++) {
            const struct symbol *symbol = &symbols[i];
            if (!symbol->name || (symbol->flags & (SYMBOL_PLT | SYMBOL_VENEER | SYMBOL_COLD)) ||
                id_map_find(&ran, hash_pair(module, symbol->elf_addr)) != NO_ID)
                continue;
            profile_function(profile, (struct function){.name = profile_intern(profile, symbol->name),
                                                        .module = module,
                                                        .address = symbol->elf_addr,
                                                        .size = symbol->size,
                                                        .flags = FUNCTION_NEVER_RAN});
        }
    }
    id_map_deinit(&ran);
}

void replay_finish(struct replay *replay)
{
    struct profile *profile = replay->profile;
    AUTO_VECTOR VECTOR(struct replay_thread *) threads = {0};
    AUTO_VECTOR id_vector callees = {0};
    bool has_counts = false, has_merged = false;
    vector_for_each (thread, &replay->threads) {
        if ((*thread)->profile_thread == NO_ID)
            continue;
        replay_restart(*thread, STACK_WHOLE);
        add_edge_locations(*thread, &callees);
        vector_push(&threads, *thread);
        has_counts |= (*thread)->table.cells.count > 1 + (*thread)->table.contexts.count - STACK_ROOT_COUNT;
        has_merged |= (*thread)->table.keeps_totals;
        profile_add_figure(profile, OWNER_THREAD, (*thread)->profile_thread, "deepest_stack_frames", "count",
                           (int64_t)(*thread)->deepest, true);
    }

    AUTO_VECTOR id_vector instructions = {0};
    for (size_t i = 0; has_counts && i < replay->blocks.count; i++)
        add_instructions(profile, &replay->blocks.items[i]->code, &instructions);
    profile_name_locations(profile);
    if (replay->options.lists_never_ran)
        list_never_ran(profile);
    struct pieces pieces = {0};
    if (has_counts)
        split_blocks(replay, &instructions, &pieces);

    /* Callers come first, so that the far more numerous leaves need no hashing. */
    vector_for_each (thread, &threads)
        for (uint32_t id = STACK_ROOT_COUNT; id < (*thread)->table.contexts.count; id++)
            if (context_at(*thread, id)->callers == NO_ID)
                (*thread)->table.contexts.items[id].callers = make_callers(*thread, id, true);
    size_t first_callee = 0;
    vector_for_each (thread, &threads) {
        for (uint32_t id = STACK_ROOT_COUNT; id < (*thread)->table.contexts.count; id++)
            add_context_rows(*thread, id, &pieces, callees.items + first_callee);
        if (has_merged && !profile->window.active && (*thread)->table.edges.count)
            add_edges_and_totals(*thread, callees.items + first_callee);
        first_callee += (*thread)->table.edges.count;
        context_table_deinit(&(*thread)->table);
    }
    if (has_merged)
        profile_add_note(profile, false,
                         "The budget of %" PRIu64 " calling contexts ran out, so later ones have no callers. Counts "
                         "for each instruction, function and call edge are still exact.",
                         replay->options.max_contexts);
    vector_deinit(&pieces.all);
    vector_deinit(&pieces.first);
}
