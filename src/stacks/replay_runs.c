#include "stacks/replay_runs.h"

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
            location->isa = code->isa;
            location->code = profile_intern_bytes(profile, bytes);
            location->disassembly = profile_intern_bytes(profile, (struct bytes){(const uint8_t *)text, length});
        }
        if (text)
            text += length + (text[length] != 0);
    }
}

void replay_locate_instructions(struct replay *replay)
{
    while (replay->located_blocks < replay->blocks.count)
        add_instructions(replay->profile, &replay->blocks.items[replay->located_blocks++]->code, &replay->instructions);
}

static uint32_t chain_of(struct run_maker *maker, struct id_map *chains, uint32_t location_id)
{
    const struct profile *profile = maker->replay->profile;
    const struct location *location = &profile->locations.items[location_id];
    uint32_t chain = NO_ID;
    for (uint32_t i = 0; i < location->frame_count; i++)
        chain = id_map_intern(chains, id_pair(chain, profile_frames_of(profile, location)[i].function),
                              (uint32_t)chains->count);
    return chain;
}

void run_maker_init(struct run_maker *maker, struct replay *replay)
{
    maker->replay = replay;
    struct id_map chains = {};
    uint32_t next = 0;
    vector_for_each (block, &maker->replay->blocks) {
        vector_push(&maker->first_piece, (uint32_t)maker->pieces.count);
        for (uint32_t i = 0; i < (*block)->instruction_count; i++, next++) {
            uint32_t chain = chain_of(maker, &chains, maker->replay->instructions.items[next]);
            if (i == 0 || vector_last(&maker->pieces)->chain != chain)
                vector_push(&maker->pieces, (struct piece){.first_instruction = next, .chain = chain});
            vector_last(&maker->pieces)->instruction_count++;
        }
    }
    vector_push(&maker->first_piece, (uint32_t)maker->pieces.count);
    while (maker->first_group.count < chains.count)
        vector_push(&maker->first_group, NO_ID);
    id_map_deinit(&chains);
}

static void add_piece(struct run_maker *maker, uint32_t piece_id, uint64_t count)
{
    /* A longer search saves few rows, and would be quadratic in a large function. */
    enum { GROUPS_SEARCHED = 16 };
    const struct piece *piece = &maker->pieces.items[piece_id];
    uint32_t *first = &maker->first_group.items[piece->chain], id = *first;
    for (int searched = 0; id != NO_ID && maker->groups.items[id].count != count; searched++)
        id = searched < GROUPS_SEARCHED ? maker->groups.items[id].next_of_chain : NO_ID;
    if (id == NO_ID) {
        vector_push(
            &maker->groups,
            (struct piece_group){.count = count, .chain = piece->chain, .next_of_chain = *first, .last_member = NO_ID});
        id = *first = (uint32_t)maker->groups.count - 1;
    }
    struct piece_group *group = &maker->groups.items[id];
    vector_push(&maker->members, (struct group_member){piece_id, group->last_member});
    group->last_member = (uint32_t)maker->members.count - 1;
    group->instruction_count += piece->instruction_count;
    group->hash += hash_u64(hash_u64(piece_id));
}

static uint32_t run_of(struct run_maker *maker, const struct piece_group *group)
{
    uint32_t location = id_map_find(&maker->runs, group->hash);
    if (location != NO_ID)
        return location;
    AUTO_FREE uint32_t *parts = memory_resize(nullptr, group->instruction_count, sizeof *parts);
    uint32_t *start = parts + group->instruction_count;
    for (uint32_t id = group->last_member; id != NO_ID; id = maker->members.items[id].previous) {
        const struct piece *piece = &maker->pieces.items[maker->members.items[id].piece];
        start -= piece->instruction_count;
        memcpy(start, maker->replay->instructions.items + piece->first_instruction,
               piece->instruction_count * sizeof *parts);
    }
    location = profile_add_run(maker->replay->profile, parts, group->instruction_count);
    id_map_set(&maker->runs, group->hash, location);
    return location;
}

void run_maker_find_costs(struct run_maker *maker, const struct context_table *table, const struct context *context)
{
    maker->costs.count = maker->groups.count = maker->members.count = 0;
    const struct replay_function *function = table->edges.items[context->edge].entry->function;
    for (uint32_t page = 0; page < context->page_count; page++) {
        uint32_t first = table->cells.items[context->directory + page];
        for (uint32_t i = 0; first && i < PAGE_SLOTS; i++) {
            uint64_t count = context_cell_value(table, first + i);
            if (!count)
                continue;
            const uint32_t *pieces = &maker->first_piece.items[function->blocks.items[page * PAGE_SLOTS + i]];
            for (uint32_t piece = pieces[0]; piece < pieces[1]; piece++)
                add_piece(maker, piece, count);
        }
    }
    vector_for_each (group, &maker->groups) {
        maker->first_group.items[group->chain] = NO_ID;
        vector_push(&maker->costs, (struct run_cost){run_of(maker, group), group->count * group->instruction_count});
    }
}

void run_maker_deinit(struct run_maker *maker)
{
    vector_deinit(&maker->costs);
    vector_deinit(&maker->pieces);
    vector_deinit(&maker->first_piece);
    vector_deinit(&maker->groups);
    vector_deinit(&maker->members);
    vector_deinit(&maker->first_group);
    id_map_deinit(&maker->runs);
}
