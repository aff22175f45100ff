/* An annotation's assembly. Instructions with cost come from the profile, and the rest from the binary. */
#include "analysis/annotator.h"
#include "base/buffer.h"
#include "binary/binary.h"
#include "binary/demangle.h"
#include "binary/range_index.h"

#include <inttypes.h>

enum {
    LARGEST_FUNCTION = 4 << 20,
    USUAL_INSTRUCTION_SIZE = 4,
    INLINED_REACH = 128, /* How far from its cost, in bytes, an inlined copy is followed through its host. */
};

struct code_row {
    uint64_t address;
    struct bytes code; /* Exactly the instruction; empty when unknown. */
    enum isa isa;
    struct instruction_flow flow;
    const char *disassembly;
    const struct hit *hit; /* Gives its source position, if it has cost. */
    struct annotated_cost cost;
    struct callee_vote callee;
    bool is_unknown_call; /* Only the address that it returns to is known. */
    bool in_host;         /* It is in another function, and maybe no part of this one's inlined copy. */
};

typedef VECTOR(struct code_row) code_row_vector;

/* For the instruction at the start of `code`. Its flow has size 0 if it does not decode. */
static struct code_row row_at(uint64_t address, enum isa isa, struct bytes code)
{
    struct code_row row = {address, code, isa};
    if (isa_decode_flow(isa, code, address, &row.flow))
        row.code.size = row.flow.size;
    return row;
}

/* For each byte of a function, the size of the instruction that is known to start there, or 0. A host has many inlined
 * functions, and each would otherwise decode it all again only to find where its instructions start. */
static uint8_t *known_sizes(struct annotating *work, const struct symbol *range)
{
    struct annotator *annotator = work->annotator;
    uint64_t key = hash_pair(id_pair(work->module, (uint32_t)range->size), range->elf_addr);
    uint32_t id = id_map_intern(&annotator->swept_functions, key, (uint32_t)annotator->instruction_sizes.count);
    if (id == annotator->instruction_sizes.count)
        vector_push(&annotator->instruction_sizes, memory_zeroed(range->size, 1));
    return annotator->instruction_sizes.items[id];
}

/* Adds the instructions of one function of the binary; `hit` is the first in it. */
static void sweep(struct annotating *work, const struct symbol *range, const struct hit *hit, code_row_vector *rows)
{
    const struct location *location = hit_location(work, hit);
    const struct hit *hits_end = work->hits.items + work->hits.count;
    bool in_host = profile_frames_of(work->profile, location)[hit->depth].inlined;
    bool is_arm = binary_isa(work->binary) == ISA_ARM;
    enum isa isa = is_arm && !location->isa ? binary_isa_at(work->binary, range->elf_addr)
                                            : profile_location_isa(work->profile, location);
    struct bytes code = bytes_slice(binary_bytes_at(work->binary, range->elf_addr), 0, range->size);
    uint8_t *sizes = known_sizes(work, range);
    vector_reserve(rows, in_host ? 0 : code.size / USUAL_INSTRUCTION_SIZE);
    for (size_t offset = 0; offset < code.size; offset += sizes[offset]) {
        uint64_t address = range->elf_addr + offset;
        while (hit < hits_end && hit->address + INLINED_REACH < address)
            hit++;
        if (in_host && hit == hits_end)
            return;
        bool is_wanted = !in_host || hit->address <= address + INLINED_REACH;
        if (!is_wanted && sizes[offset])
            continue;
        bool is_data = is_arm && binary_isa_at(work->binary, address) == ISA_UNKNOWN;
        struct code_row row = row_at(address, is_data ? ISA_UNKNOWN : isa, bytes_slice(code, offset, SIZE_MAX));
        row.in_host = in_host;
        sizes[offset] = row.flow.size ? row.flow.size : is_arm ? 2 : 1;
        if (row.flow.size && is_wanted)
            vector_push(rows, row);
    }
}

/* A function may have several ranges: a cold part, clones, and the hosts of its inlined copies. */
static void add_binary_rows(struct annotating *work, code_row_vector *rows)
{
    uint64_t covered_end = 0;
    vector_for_each (hit, &work->hits) {
        const struct location *location = hit_location(work, hit);
        struct symbol range;
        if (location->kind > LOCATION_FUNCTION || location->module != work->module || hit->address < covered_end ||
            !binary_find_function(work->binary, hit->address, &range) || range.size > LARGEST_FUNCTION)
            continue;
        covered_end = range.elf_addr + range.size;
        sweep(work, &range, hit, rows);
    }
}

static void add_executing_rows(struct annotating *work, code_row_vector *rows)
{
    const struct profile *profile = work->profile;
    vector_for_each (hit, &work->hits) {
        const struct location *location = hit_location(work, hit);
        if (location->kind != LOCATION_EXECUTING)
            continue;
        struct code_row row =
            row_at(location->address, profile_location_isa(profile, location), profile_bytes(profile, location->code));
        row.disassembly = profile_text(profile, location->disassembly);
        row.hit = hit;
        row.cost = hit->cost;
        row.callee = work->annotator->callees[hit->location];
        vector_push(rows, row);
    }
}

