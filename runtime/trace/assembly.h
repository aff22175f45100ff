/* What the assembly files share, with each other and with C. */
#pragma once

/* Passed to the entry hook, like the requests of sonde.h, with two pointers for it to aim at gcc's own hooks. */
#define REQUEST_GCC_HOOKS 6
/* See tail_calls.h. */
#define TAIL_CALL_MARK 1

#ifdef __ASSEMBLER__
/* clang-format off */
.macro FUNCTION name, visibility=hidden
    .text
    .p2align 4
    .globl \name
    .ifc \visibility, hidden
    .hidden \name
    .endif
    .type \name, %function
\name:
    .cfi_startproc
.endm

.macro END_FUNCTION name
    .cfi_endproc
    .size \name, . - \name
.endm

.macro ALIAS name, function
    .globl \name
    .hidden \name
    .set \name, \function
.endm

#if defined(__x86_64__)
.macro SAVE registers:vararg
    .irp register, \registers
    push %\register
    .cfi_adjust_cfa_offset 8
    .endr
.endm

.macro RESTORE registers:vararg
    .irp register, \registers
    pop %\register
    .cfi_adjust_cfa_offset -8
    .endr
.endm
#endif

.section .note.GNU-stack, "", %progbits
/* clang-format on */
#endif
