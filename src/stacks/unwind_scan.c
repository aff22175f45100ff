#include "stacks/unwind_scan.h"

#include "isa/isa.h"

enum { LONGEST_X86_CALL = 7, LONGEST_ENTRY_STUB = 48, AARCH64_SCAN_LENGTH = 256 };

static bool call_of_size_ends_at(const struct unwind_cpu *cpu, struct code_window code, uint64_t address, size_t size)
{
    struct bytes bytes = bytes_slice(code_from(code, address - size), 0, size);
    if (bytes.size != size || (!cpu->has_link_register && bytes.data[0] != 0xff))
        return false;
    struct instruction_flow flow;
    return isa_decode_flow(cpu->isa, bytes, address - size, &flow) && flow.size == size && flow.kind == FLOW_CALL;
}

bool scan_follows_call(const struct unwind_cpu *cpu, struct code_window code, uint64_t address)
{
    if (cpu->has_link_register)
        return address % 4 == 0 && call_of_size_ends_at(cpu, code, address, 4);
    if (CODE_MATCHES(code, address - 5, "\xe8"))
        return true;
    for (size_t size = 2; size <= LONGEST_X86_CALL; size++)
        if (call_of_size_ends_at(cpu, code, address, size))
            return true;
    return false;
}

bool scan_is_in_entry_stub(const struct unwind_cpu *cpu, struct code_window code, uint64_t entry, uint64_t address)
{
    bool calls = false;
    uint64_t next = entry;
    struct instruction_flow flow;
    for (size_t i = 0; i < LONGEST_ENTRY_STUB && isa_decode_flow(cpu->isa, code_from(code, next), next, &flow); i++) {
        next += flow.size;
        calls |= flow.kind == FLOW_CALL;
        if (flow.kind == FLOW_RETURN)
            return false;
        bool halts = !cpu->has_link_register && CODE_MATCHES(code, next - flow.size, "\xf4");
        if (halts || (flow.kind == FLOW_JUMP && !flow.conditional))
            break;
    }
    return calls && address - entry < next - entry;
}

#define CODE(literal) literal, sizeof(literal) - 1

bool scan_signal_return(const struct unwind_cpu *cpu, struct code_window code, uint64_t address,
                        int32_t *context_offset)
{
    /* Each loads the number of sigreturn or rt_sigreturn, and makes the system call. */
    static const struct {
        enum isa isa;
        const char *code;
        uint8_t size, call_offset;
        int16_t context_offset;
    } stubs[] = {
        {ISA_X86_64, CODE("\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"), 7, 40},
        {ISA_X86_64, CODE("\xb8\x0f\x00\x00\x00\x0f\x05"), 5, 40},
        {ISA_X86_32, CODE("\xb8\xad\x00\x00\x00\xcd\x80"), 5, 160},
        {ISA_X86_32, CODE("\x58\xb8\x77\x00\x00\x00\xcd\x80"), 0, 4}, /* It first pops the signal's number. */
        {ISA_X86_32, CODE("\xb8\x77\x00\x00\x00\xcd\x80"), 5, 0},
        {ISA_AARCH64, CODE("\x68\x11\x80\xd2\x01\x00\x00\xd4"), 4, 304},
    };
    for (size_t i = 0; i < ARRAY_COUNT(stubs); i++) {
        *context_offset = stubs[i].context_offset;
        if (stubs[i].isa == cpu->isa &&
            (code_matches(code, address, stubs[i].code, stubs[i].size) ||
             code_matches(code, address - stubs[i].call_offset, stubs[i].code, stubs[i].size)))
            return true;
    }
    return false;
}

bool scan_is_fiber_exit(const struct unwind_cpu *cpu, struct code_window code, uint64_t address)
{
    if (cpu->isa == ISA_X86_32) /* The tail of glibc's makecontext: lea (%esp,%ebx,4), %esp */
        return CODE_MATCHES(code, address, "\x8d\x24\x9c");
    /* Go's goexit: nop; call goexit1; nop */
    return cpu->isa == ISA_X86_64 && CODE_MATCHES(code, address - 1, "\x90\xe8") &&
           CODE_MATCHES(code, address + 5, "\x90\xcc");
}

/* The frame record is always x29 and x30 as a pair, so whichever use of it comes first tells which side of the
 * prologue or the epilogue this is. */
struct frame_scan scan_aarch64_frame(struct code_window code, uint64_t pc)
{
    struct instruction_flow flow;
    for (size_t i = 0; i < AARCH64_SCAN_LENGTH && isa_decode_flow(ISA_AARCH64, code_from(code, pc), pc, &flow); i++) {
        uint32_t word = cursor_u32(&(struct cursor){.input = code_from(code, pc)});
        bool moves_record = (word & 0xfe007fff) == 0xa8007bfd; /* ldp or stp x29, x30, [sp ...] */
        bool sets_fp = (word & 0xffc003ff) == 0x910003fd;      /* add x29, sp, #n */
        if (moves_record && word & 1u << 22)
            return (struct frame_scan){SHAPE_FRAMED};
        if (moves_record || sets_fp || flow.kind == FLOW_RETURN)
            return (struct frame_scan){SHAPE_FRAMELESS};
        if (flow.kind == FLOW_CALL)
            return (struct frame_scan){SHAPE_MAKES_CALLS};
        if (flow.kind == FLOW_JUMP && !flow.direct) {
            unsigned target_register = word >> 5 & 31; /* Stubs and tail calls jump through x16 or x17. */
            return (struct frame_scan){target_register == 16 || target_register == 17 ? SHAPE_FRAMELESS
                                                                                      : SHAPE_UNKNOWN};
        }
        pc = flow.kind == FLOW_JUMP && !flow.conditional ? flow.target : pc + flow.size;
    }
    return (struct frame_scan){SHAPE_UNKNOWN};
}