static void absorb_row(struct code_row *row, const struct code_row *other)
{
    annotated_cost_add(&row->cost, other->cost);
    row->hit = row->hit ? row->hit : other->hit;
    if (other->callee.any)
        callee_vote_add(&row->callee, other->callee.function, other->callee.lead);
    row->callee.several |= other->callee.several;
    if (row->code.size == 0 && other->code.size) {
        row->code = other->code;
        row->isa = other->isa;
        row->flow = other->flow;
    }
}

/* Of the rows for one instruction, the first wins. */
static void sort_and_merge(code_row_vector *rows)
{
    vector_sort_by_address(rows);
    size_t kept = 0;
    vector_for_each (row, rows) {
        struct code_row *last = kept ? &rows->items[kept - 1] : nullptr;
        if (last && last->address == row->address && last->is_unknown_call == row->is_unknown_call)
            absorb_row(last, row);
        else
            rows->items[kept++] = *row;
    }
    rows->count = kept;
}

/* A caller's cost is at the address that the call returns to, and belongs to the instruction that ends there. */
static void charge_calls(struct annotating *work, code_row_vector *rows)
{
    code_row_vector unknown = {};
    size_t after = 0;
    vector_for_each (hit, &work->hits) {
        const struct location *location = hit_location(work, hit);
        if (location->kind != LOCATION_RETURN)
            continue;
        while (after < rows->count && rows->items[after].address < location->address)
            after++;
        struct code_row call = {location->address, .hit = hit, .cost = hit->cost,
                                .callee = work->annotator->callees[hit->location], .is_unknown_call = true};
        struct code_row *before = after ? &rows->items[after - 1] : nullptr;
        if (before && location->address - before->address <= before->code.size)
            absorb_row(before, &call);
        else
            vector_push(&unknown, call);
    }
    if (unknown.count == 0)
        return;
    /* Such a call comes before the instruction that it returns to. */
    vector_for_each (row, rows)
        vector_push(&unknown, *row);
    vector_deinit(rows);
    *rows = unknown;
    sort_and_merge(rows);
}

static const char *shown_name(struct annotating *work, const char *linked)
{
    uint32_t id = id_map_intern(&work->shown_name_ids, (uintptr_t)linked, (uint32_t)work->shown_names.count);
    if (id == work->shown_names.count) {
        AUTO_FREE char *demangled = work->annotator->options.without_demangling ? nullptr : demangle(linked);
        vector_push(&work->shown_names,
                    demangled ? arena_copy(&work->annotation->arena, bytes_of_string(demangled)) : linked);
    }
    return work->shown_names.items[id];
}

static void place_from_profile(struct annotating *work, const struct hit *hit, struct annotated_instruction *out)
{
    const struct profile *profile = work->profile;
    const struct frame *own = &profile_frames_of(profile, hit_location(work, hit))[hit->depth];
    const struct frame *innermost = profile_innermost_frame(profile, hit->location);
    out->file = own->file ? annotating_source(work, profile_text(profile, own->file)) : nullptr;
    out->line = own->line;
    if (innermost == own)
        return;
    out->inlined_function = profile_function_name(profile, innermost->function);
    out->inlined_file = innermost->file ? annotating_source(work, profile_text(profile, innermost->file)) : nullptr;
    out->inlined_line = innermost->line;
}

/* False if the instruction is its host's alone. */
static bool place_from_binary(struct annotating *work, const struct source_frame *frames, size_t count, bool in_host,
                              struct annotated_instruction *out)
{
    const struct profile *profile = work->profile;
    const char *name = profile_text(profile, profile->functions.items[work->annotation->function].name);
    if (work->annotator->options.without_inlining)
        count = MIN(count, 1);
    size_t depth = count;
    while (depth > 0 && !(frames[depth - 1].function && strcmp(frames[depth - 1].function, name) == 0))
        depth--;
    if (count == 0 || (depth == 0 && in_host))
        return !in_host;
    const struct source_frame *own = &frames[depth ? depth - 1 : 0], *innermost = &frames[count - 1];
    out->file = own->file ? annotating_source(work, own->file) : nullptr;
    out->line = own->line;
    if (innermost != own && innermost->function) {
        out->inlined_function = shown_name(work, innermost->function);
        out->inlined_file = innermost->file ? annotating_source(work, innermost->file) : nullptr;
        out->inlined_line = innermost->line;
    }
    return true;
}

/* Starts an instruction for each row that is part of the function, and drops the other rows. */
static void place_rows(struct annotating *work, code_row_vector *rows)
{
    AUTO_VECTOR VECTOR(uint64_t) addresses = {};
    vector_for_each (row, rows)
        if (!row->hit)
            vector_push(&addresses, row->address);
    struct symbolization names = {};
    if (addresses.count)
        binary_symbolize(work->binary, addresses.items, addresses.count, &names);
    vector_reserve(&work->annotation->instructions, rows->count);
    size_t next_name = 0, kept = 0;
    vector_for_each (row, rows) {
        struct annotated_instruction instruction = {row->address, .cost = row->cost};
        if (row->hit) {
            place_from_profile(work, row->hit, &instruction);
        } else {
            const struct address_info *info = &names.addresses.items[next_name++];
            const struct source_frame *frames = info->frame_count ? names.frames.items + info->first_frame : nullptr;
            if (!place_from_binary(work, frames, info->frame_count, row->in_host, &instruction))
                continue;
        }
        vector_push(&work->annotation->instructions, instruction);
        rows->items[kept++] = *row;
    }
    rows->count = kept;
    symbolization_deinit(&names);
}

