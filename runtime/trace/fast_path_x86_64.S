/* The hooks on x86-64: fast_path.c by hand, which explains the steps. A compiler needs twice the registers, and gcc's
 * own hooks must save every one that they use. Whatever cannot be finished here starts again there. */
#include "assembly.h"
#include "offsets.h"

#if defined(__x86_64__)

#define RET 0xc3

/* `saved` is the size of the registers that the hook has pushed. gcc's own hooks push five; the others, none. */
.macro BEGIN_HOOK name, visibility, saved, lane, frame
    .text
    .p2align 6
FUNCTION \name, \visibility
    .if \saved
    SAVE rax, rcx, rdx, rsi, rdi
    .endif
    mov this_thread@gottpoff(%rip), %rax
    mov %fs:THREAD_GATE(%rax), %rdx
    cmp process_page + PAGE_EPOCH(%rip), %rdx
    jne .Lclosed_\name
    mov %rsp, %fs:THREAD_GATE(%rax)
    mov %fs:THREAD_LANE(%rax), \lane
    mov LANE_TOP(\lane), \frame
.endm

.macro OPEN_GATE lane
    mov this_thread@gottpoff(%rip), %rax
    mov LANE_OPEN_GATE(\lane), %rdx
    mov %rdx, %fs:THREAD_GATE(%rax)
.endm

.macro FINISH saved, lane
    OPEN_GATE \lane
    .if \saved
    .cfi_remember_state
    RESTORE rdi, rsi, rdx, rcx, rax
    ret
    .cfi_restore_state
    .else
    ret
    .endif
.endm

/* Passes on the caller's stack pointer, address and frame pointer. */
.macro END_HOOK name, saved, lane, slowly
.Lgive_up_\name:
    OPEN_GATE \lane
.Lclosed_\name:
    lea \saved + 8(%rsp), %rdx
    mov -8(%rdx), %rcx
    .if \saved
    SAVE r8, r9, r10, r11
    xor %edi, %edi
    mov (%rdx), %rsi
    call \slowly
    RESTORE r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
    ret
    .else
    mov %rbp, %r8
    jmp \slowly
    .endif
END_FUNCTION \name
.endm

.macro READ_COUNTER
    rdtsc
    shl $TIME_SHIFT + 32, %rdx
    shl $TIME_SHIFT, %rax
    or %rdx, %rax
.endm

/* With the entry in rax and the distance in rcx. */
.macro CHECK_ENTRY frame, mismatch
    cmp CACHED_SITE(%rax), %rdx
    jne \mismatch
    mov FRAME_NODE - FRAME_SIZE(\frame), %edx
    cmp CACHED_PARENT(%rax), %edx
    jne \mismatch
    movslq CACHED_DISTANCE(%rax), %rdx
    cmp %rdx, %rcx
    jne \mismatch
.endm

.macro ENTER_HOOK name, visibility, saved, lane, frame, cost
BEGIN_HOOK \name, \visibility, \saved, \lane, \frame
    add $FRAME_SIZE, \frame
    cmp LANE_LIMIT(\lane), \frame
    jae .Lgive_up_\name
    lea \saved + 8(%rsp), %rdx
    mov %rdx, FRAME_SP(\frame)
    .if \saved
    mov \saved + 8(%rsp), %rax
    movq $0, FRAME_FUNCTION(\frame)
    mov %rax, FRAME_CALL_SITE(\frame)
    .else
    mov %rdi, FRAME_FUNCTION(\frame)
    mov %rsi, FRAME_CALL_SITE(\frame)
    .endif
    mov FRAME_SP - FRAME_SIZE(\frame), %rcx
    sub %rdx, %rcx
    mov \saved(%rsp), %rdx
    mov %rdx, FRAME_SITE(\frame)
    imul $CACHE_PARENT_FACTOR, FRAME_NODE - FRAME_SIZE(\frame), %eax
    add %edx, %eax
    add %ecx, %eax
    add %eax, %eax
    and LANE_CACHE_MASK(\lane), %eax
    add LANE_CACHE(\lane), %rax
    CHECK_ENTRY \frame, .Lsecond_\name
.Lfound_\name:
    mov CACHED_CFA_OFFSET(%rax), %edx
    lea \saved + 8(%rsp, %rdx), %rdx
    mov %rdx, FRAME_CFA(\frame)
    mov CACHED_NODE(%rax), %rdx /* And the flags and depth after it. */
    mov %rdx, FRAME_NODE(\frame)
    cmpb $0, CACHED_FLAGS(%rax)
    jne 1f
    mov %edx, %ecx
    mov runtime + RUNTIME_BASE(%rip), %rax
    incq NODE_CALLS(%rax, %rcx, 8)
    cmpb $0, runtime + RUNTIME_TIMED(%rip)
    jne .Ltimed_\name
1:  mov \frame, LANE_TOP(\lane)
    FINISH \saved, \lane

    .p2align 4
.Ltimed_\name:
    movq $0, FRAME_CHILDREN(\frame)
    mov \cost + COST_INNER(\lane), %ecx
    sub LANE_DEDUCTED(\lane), %rcx
    READ_COUNTER
    mov %rax, FRAME_WALL_START(\frame)
    add %rcx, %rax
    mov %rax, FRAME_START(\frame)
    mov \frame, LANE_TOP(\lane)
    FINISH \saved, \lane

.Lsecond_\name:
    mov \saved(%rsp), %rdx
    add $CACHED_SIZE, %rax
    CHECK_ENTRY \frame, .Lgive_up_\name
    jmp .Lfound_\name
