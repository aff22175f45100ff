/* Reads the guest's registers. QEMU before 9.0 has no call for that, and the later one costs many times a block.
 *
 * Generated code keeps the address of the CPU's state in one host register, the state has always begun with the
 * general registers, and they are up to date when a block starts. Each process checks this on its first block. */
#include "plugin.h"

#include <unwind.h>

/* By DWARF number. */
#ifdef __x86_64__
constexpr int STATE_REGISTER = 6; /* rbp */
#else
constexpr int STATE_REGISTER = 19; /* x19 */
#endif

struct search {
    uintptr_t return_address;
    const uint8_t *state;
};

static _Unwind_Reason_Code examine_frame(struct _Unwind_Context *frame, void *context)
{
    struct search *search = context;
    if (_Unwind_GetIP(frame) != search->return_address)
        return _URC_NO_REASON;
    search->state = (const uint8_t *)_Unwind_GetGR(frame, STATE_REGISTER);
    return _URC_END_OF_STACK;
}

const uint32_t *registers_sp(const uint8_t *state)
{
    static const size_t offsets[ISA_COUNT] = {
        [ISA_X86_64] = 4 * 8,  [ISA_X86_32] = 4 * 4, [ISA_ARM] = 13 * 4, [ISA_AARCH64] = 16 * 4 + 31 * 8,
        [ISA_RISCV64] = 2 * 8,
    };
    return (const uint32_t *)(state + offsets[plugin.isa]);
}

/* A Cortex-M leaves reset with all ones in its link register. A program starts with argc, then argv, on its stack. */
static bool looks_like_start(const uint8_t *state)
{
    if ((uintptr_t)state < 4096 || !guest_memory((uintptr_t)state - plugin.guest_base, 512))
        return false;
    const uint32_t *slot = registers_sp(state);
    if (plugin.is_firmware)
        return slot[1] == UINT32_MAX;
    uint64_t word_size = plugin.is_32_bit ? 4 : 8, sp = plugin.is_32_bit ? *slot : id_pair(slot[1], slot[0]);
    uint64_t argc, last, end;
    return guest_word(sp, &argc) && argc > 0 && argc < INT_MAX && guest_word(sp + argc * word_size, &last) &&
           guest_word(sp + (argc + 1) * word_size, &end) && last > sp && end == 0;
}

const uint8_t *registers_find_state(void *return_address)
{
    static bool checked;
    struct search search = {.return_address = (uintptr_t)return_address};
    _Unwind_Backtrace(examine_frame, &search);
    if (!search.state || (!checked && !looks_like_start(search.state))) {
        plugin.channel->outcome = PLUGIN_FINDS_NO_REGISTERS;
        _exit(EXIT_FAILURE);
    }
    checked = true;
    return search.state;
}

/* The sizes and bytes of most blocks show their mode. For the rest it takes the CPU's Thumb flag, whose place differs
 * between versions: it is the byte after the registers that has always agreed with the blocks that left no doubt.
 * QEMU translates one block at a time in user mode. */
bool registers_is_thumb(uint64_t address, struct bytes sizes, const uint8_t *code)
{
    enum { FIRST_CANDIDATE = 16 * 4 + 32 * 8 + 8, FIRST_WIDE_HIGH_BYTE = 0xe8 };
    static uint64_t candidates = UINT64_MAX;
    static bool seen[2], latest;

    bool is_thumb = address % 4 || memchr(sizes.data, 2, sizes.size), is_arm = false;
    for (size_t i = 0; !is_thumb && i < sizes.size; i++)
        is_arm |= code[4 * i + 1] < FIRST_WIDE_HIGH_BYTE;
    const uint8_t *state = stream_cpu_state();
    if (!is_thumb && !is_arm) {
        bool knows_flag = state && seen[false] && seen[true] && candidates;
        return knows_flag ? state[FIRST_CANDIDATE + __builtin_ctzll(candidates)] : latest;
    }
    for (unsigned i = 0; state && i < 64; i++)
        if (state[FIRST_CANDIDATE + i] != is_thumb)
            candidates &= ~(UINT64_C(1) << i);
    seen[is_thumb] |= state != nullptr;
    return latest = is_thumb;
}
