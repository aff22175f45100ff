/* Runs once through every shape of frame, for a test that unwinds at each instruction from tour() on. */
#define _GNU_SOURCE
#include <alloca.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, used))

static volatile int sink;
static int (*volatile indirect)(int);

KEEP static int leaf(int n)
{
    return n + sink;
}

KEEP static int leaf_with_locals(int n)
{
    volatile int locals[8] = {n};
    return locals[n & 7];
}

KEEP static int tail_caller(int n)
{
    return leaf_with_locals(n + 1);
}

KEEP static int many_registers(int n)
{
    int a = leaf(n), b = leaf(a), c = leaf(b), d = leaf(c), e = leaf(d), f = leaf(e);
    return leaf(a) + a * b + c * d + e * f;
}

KEEP static int variable_frame(int n)
{
    volatile char *bytes = alloca((size_t)n + 24);
    bytes[0] = 1;
    return many_registers(n) + bytes[0];
}

KEEP static int realigned(int n)
{
    _Alignas(128) volatile char aligned[8] = {1};
    volatile char *bytes = alloca((size_t)n + 8);
    bytes[0] = aligned[0];
    return tail_caller(n) + bytes[0];
}

KEEP static int recursive(int n)
{
    if (n > 0)
        sink += recursive(n - 1);
    return indirect(n);
}

/* QEMU runs one instruction when it delivers a signal, so the first is a nop. */
__attribute__((patchable_function_entry(1))) KEEP static void handler(int number, siginfo_t *info, void *context)
{
    sink += leaf(number) + !info + !context;
}

KEEP __attribute__((noreturn)) static void finish(void)
{
    _exit(0);
}

KEEP static void ends_with_call(void)
{
    sink++;
    finish();
}

KEEP static void tour(void)
{
    sink += variable_frame(sink);
    sink += realigned(sink & 15);
    sink += recursive(2);
    sink += kill(getpid(), SIGUSR1);
    ends_with_call();
}

static void catch_signal(void)
{
#ifdef __aarch64__
    /* The kernel's trampoline, which has no unwind tables. */
    extern void trampoline(void);
    __asm__(".pushsection .text.trampoline, \"ax\"; nop; trampoline: mov x8, #139; svc #0; .popsection");
    long action[] = {(long)handler, SA_SIGINFO | 0x04000000, (long)trampoline, 0};
    syscall(SYS_rt_sigaction, SIGUSR1, action, NULL, 8);
#else
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO}, NULL);
#endif
}

int main(void)
{
    static char maps[1 << 16];
    indirect = leaf;
    catch_signal();
    if (write(1, maps, (size_t)read(open("/proc/self/maps", O_RDONLY), maps, sizeof maps)) < 0)
        return 1;
    close(1);
    /* Stops it for the test: newer QEMUs let most fatal signals pass unseen. kill() is left unbound until the tour. */
    syscall(SYS_kill, getpid(), SIGTRAP);
    tour();
    return sink;
}
