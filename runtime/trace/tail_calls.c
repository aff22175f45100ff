/* Reads the x86-64 code after gcc's return hook, to see where a tail call will lead. */
#include "tail_calls.h"

#if !defined(__x86_64__)
#define hook_fentry nullptr /* Nothing calls this code. */
#endif

enum { CALL = 0xe8, JUMP = 0xe9, SHORT_JUMP = 0xeb, PUSH = 0x68, INDIRECT = 0xff, REX = 0x40 };
enum { INDIRECT_CALL = 2, INDIRECT_JUMP = 4 };
enum { MOST_JUMPS = 4, LONGEST_READ = 16 };

/* A walk along jumps, which change no register. */
struct walk {
    const uint8_t *code;
    uint64_t hook_sp;
    uint64_t slot; /* Where the last indirect jump found its target, or 0. */
};

/* The code may be where it can be run and not read, or the program may be about to crash. */
static bool can_read_code(const uint8_t *code)
{
    static uint64_t readable_pages[1024];
    for (uint64_t page = (uint64_t)code / SMALLEST_PAGE; page <= ((uint64_t)code + LONGEST_READ) / SMALLEST_PAGE;
         page++) {
        uint64_t *known = &readable_pages[page % ARRAY_COUNT(readable_pages)];
        if (LIKELY(page && __atomic_load_n(known, __ATOMIC_RELAXED) == page))
            continue;
        if (!is_readable(page * SMALLEST_PAGE))
            return false;
        __atomic_store_n(known, page, __ATOMIC_RELAXED);
    }
    return true;
}

/* A tail call can use only the registers that the hook has saved, in this order, under its return address. */
static bool add_register(const struct walk *walk, unsigned number, unsigned shift, uint64_t *sum)
{
    static const uint8_t order[16] = {1, 2, 3, 0, 0, 0, 4, 5, 6, 7, 8, 9};
    if (!order[number] || !walk->hook_sp)
        return false;
    *sum += ((const uint64_t *)walk->hook_sp)[-1 - order[number]] << shift;
    return true;
}

static int64_t take_displacement(const uint8_t **code, size_t size)
{
    int32_t value = (**code ^ 0x80) - 0x80;
    if (size == sizeof value)
        __builtin_memcpy(&value, *code, sizeof value);
    *code += size;
    return size ? value : 0;
}

/* `code` is at the operand. Reads what the program is about to. */
static bool follow_operand(struct walk *walk, const uint8_t *code, unsigned rex)
{
    enum { DIRECT = 3, HAS_INDEX = 4, NO_INDEX = 4, NO_BASE = 5 };
    unsigned mode = *code >> 6, base = *code++ & 7;
    bool has_index = mode != DIRECT && base == HAS_INDEX;
    uint64_t value = 0;
    if (has_index) {
        unsigned index = (*code >> 3 & 7) | (rex & 2) << 2;
        if (index != NO_INDEX && !add_register(walk, index, *code >> 6, &value))
            return false;
        base = *code++ & 7;
    }
    bool has_base = mode != 0 || base != NO_BASE;
    if (has_base && !add_register(walk, base | (rex & 1) << 3, 0, &value))
        return false;
    value += (uint64_t)take_displacement(&code, mode == 1 ? 1 : mode == 2 || !has_base ? 4 : 0);
    value += has_base || has_index ? 0 : (uint64_t)code;
    const uint8_t *target = mode == DIRECT ? (const uint8_t *)value : *(const uint8_t *const *)value;
    if (!can_read_code(target))
        return false;
    walk->slot = mode == DIRECT ? 0 : value;
    walk->code = target;
    return true;
}

/* Past endbr64, and the prefixes notrack, bnd and addr32, which a linker leaves when it makes a call direct. */
ALWAYS_INLINE const uint8_t *skip_landing(const uint8_t *code)
{
    if (code[0] == 0xf3 && code[1] == 0x0f && code[2] == 0x1e && code[3] == 0xfa)
        code += 4;
    return UNLIKELY(*code == 0x3e || *code == 0xf2 || *code == 0x67) ? code + 1 : code;
}

/* False, leaving the walk where it is, unless it is at a jump (or a call) whose target can be found. */
ALWAYS_INLINE bool follow_branch(struct walk *walk, bool is_call)
{
    const uint8_t *code = skip_landing(walk->code);
    unsigned rex = (*code & 0xf0) == REX ? *code++ : 0, opcode = *code++;
    if (opcode == INDIRECT && (*code >> 3 & 7) == (is_call ? INDIRECT_CALL : INDIRECT_JUMP))
        return follow_operand(walk, code, rex);
    if (is_call ? opcode != CALL : opcode != JUMP && opcode != SHORT_JUMP)
        return false;
    int64_t displacement = take_displacement(&code, opcode == SHORT_JUMP ? 1 : 4);
    walk->code = code + displacement;
    return true;
}

static void follow_jumps(struct walk *walk)
{
    for (int jumps = 0; jumps < MOST_JUMPS && follow_branch(walk, false); jumps++)
        continue;
}

static bool calls_entry_hook(struct walk walk)
{
    walk.code = skip_landing(walk.code);
    walk.code += walk.code[0] == 0x41 && walk.code[1] == 0x52 ? 2 : 0; /* A nested function's push %r10. */
    if (!follow_branch(&walk, true))
        return false;
    follow_jumps(&walk);
    return walk.code == (const uint8_t *)hook_fentry;
}

/* A cache of the functions that begin with the entry hook. Unloading a library changes every key. */
static uint64_t *traced_slot(const uint8_t *function)
{
    static uint64_t keys[4096];
    return &keys[(uint64_t)function / 16 % ARRAY_COUNT(keys)];
}

static uint64_t traced_key(const uint8_t *function)
{
    return (uint64_t)function + ((uint64_t)__atomic_load_n(&runtime.unloads, __ATOMIC_RELAXED) << 48);
}

enum tail_call tail_call_find(uint64_t site, uint64_t sp, uint64_t *slot)
{
    struct walk walk = {(const uint8_t *)site, sp};
    int jumps = 0;
    for (; jumps < MOST_JUMPS && follow_branch(&walk, false); jumps++)
        if (__atomic_load_n(traced_slot(walk.code), __ATOMIC_RELAXED) == traced_key(walk.code))
            return TAIL_CALL_TRACED;
    if (!jumps)
        return TAIL_CALL_NONE;
    if (calls_entry_hook(walk)) {
        __atomic_store_n(traced_slot(walk.code), traced_key(walk.code), __ATOMIC_RELAXED);
        return TAIL_CALL_TRACED;
    }
    const uint8_t *code = skip_landing(walk.code);
    *slot = walk.slot;
    return walk.slot && code[0] == PUSH && *skip_landing(code + 5) == JUMP ? TAIL_CALL_UNBOUND : TAIL_CALL_NONE;
}

bool tail_call_was_traced(uint64_t slot)
{
    struct walk walk = {is_readable(slot) ? *(const uint8_t *const *)slot : nullptr};
    if (!is_readable((uint64_t)walk.code))
        return false;
    follow_jumps(&walk);
    return calls_entry_hook(walk);
}
