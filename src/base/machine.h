/* The instruction sets that Sonde knows. The values are stored in .sonde files: add only at the end. */
#pragma once
#include <stdint.h>

enum isa : uint8_t {
    ISA_UNKNOWN,
    ISA_X86_64,
    ISA_X86_32,
    ISA_X86_16,
    ISA_AARCH64,
    ISA_ARM,
    ISA_THUMB,
    ISA_RISCV64,
    ISA_COUNT,
};

#if defined(__x86_64__)
#define ISA_HOST ISA_X86_64
#elif defined(__aarch64__)
#define ISA_HOST ISA_AARCH64
#else
#error "Sonde runs on x86-64 and AArch64"
#endif
