/* A 32-bit x86 program with no C library, which makes system calls through the vDSO. */
enum { AT_SYSINFO = 32, CALL_EXIT = 1, CALL_GETPPID = 64 };

static __attribute__((noinline)) void ask_kernel(long entry, long number)
{
    __asm__ volatile("call *%1" : "+a"(number) : "S"(entry), "b"(0) : "memory");
}

__attribute__((used)) static void run(const long *words)
{
    words += words[0] + 2;
    while (*words++)
        continue;
    while (words[0] != AT_SYSINFO)
        words += 2;
    for (int i = 0; i < 300000; i++)
        ask_kernel(words[1], CALL_GETPPID);
    ask_kernel(words[1], CALL_EXIT);
}

__asm__(".globl _start\n.type _start, @function\n_start:\n.cfi_startproc\n.cfi_undefined eip\n"
        "push %esp\ncall run\nhlt\n.cfi_endproc\n.size _start, . - _start");
