/* Each tells hear_call, then jumps to the real function, which finds the stack and its arguments as they were. */
#include "assembly.h"
#include "interposed.h"

    .set next_index, 0

.macro INTERPOSE name
FUNCTION \name, default
#if defined(__x86_64__)
    SAVE rdi, rsi, rdx
    mov $next_index, %esi
    lea 32(%rsp), %rdx
    mov 24(%rsp), %rcx
    call hear_call
    RESTORE rdx, rsi, rdi
    jmp *%rax
#else
    stp x0, x1, [sp, -32]!
    .cfi_adjust_cfa_offset 32
    str x30, [sp, 16]
    .cfi_offset x30, -16
    mov x1, next_index
    add x2, sp, 32
    mov x3, x30
    bl hear_call
    mov x16, x0
    ldr x30, [sp, 16]
    ldp x0, x1, [sp], 32
    .cfi_adjust_cfa_offset -32
    .cfi_restore x30
    br x16
#endif
END_FUNCTION \name
    .set next_index, next_index + 1
.endm

#define DEFINE(name, effect) INTERPOSE name;
INTERPOSED_FUNCTIONS(DEFINE)
