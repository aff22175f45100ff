/* Says what an instruction is: its text, class and extension. One thread at a time may use a describer. */
#pragma once
#include "base/error.h"
#include "isa/isa.h"

/* What an instruction mainly does. One that computes with an operand in memory counts as computing. */
enum instruction_class : uint8_t {
    CLASS_UNKNOWN,
    CLASS_LOAD,
    CLASS_STORE,
    CLASS_MOVE, /* Between registers, or of a constant into one. */
    CLASS_BRANCH,
    CLASS_CALL,
    CLASS_RETURN,
    CLASS_INTEGER,
    CLASS_SCALAR_FLOAT,
    CLASS_VECTOR,
    CLASS_ATOMIC, /* Fences too. */
    CLASS_STRING,
    CLASS_PREFETCH,
    CLASS_SYSTEM,
    CLASS_NOP, /* Hints and landing pads too. */
    CLASS_COUNT,
};

struct instruction {
    struct instruction_flow flow;
    char mnemonic[32]; /* Lower case. Empty when only the class and extension are known. */
    char text[128];    /* Intel syntax on x86. Empty when the mnemonic is. */
    const char *extension;
    uint64_t operand_address; /* Of an x86 operand relative to rip; otherwise 0. */
    uint16_t vector_bits;     /* For CLASS_VECTOR; 0 when the width depends on the CPU. */
    enum instruction_class class;
    bool is_arithmetic; /* It computes a value: no shuffle, and no comparison that only sets flags. */
    bool is_float;
};

/* Zero-initialise it. */
struct describer {
    size_t arm, aarch64; /* Capstone's handles, opened on first use. */
    struct error *error; /* Why Capstone is not there, once it was needed. */
    /* The Thumb IT block that the last instruction left open, which gives the next its condition. */
    struct it_block {
        uint8_t code[2 + 4 * 4];
        uint8_t size, remaining;
        uint64_t next_address;
    } it_block;
};

struct instruction_bytes {
    enum isa isa;
    struct bytes code;
    uint64_t address;
    const char *disassembly; /* The emulator's text, which stands in where Sonde has no decoder; may be null. */
};

/* False when the bytes are no known instruction; `flow` is still right if its size is not 0. */
bool isa_describe(struct describer *describer, const struct instruction_bytes *input, struct instruction *out);
void describer_deinit(struct describer *describer);

/* "load", "scalar float", "vector 256-bit". */
const char *instruction_class_name(const struct instruction *instruction);
