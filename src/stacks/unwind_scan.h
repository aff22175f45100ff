/* Reads machine code to learn what unwind tables do not say: whether a frame pointer can be believed at some
 * instruction, and whether an address is one that a call would leave. Safe on any thread. */
#pragma once
#include "stacks/unwind_cpu.h"

/* Some code, and the address of its first byte. */
struct code_window {
    uint64_t address;
    struct bytes bytes;
};

static inline struct bytes code_from(struct code_window code, uint64_t address)
{
    return bytes_slice(code.bytes, address - code.address, UINT64_MAX);
}

static inline bool code_matches(struct code_window code, uint64_t address, const char *pattern, size_t size)
{
    return bytes_equal(bytes_slice(code_from(code, address), 0, size), (struct bytes){(const uint8_t *)pattern, size});
}

#define CODE_MATCHES(code, address, literal) code_matches(code, address, literal, sizeof(literal) - 1)

enum frame_shape {
    SHAPE_UNKNOWN,
    SHAPE_FRAMELESS,       /* The return address is at sp + offset, or in the link register; fp is the caller's. */
    SHAPE_MAYBE_FRAMELESS, /* The same, if an indirect jump that was met leaves the function. */
    SHAPE_FRAMED,          /* The frame pointer is this function's. */
    SHAPE_FRAMED_IF_AT,    /* The same, if it equals sp + offset. */
    SHAPE_MAKES_CALLS,     /* It is no leaf, so it has a frame of some kind. */
    SHAPE_IRREGULAR,       /* It uses fp for something else, or restores sp in a way of its own. */
};

struct frame_scan {
    enum frame_shape shape;
    int32_t offset;
};

/* Follows the code from `pc` towards its return. `after_call` says that `pc` is a return address.
 * `function_end` is 0 when unknown. */
struct frame_scan scan_x86_frame(const struct unwind_cpu *cpu, struct code_window code, uint64_t pc, bool after_call,
                                 uint64_t function_end);
struct frame_scan scan_aarch64_frame(struct code_window code, uint64_t pc);
/* Follows a function from its start, to find fp - sp at `pc`. False unless that is the same at each call. */
bool scan_x86_frame_size(const struct unwind_cpu *cpu, struct code_window function, uint64_t pc, int32_t *size);

bool scan_follows_call(const struct unwind_cpu *cpu, struct code_window code, uint64_t address);
/* Whether `address` lies in straight code from `entry` that calls and never returns, as a program's entry stub does. */
bool scan_is_in_entry_stub(const struct unwind_cpu *cpu, struct code_window code, uint64_t entry, uint64_t address);
/* Whether the code at `address` only asks the kernel to return from a signal handler. If so, the interrupted
 * registers lie at sp + `*context_offset`. */
bool scan_signal_return(const struct unwind_cpu *cpu, struct code_window code, uint64_t address,
                        int32_t *context_offset);
/* Whether it is code that a runtime is known to give a new fiber as the return address. */
bool scan_is_fiber_exit(const struct unwind_cpu *cpu, struct code_window code, uint64_t address);
