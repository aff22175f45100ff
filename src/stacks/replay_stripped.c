/* Functions in code that no symbol or unwind range covers, as in a stripped ARM program. A function begins where a call
 * lands, or where nothing known leads, and takes in what its branches reach. */
#include "stacks/replay_internal.h"

/* In `inferred_blocks`; above the id of any block. */
constexpr uint32_t OWN_ENTRY = NO_ID - 1;

static uint64_t key_of(const struct replay_block *block, uint64_t address)
{
    return hash_pair(block->code.module, address - module_base(block->code.module));
}

/* The first block of its function. */
static const struct replay_block *find_entry(const struct replay *replay, const struct replay_block *block)
{
    uint32_t id = id_map_find(&replay->inferred_blocks, block->address);
    return id < block->id ? replay->blocks.items[id] : block;
}

uint32_t replay_infer_function(struct replay *replay, const struct replay_block *block, bool is_conditional)
{
    const struct replay_block *entry = find_entry(replay, block);
    id_map_set(&replay->inferred_blocks, block->address, entry->id);
    uint64_t address = block->address;
    for (size_t i = 0; i < block->instruction_count; address += block->code.sizes.data[i++]) {
        id_map_intern(&replay->inferred_entries, key_of(block, address), (uint32_t)entry->address);
        id_map_intern(&replay->inferred_blocks, address, entry->id);
    }
    if (block->instruction_count) /* Where a return address is looked up. */
        id_map_intern(&replay->inferred_entries, key_of(block, block->end - 1), (uint32_t)entry->address);

    bool may_go_on = is_conditional || (block->flow != FLOW_JUMP && block->flow != FLOW_RETURN);
    if (may_go_on)
        id_map_intern(&replay->inferred_blocks, block->end, entry->id);
    if (block->direct && block->flow == FLOW_JUMP && (is_conditional || block->target >= entry->address))
        id_map_intern(&replay->inferred_blocks, block->target, entry->id);
    return ~entry->id;
}

void replay_infer_callee(struct replay *replay, const struct replay_block *call)
{
    /* What follows a call that never returns, or ends a tail call, is another function after all. */
    if (call->target != call->end && id_map_find(&replay->inferred_blocks, call->target) != NO_ID &&
        id_map_find(&replay->inferred_entries, key_of(call, call->target)) == NO_ID)
        id_map_set(&replay->inferred_blocks, call->target, OWN_ENTRY);
}
