/* Code for hand-made traces. Labels that are not functions mark where blocks begin and end. */
        .syntax unified
        .macro function name
        .global \name
        .type \name, %function
\name:
        .endm

#ifdef KERNEL
function k_entry
        b k_leave
k_leave:
        ldm sp!, {r0-r12, pc}^
k_end:
#else
function _start
        mov lr, pc
        bx r3
after_call:
        svc 0
after_svc:
        .size _start, . - _start

function spin
        b spin
        .size spin, . - spin

function handler
        bx lr
        .size handler, . - handler

        .thumb
function thumb
        push {r4, lr}
        movw r0, #0xe8e8 /* Its second half is no instruction of its own. */
thumb_split:
        bl thumb_leaf
thumb_back:
        pop {r4, pc}
        .size thumb, . - thumb

function thumb_leaf
        bx lr
thumb_end:
        .size thumb_leaf, . - thumb_leaf
#endif
