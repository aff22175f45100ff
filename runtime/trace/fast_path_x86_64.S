/* The hooks on x86-64: fast_path.c by hand, which explains the steps. Whatever cannot be finished here starts again
 * there. A compiler needs more registers, and gcc's own hooks must save each one.
 *
 * Where speculative store bypass is off, as under many hypervisors, a load waits until the address of every earlier
 * store is known. So each hook loads all that it can before it stores anything. */
#include "assembly.h"
#include "offsets.h"

#if defined(__x86_64__)

#define RET 0xc3
#define LANE %r8
#define FRAME %r9

/* In all these macros, `saved` is the size of the registers that the hook has pushed: none, except in gcc's own.
 * The registers `thread` and `gate` hold where this_thread is, and what its gate was. */
.macro BEGIN_HOOK name, visibility, saved, thread, gate
    .text
    .p2align 6
FUNCTION \name, \visibility
    .if \saved
    SAVE rax, rcx, rdx, rsi, rdi, r8, r9
    .endif
    mov this_thread@gottpoff(%rip), \thread
    mov %fs:THREAD_GATE(\thread), \gate
    mov %fs:THREAD_LANE(\thread), LANE
    cmp process_page + PAGE_EPOCH(%rip), \gate
    jne .Lclosed_\name
    mov %rsp, %fs:THREAD_GATE(\thread)
    mov LANE_TOP(LANE), FRAME
.endm

.macro FINISH saved, thread, gate
    mov \gate, %fs:THREAD_GATE(\thread)
    .if \saved
    .cfi_remember_state
    RESTORE r9, r8, rdi, rsi, rdx, rcx, rax
    ret
    .cfi_restore_state
    .else
    ret
    .endif
.endm

/* Passes on the caller's stack pointer, address and frame pointer. */
.macro END_HOOK name, saved, thread, gate, portably
.Lgive_up_\name:
    mov \gate, %fs:THREAD_GATE(\thread)
.Lclosed_\name:
    lea \saved + 8(%rsp), %rdx
    mov -8(%rdx), %rcx
    .if \saved
    SAVE r10, r11 /* tail_calls.c reads all nine. */
    xor %edi, %edi
    mov (%rdx), %rsi
    call \portably
    RESTORE r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
    ret
    .else
    mov %rbp, %r8
    jmp \portably
    .endif
END_FUNCTION \name
.endm

.macro READ_COUNTER
    rdtsc
    shl $TIME_SHIFT + 32, %rdx
    shl $TIME_SHIFT, %rax
    or %rdx, %rax
.endm

/* With the entry in rax and the distance in rcx. Leaves the hook's site in rdx. */
.macro CHECK_ENTRY saved, mismatch
    movslq CACHED_DISTANCE(%rax), %rdx
    cmp %rdx, %rcx
    jne \mismatch
    mov FRAME_NODE(FRAME), %edx
    cmp CACHED_PARENT(%rax), %edx
    jne \mismatch
    mov \saved(%rsp), %rdx
    cmp CACHED_SITE(%rax), %rdx
    jne \mismatch
.endm

.macro ENTER_HOOK name, visibility, saved, thread, gate, cost
BEGIN_HOOK \name, \visibility, \saved, \thread, \gate
    lea FRAME_SIZE(FRAME), %rax
    cmp LANE_LIMIT(LANE), %rax
    jae .Lgive_up_\name
    lea \saved + 8(%rsp), %rdx
    mov FRAME_SP(FRAME), %rcx
    sub %rdx, %rcx
    mov \saved(%rsp), %edx
    add %edx, %edx
    mov FRAME_NODE(FRAME), %eax
    shl $CACHE_PARENT_SHIFT, %eax
    add %edx, %eax
    lea (%rax, %rcx, 2), %eax
    and LANE_CACHE_MASK(LANE), %eax
    add LANE_CACHE(LANE), %rax
    CHECK_ENTRY \saved, .Lsecond_\name
.Lfound_\name:
    add $FRAME_SIZE, FRAME
    mov %rdx, FRAME_SITE(FRAME)
    lea \saved + 8(%rsp), %rdx
    mov %rdx, FRAME_SP(FRAME)
    .if \saved
    mov \saved + 8(%rsp), %rcx
    movq $0, FRAME_FUNCTION(FRAME)
    mov %rcx, FRAME_CALL_SITE(FRAME)
    .else
    mov %rdi, FRAME_FUNCTION(FRAME)
    mov %rsi, FRAME_CALL_SITE(FRAME)
    .endif
    mov CACHED_CFA_OFFSET(%rax), %ecx
    add %rcx, %rdx
    mov %rdx, FRAME_CFA(FRAME)
    mov CACHED_NODE(%rax), %rdx /* And the flags and depth after it. */
    mov %rdx, FRAME_NODE(FRAME)
    cmpb $0, CACHED_FLAGS(%rax)
    jne 1f
    mov CACHED_NODE(%rax), %ecx
    cmpb $0, runtime + RUNTIME_TIMED(%rip)
    jne .Ltimed_\name
    mov runtime + RUNTIME_BASE(%rip), %rax
    incq NODE_CALLS(%rax, %rcx, 8)
1:  mov FRAME, LANE_TOP(LANE)
    FINISH \saved, \thread, \gate

    .p2align 4