END_HOOK \name, \saved, \lane, hook_enter_portably
.endm

/* Checks the call's time, in rax, against two extremes of the node in rcx. They rarely move. */
.macro CHECK_EXTREMES label, min, max
    cmp \min(%rcx), %rax
    jl .Lnew_\label
    cmp \max(%rcx), %rax
    jg .Lnew_\label
.Lchecked_\label:
.endm

.macro MOVE_EXTREMES label, min, max
.Lnew_\label:
    cmp \min(%rcx), %rax
    jge 1f
    mov %rax, \min(%rcx)
1:  cmp \max(%rcx), %rax
    jle .Lchecked_\label
    mov %rax, \max(%rcx)
    jmp .Lchecked_\label
.endm

.macro EXIT_HOOK name, visibility, saved, lane, frame, cost
BEGIN_HOOK \name, \visibility, \saved, \lane, \frame
    mov FRAME_SP(\frame), %rax
    .if \saved
    /* Tail calls, and returns from them, are left to C. */
    mov \saved(%rsp), %rdx
    cmpb $RET, (%rdx)
    jne .Lgive_up_\name
    cmpq $0, FRAME_FUNCTION(\frame)
    .else
    cmp (%rsp), %rsi
    cmove FRAME_CFA(\frame), %rax
    cmp FRAME_FUNCTION(\frame), %rdi
    .endif
    jne .Lgive_up_\name
    lea \saved + 8(%rsp), %rdx
    cmp %rax, %rdx
    jne .Lgive_up_\name
    .if \saved
    testb $TAIL_CALL_MARK, FRAME_SP - FRAME_SIZE(\frame)
    jnz .Lgive_up_\name
    .endif
    movzbl FRAME_FLAGS(\frame), %eax
    or runtime + RUNTIME_TIMED(%rip), %al
    jnz .Lmore_\name
.Lpop_\name:
    sub $FRAME_SIZE, \frame
    mov \frame, LANE_TOP(\lane)
    FINISH \saved, \lane

    .p2align 4
.Lmore_\name:
    cmpb $0, FRAME_FLAGS(\frame)
    jne .Lflagged_\name
    decq LANE_CALLS_UNTIL_CALIBRATION(\lane)
    js .Lgive_up_\name
    READ_COUNTER
    cmpq $0, LANE_SPANS(\lane)
    jne .Lspan_\name
.Lbook_\name:
    lea -FRAME_SIZE(\frame), %rdx
    mov %rdx, LANE_TOP(\lane)
    sub LANE_DEDUCTED(\lane), %rax
    sub FRAME_START(\frame), %rax
    mov \cost + COST_WHOLE(\lane), %edx
    add %rdx, LANE_DEDUCTED(\lane)
    add %rax, FRAME_CHILDREN - FRAME_SIZE(\frame)
    mov FRAME_NODE(\frame), %ecx
    shl $3, %rcx
    add runtime + RUNTIME_BASE(%rip), %rcx
    CHECK_EXTREMES total_\name, NODE_TOTAL_MIN, NODE_TOTAL_MAX
    sub FRAME_CHILDREN(\frame), %rax
    add %rax, NODE_SELF(%rcx)
    CHECK_EXTREMES self_\name, NODE_SELF_MIN, NODE_SELF_MAX
    FINISH \saved, \lane
    MOVE_EXTREMES total_\name, NODE_TOTAL_MIN, NODE_TOTAL_MAX
    MOVE_EXTREMES self_\name, NODE_SELF_MIN, NODE_SELF_MAX

.Lspan_\name:
    mov runtime + RUNTIME_BASE(%rip), %rcx
    mov %rax, %rdx
    sub FRAME_WALL_START(\frame), %rdx
    cmp SETTINGS_MIN_SPAN(%rcx), %rdx
    jb .Lbook_\name
    mov LANE_SPANS(\lane), %rcx
    mov SPANS_COUNT(%rcx), %edx
    cmp $SPANS_CAPACITY, %edx
    jae .Lgive_up_\name
    imul $SPAN_SIZE, %edx, %edx
    add %rdx, %rcx
    mov FRAME_WALL_START(\frame), %rdx
    mov %rdx, SPANS_FIRST_START(%rcx)
    mov %rax, SPANS_FIRST_END(%rcx)
    mov FRAME_NODE(\frame), %edx
    mov %edx, SPANS_FIRST_NODE(%rcx)
    mov LANE_SPANS(\lane), %rcx
    incl SPANS_COUNT(%rcx)
    jmp .Lbook_\name

.Lflagged_\name:
    cmpb $FLAG_UNTRACED, FRAME_FLAGS(\frame)
    je .Lpop_\name
END_HOOK \name, \saved, \lane, hook_exit_portably
.endm

ENTER_HOOK __cyg_profile_func_enter, default, 0, %r8, %r9, LANE_CYG_COST
EXIT_HOOK __cyg_profile_func_exit, default, 0, %r8, %r9, LANE_CYG_COST
ALIAS hook_enter, __cyg_profile_func_enter
ALIAS hook_exit, __cyg_profile_func_exit

/* gcc calls these before the prologue and after the epilogue, and expects every register to survive. */
ENTER_HOOK hook_fentry, hidden, 40, %rsi, %rdi, LANE_FENTRY_COST
EXIT_HOOK hook_return, hidden, 40, %rsi, %rdi, LANE_FENTRY_COST

#endif