/* Null when nothing is known to be there. */
static const char *name_of_address(struct annotating *work, uint64_t address)
{
    const struct function *own = &work->profile->functions.items[work->annotation->function];
    uint32_t starting = annotator_function_at(work->annotator, work->module, address);
    struct symbol symbol;
    const char *name;
    if (starting != NO_ID)
        return profile_function_name(work->profile, starting);
    if (address - own->address < own->size) {
        name = profile_function_name(work->profile, work->annotation->function);
        symbol.elf_addr = own->address;
    } else if (work->binary && binary_find_symbol(work->binary, address, &symbol)) {
        name = shown_name(work, symbol.name);
    } else {
        return nullptr;
    }
    if (symbol.elf_addr == address)
        return name;
    /* Parameters and template arguments would bury the offset. */
    size_t length = strcspn(name, "(<");
    return arena_printf(&work->annotation->arena, "%.*s+0x%" PRIx64, (int)(length ? length : strlen(name)), name,
                        address - symbol.elf_addr);
}

static const char *comment_on(struct annotating *work, const struct code_row *row, const struct instruction *decoded)
{
    struct arena *arena = &work->annotation->arena;
    const char *name = decoded->flow.direct ? name_of_address(work, decoded->flow.target) : nullptr;
    bool may_call = decoded->flow.kind != FLOW_NEXT || row->code.size == 0;
    if (!name && row->callee.any && may_call)
        name = arena_printf(arena, "%s%s", profile_function_name(work->profile, row->callee.function),
                            row->callee.several ? " and others" : "");
    if (!name && decoded->operand_address) {
        name = name_of_address(work, decoded->operand_address);
        name = name ? name : arena_printf(arena, "0x%" PRIx64, decoded->operand_address);
    }
    return name;
}

static const char *text_of(struct arena *arena, const struct code_row *row, const struct instruction *decoded)
{
    if (decoded->text[0])
        return arena_copy(arena, bytes_of_string(decoded->text));
    if (row->code.size == 0)
        return row->is_unknown_call ? "(the call that returns here)" : "(unknown bytes)";
    AUTO_VECTOR struct buffer hex = {};
    buffer_append_hex(&hex, bytes_slice(row->code, 0, ISA_MAX_INSTRUCTION_SIZE));
    return arena_printf(arena, "(%s: %s)", decoded->class ? instruction_class_name(decoded) : "not decoded",
                        buffer_string(&hex));
}

static void describe_row(struct annotating *work, const struct code_row *row, struct annotated_instruction *out)
{
    out->text = "";
    /* A cold Thumb instruction may give a condition to the hot one after it. */
    if (out->cold && work->annotator->options.without_cold_text && row->isa != ISA_THUMB &&
        work->annotation->instructions.count > SHORT_LISTING)
        return;
    struct instruction decoded;
    isa_describe(&work->annotator->describer,
                 &(struct instruction_bytes){row->isa, row->code, row->address, row->disassembly}, &decoded);
    out->text = text_of(&work->annotation->arena, row, &decoded);
    out->comment = comment_on(work, row, &decoded);
}

static int compare_with_instruction(const void *address, const void *instruction)
{
    return COMPARE(*(const uint64_t *)address, ((const struct annotated_instruction *)instruction)->address);
}

static void describe_rows(struct annotating *work, const code_row_vector *rows)
{
    struct annotated_instruction *all = work->annotation->instructions.items;
    for (size_t i = 0; i < rows->count; i++) {
        const struct code_row *row = &rows->items[i];
        describe_row(work, row, &all[i]);
        all[i].size = row->flow.size;
        all[i].follows_gap = i > 0 && all[i - 1].size && all[i - 1].address + all[i - 1].size != row->address;
        if (row->flow.kind != FLOW_JUMP || !row->flow.direct)
            continue;
        struct annotated_instruction *target =
            bsearch(&row->flow.target, all, rows->count, sizeof *all, compare_with_instruction);
        if (target) {
            all[i].jumps_within = target->is_target = true;
            all[i].target = target->address;
        }
    }
}

void annotate_instructions(struct annotating *work)
{
    if (work->hits.count == 0)
        return;
    AUTO_VECTOR code_row_vector rows = {};
    add_executing_rows(work, &rows); /* First, since the bytes that ran count for more than the binary's. */
    if (work->binary)
        add_binary_rows(work, &rows);
    sort_and_merge(&rows);
    charge_calls(work, &rows);
    place_rows(work, &rows);
    annotation_fold_instructions(work->annotation);
    describe_rows(work, &rows);
}
