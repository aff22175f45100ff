/* What one instruction of any CPU that Sonde knows does to the flow of control. Safe on any thread.
 * The files flow*.c need only Zydis, allocate nothing and do no I/O. */
#pragma once
#include "base/cursor.h"
#include "base/machine.h"

constexpr int ISA_MAX_INSTRUCTION_SIZE = 15;

enum flow_kind : uint8_t {
    FLOW_NEXT, /* Also the 16- and 32-bit x86 call to the next instruction, which only fetches its address. */
    FLOW_JUMP,
    FLOW_CALL,
    /* By the CPU's conventions. Code may also return with an indirect FLOW_JUMP, as in Thumb's `pop {r3}; bx r3`. */
    FLOW_RETURN,
    FLOW_SYSTEM_CALL,      /* Also software interrupts and breakpoints. */
    FLOW_INTERRUPT_RETURN, /* iret, eret, movs pc, lr and the like. Cortex-M uses a plain return. */
};

struct instruction_flow {
    uint64_t target; /* If `direct`. Never has the Thumb bit set. */
    uint8_t size;
    enum flow_kind kind;
    bool direct;
    bool conditional; /* A Thumb instruction inside an IT block is conditional without saying so. */
    bool repeats;     /* An x86 string instruction with a rep prefix. */
    bool links_next;  /* ARM's `mov lr, pc`: if the next instruction is a FLOW_JUMP, it is a call. */
};

/* False when `code` is cut short or, on x86, is no instruction. Code is little-endian, and the two halves of an old
 * Thumb `bl` are one instruction. */
bool isa_decode_flow(enum isa isa, struct bytes code, uint64_t address, struct instruction_flow *out);
