/* Fills every register that a call may overwrite, runs gcc's hooks, and counts those that changed. */
#include <stdio.h>

#define GENERAL "rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11"
#define VECTORS "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15"

enum { WORDS = 9 + 16 * 4 };
long before[WORDS], after[WORDS];
char has_avx;
void probe_with_registers(void);

__asm__(".macro copy load, array\n"
        "  .set at, 0\n"
        "  .irp r, " GENERAL "\n"
        "    .if \\load; mov \\array + at(%rip), %\\r; .else; mov %\\r, \\array + at(%rip); .endif\n"
        "    .set at, at + 8\n"
        "  .endr\n"
        "  .irp n, " VECTORS "\n"
        "    .if \\load; movups \\array + at(%rip), %xmm\\n; .else; movups %xmm\\n, \\array + at(%rip); .endif\n"
        "    cmpb $0, has_avx(%rip); je 1f\n"
        "    .if \\load; vmovups \\array + at(%rip), %ymm\\n; .else; vmovups %ymm\\n, \\array + at(%rip); .endif\n"
        "    1: .set at, at + 32\n"
        "  .endr\n"
        ".endm\n"
        ".text\n"
        ".type probe, @function\n"
        "probe: call __fentry__; call __return__; ret\n"
        ".size probe, . - probe\n"
        "probe_with_registers: copy 1, before; call probe; copy 0, after; ret\n");

__attribute__((no_instrument_function)) int main(void)
{
    int changed = 0;
    has_avx = __builtin_cpu_supports("avx") != 0;
    for (long round = 0; round < 20000; round++) {
        for (int i = 0; i < WORDS; i++)
            after[i] = before[i] = round * 1000003 + i;
        probe_with_registers();
        for (int i = 0; i < WORDS; i++)
            changed += after[i] != before[i];
    }
    printf("%d changed\n", changed);
    return 0;
}
