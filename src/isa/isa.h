/* Decodes one instruction of any CPU that Sonde knows. Both functions may run on several threads at once. */
#pragma once
#include "base/cursor.h"
#include "base/machine.h"

#define ISA_MAX_INSTRUCTION_SIZE 15

enum flow_kind {
    FLOW_NEXT,
    FLOW_JUMP,
    FLOW_CALL,
    FLOW_RETURN,
    FLOW_SYSTEM_CALL,      /* Also software interrupts and breakpoints. */
    FLOW_INTERRUPT_RETURN, /* iret, eret, movs pc, lr and the like. */
};

/* What an instruction does to the flow of control. */
struct instruction_flow {
    uint64_t target; /* If `direct`. Never has the Thumb bit set. */
    uint8_t size;
    uint8_t kind; /* enum flow_kind */
    bool direct;
    bool conditional; /* A Thumb instruction inside an IT block is conditional without saying so. */
    bool repeats;     /* An x86 string instruction with a rep prefix. */
};

/* Needs no Capstone, allocates nothing and does no I/O, so the QEMU plugin links it too.
 * False when `code` is cut short or, on x86, is no instruction. */
bool isa_decode_flow(enum isa isa, struct bytes code, uint64_t address, struct instruction_flow *out);
