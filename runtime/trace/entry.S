/* What the runtime needs that C cannot say. */
#include "assembly.h"

#if defined(__x86_64__)

/* For calibration. It reaches the hooks as gcc_hooks.S does. */
FUNCTION empty_function_with_fentry
    call 1f
    call 2f
    ret
1:  jmp *hook_addresses(%rip)
2:  jmp *hook_addresses + 8(%rip)
END_FUNCTION empty_function_with_fentry

    .section .data.rel.ro, "aw"
    .p2align 3
hook_addresses:
    .quad hook_fentry, hook_return

#define XSAVE_X87_TO_AVX512 0xe7
#define XSAVE_SIZE 2688
#define XSAVE_HEADER 512

FUNCTION call_saving_vectors
    SAVE rbp
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    sub $XSAVE_SIZE, %rsp
    and $-64, %rsp
    mov %rdi, %r11
    mov %rsi, %rdi
    test %dl, %dl
    jz 1f
    .irp word, 0, 1, 2, 3, 4, 5, 6, 7
    movq $0, XSAVE_HEADER + 8 * \word(%rsp)
    .endr
    mov $XSAVE_X87_TO_AVX512, %eax
    xor %edx, %edx
    xsave (%rsp)
    call *%r11
    mov $XSAVE_X87_TO_AVX512, %eax
    xor %edx, %edx
    xrstor (%rsp)
    jmp 2f
1:  fxsave (%rsp)
    call *%r11
    fxrstor (%rsp)
2:  leave
    .cfi_def_cfa %rsp, 8
    ret
END_FUNCTION call_saving_vectors

#else

/* Each hook passes on its caller's stack pointer, address and frame pointer. */
.macro HOOK name, alias, body
FUNCTION \name, default
    mov x2, sp
    mov x3, x30
    mov x4, x29
    b \body
END_FUNCTION \name
ALIAS \alias, \name
.endm

HOOK __cyg_profile_func_enter, hook_enter, hook_enter_portably
HOOK __cyg_profile_func_exit, hook_exit, hook_exit_portably

#endif
