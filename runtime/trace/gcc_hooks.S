/* gcc's own hooks, linked into each module that calls them. Hidden, they are reached without the PLT, whose resolver
 * would overwrite registers. They do nothing until the runtime, if there is one, aims them at itself. */
#include "assembly.h"

#if defined(__x86_64__)

FUNCTION __fentry__
    jmp *targets(%rip)
END_FUNCTION __fentry__

FUNCTION __return__
    jmp *targets + 8(%rip)
do_nothing:
    ret
END_FUNCTION __return__

/* Without the runtime this reaches the C library's hook, which is empty. */
FUNCTION sonde_find_hooks_
    mov $REQUEST_GCC_HOOKS, %edi
    lea targets(%rip), %rsi
    jmp __cyg_profile_func_enter@PLT
END_FUNCTION sonde_find_hooks_

    .data
    .p2align 3
targets:
    .quad do_nothing, do_nothing

    .section .init_array.00000, "aw"
    .p2align 3
    .quad sonde_find_hooks_

#endif