.Ltimed_\name:
    movq $0, FRAME_CHILDREN(FRAME)
    READ_COUNTER
    mov %rax, FRAME_WALL_START(FRAME)
    mov \cost + COST_INNER(LANE), %edx
    sub LANE_DEDUCTED(LANE), %rdx
    add %rdx, %rax
    mov %rax, FRAME_START(FRAME)
    mov runtime + RUNTIME_BASE(%rip), %rax
    incq NODE_CALLS(%rax, %rcx, 8)
    mov FRAME, LANE_TOP(LANE)
    FINISH \saved, \thread, \gate

.Lsecond_\name:
    add $CACHED_SIZE, %rax
    CHECK_ENTRY \saved, .Lgive_up_\name
    jmp .Lfound_\name
END_HOOK \name, \saved, \thread, \gate, hook_enter_portably
.endm

/* Checks the time in rax against two extremes of the node in rcx. They rarely move. */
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

.macro EXIT_HOOK name, visibility, saved, thread, gate, cost
BEGIN_HOOK \name, \visibility, \saved, \thread, \gate
    mov FRAME_SP(FRAME), %rax
    .if \saved
    /* Tail calls, and returns from them, are left to C. */
    mov \saved(%rsp), %rdx
    cmpb $RET, (%rdx)
    jne .Lgive_up_\name
    cmpq $0, FRAME_FUNCTION(FRAME)
    .else
    cmp (%rsp), %rsi
    cmove FRAME_CFA(FRAME), %rax
    cmp FRAME_FUNCTION(FRAME), %rdi
    .endif
    jne .Lgive_up_\name
    lea \saved + 8(%rsp), %rdx
    cmp %rax, %rdx
    jne .Lgive_up_\name
    .if \saved
    testb $TAIL_CALL_MARK, FRAME_SP - FRAME_SIZE(FRAME)
    jnz .Lgive_up_\name
    .endif
    movzbl FRAME_FLAGS(FRAME), %eax
    or runtime + RUNTIME_TIMED(%rip), %al
    jnz .Lmore_\name
.Lpop_\name:
    sub $FRAME_SIZE, FRAME
    mov FRAME, LANE_TOP(LANE)
    FINISH \saved, \thread, \gate

    .p2align 4
.Lmore_\name:
    cmpb $0, FRAME_FLAGS(FRAME)
    jne .Lflagged_\name
    decq LANE_CALLS_UNTIL_CALIBRATION(LANE)
    js .Lgive_up_\name
    READ_COUNTER
    cmpq $0, LANE_SPANS(LANE)
    jne .Lspan_\name
.Lbook_\name:
    mov FRAME_NODE(FRAME), %ecx
    mov runtime + RUNTIME_BASE(%rip), %rdx
    lea (%rdx, %rcx, 8), %rcx
    sub LANE_DEDUCTED(LANE), %rax
    sub FRAME_START(FRAME), %rax
    mov \cost + COST_WHOLE(LANE), %edx
    add %rdx, LANE_DEDUCTED(LANE)
    sub $FRAME_SIZE, FRAME
    mov FRAME, LANE_TOP(LANE)
    add %rax, FRAME_CHILDREN(FRAME)
    CHECK_EXTREMES total_\name, NODE_TOTAL_MIN, NODE_TOTAL_MAX
    sub FRAME_SIZE + FRAME_CHILDREN(FRAME), %rax
    CHECK_EXTREMES self_\name, NODE_SELF_MIN, NODE_SELF_MAX
    add %rax, NODE_SELF(%rcx)
    FINISH \saved, \thread, \gate
    MOVE_EXTREMES total_\name, NODE_TOTAL_MIN, NODE_TOTAL_MAX
    MOVE_EXTREMES self_\name, NODE_SELF_MIN, NODE_SELF_MAX

.Lspan_\name:
    mov runtime + RUNTIME_BASE(%rip), %rcx
    mov %rax, %rdx
    sub FRAME_WALL_START(FRAME), %rdx
    cmp SETTINGS_MIN_SPAN(%rcx), %rdx
    jb .Lbook_\name
    mov LANE_SPANS(LANE), %rcx
    mov SPANS_COUNT(%rcx), %edx
    cmp $SPANS_CAPACITY, %edx
    jae .Lgive_up_\name
    lea (%rdx, %rdx, SPAN_WORDS - 1), %edx
    lea (%rcx, %rdx, 8), %rcx
    prefetchw SPAN_PREFETCH(%rcx)
    mov FRAME_WALL_START(FRAME), %rdx
    mov %rdx, SPANS_FIRST_START(%rcx)
    mov %rax, SPANS_FIRST_END(%rcx)
    mov FRAME_NODE(FRAME), %edx
    mov %edx, SPANS_FIRST_NODE(%rcx)
    mov LANE_SPANS(LANE), %rcx
    incl SPANS_COUNT(%rcx)
    jmp .Lbook_\name

.Lflagged_\name:
    cmpb $FLAG_UNTRACED, FRAME_FLAGS(FRAME)
    je .Lpop_\name
END_HOOK \name, \saved, \thread, \gate, hook_exit_portably
.endm

ENTER_HOOK __cyg_profile_func_enter, default, 0, %r10, %r11, LANE_CYG_COST
EXIT_HOOK __cyg_profile_func_exit, default, 0, %r10, %r11, LANE_CYG_COST
ALIAS hook_enter, __cyg_profile_func_enter
ALIAS hook_exit, __cyg_profile_func_exit

/* gcc calls these before the prologue and after the epilogue, and expects every register to survive. */
ENTER_HOOK hook_fentry, hidden, 56, %rsi, %rdi, LANE_FENTRY_COST
EXIT_HOOK hook_return, hidden, 56, %rsi, %rdi, LANE_FENTRY_COST

#endif
