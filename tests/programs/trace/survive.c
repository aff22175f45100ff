/* Runs the scenario that its argument names. Each does something that upsets a tracer. */
#define _GNU_SOURCE
#include "traced.h"

#include <alloca.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

static char **arguments;
static volatile int three = 3;
static sigjmp_buf landing;

/* Jumps. */

CALLED void thrower(void)
{
    if (three)
        siglongjmp(landing, 1);
}

CALLED void middle(void)
{
    thrower();
    STAY();
}

CALLED void with_buffer(void)
{
    char buffer[3000];
    __asm__ volatile("" : : "r"(buffer) : "memory");
    leaf();
    STAY();
}

CALLED void recurse_and_land(int depth)
{
    if (depth == 4)
        thrower();
    else if (depth != 1 || !sigsetjmp(landing, 0))
        recurse_and_land(depth + 1);
    STAY();
}

CALLED void jumps(void)
{
    static void (*const volatile steps[])(void) = {middle, with_buffer, middle, middle, leaf};
    for (volatile int i = 0; i < 15; i++)
        if (!sigsetjmp(landing, 0))
            steps[i % 5]();
    recurse_and_land(0);
    after();
    STAY();
}

/* Fibers. */

enum { FIBER_STACK = 32 << 10 };
static ucontext_t scheduler, fiber_contexts[3];

CALLED void yield(int self)
{
    swapcontext(&fiber_contexts[self], &scheduler);
    STAY();
}

CALLED void fiber(int self)
{
    for (int i = 0; i < three; i++) {
        yield(self);
        with_buffer();
        swapcontext(&fiber_contexts[self], &scheduler);
        leaf();
    }
    STAY();
}

UNTRACED CALLED void untraced_entry(int self)
{
    fiber(self);
    STAY();
}

UNTRACED static void make_fiber(int i, char *stack, void (*entry)(int))
{
    getcontext(&fiber_contexts[i]);
    fiber_contexts[i].uc_stack = (stack_t){.ss_sp = stack, .ss_size = FIBER_STACK};
    fiber_contexts[i].uc_link = &scheduler;
    makecontext(&fiber_contexts[i], (void (*)(void))entry, 1, i);
}

CALLED void fibers(void)
{
    char own[3][FIBER_STACK], *heap = malloc(3 * FIBER_STACK);
    for (volatile int round = 0; round < 4; round++) {
        for (int i = 0; i < 3; i++)
            make_fiber(i, round % 2 ? own[i] : heap + i * FIBER_STACK, i == 1 ? untraced_entry : fiber);
        for (volatile int turn = 0; turn < 7 * 3; turn++) {
            swapcontext(&scheduler, &fiber_contexts[turn % 3]);
            if (turn % 2)
                leaf();
        }
    }
    after();
    STAY();
}

#ifdef __x86_64__
void switch_stacks(void **from, void *to);
__asm__(".text; switch_stacks: push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15; mov %rsp, (%rdi);"
        "mov %rsi, %rsp; pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
static void *home_sp, *fiber_sps[50];
static volatile int running;

CALLED void own_fiber(void)
{
    for (;;) {
        with_buffer();
        switch_stacks(&fiber_sps[running], home_sp);
    }
}

CALLED void own_fibers(void)
{
    for (int turn = 0; turn < 150; turn++) {
        if ((running = turn % 50) == turn) {
            void **base = (void **)((char *)calloc(1, FIBER_STACK) + FIBER_STACK);
            base[-2] = own_fiber;
            fiber_sps[running] = base - 8;
        }
        switch_stacks(&home_sp, fiber_sps[running]);
        leaf();
    }
    STAY();
}
#endif

/* Signals. */

enum { STORM_STACK = 8 << 20 }; /* siglongjmp lets the next signal in before it has left this stack. */
static volatile long handled;
static volatile int jump_from_handler;

CALLED void in_handler(void)
{
    handled++;
}

CALLED void handler(int number)
{
    (void)number;
    in_handler();
    if (jump_from_handler)
        siglongjmp(landing, 1);
    STAY();
}

UNTRACED static void handle(int number, char *stack, size_t size)
{
    if (stack)
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = size}, NULL);
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = stack ? SA_ONSTACK : 0}, NULL);
}

UNTRACED static void tick_every(long microseconds)
{
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

CALLED void storm(void)
{
    handle(SIGALRM, arguments[2] ? malloc(STORM_STACK) : NULL, STORM_STACK);
    tick_every(100);
    while (handled < 300)
        leaf();
    signal(SIGALRM, SIG_IGN);
    after();
    printf("%ld %ld\n", leaves, handled);
}

CALLED void storm_of_jumps(void)
{
    handle(SIGALRM, arguments[2] ? malloc(STORM_STACK) : NULL, STORM_STACK);
    jump_from_handler = 1;
    if (!sigsetjmp(landing, 1))
        tick_every(100);
    while (handled < 200)
        leaf();
    signal(SIGALRM, SIG_IGN);
    after();
    printf("%ld %ld\n", leaves, handled);
}

CALLED void raiser(void)
{
    raise(SIGUSR1);
    leaf();
    STAY();
}

CALLED void signal_stacks(void)
{
    char own[FIBER_STACK], *const stacks[] = {NULL, malloc(FIBER_STACK), own};
    for (volatile int i = 0; i < 6; i++) {
        handle(SIGUSR1, stacks[i / 2], FIBER_STACK);
        jump_from_handler = i % 2;
        if (!sigsetjmp(landing, 1))
            raiser();
        after();
    }
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
}

/* Frames of odd shapes. */

CALLED int is_odd(int n);

CALLED int is_even(int n)
{
    return n ? is_odd(n - 1) : 1;
}

CALLED int is_odd(int n)
{
    return n ? is_even(n - 1) : 0;
}

CALLED void ends_in_library(void)
{
    fflush(stdout);
}

CALLED void ends_in_leaf(void)
{
    ends_in_library();
    leaf();
}

CALLED void ends_in_jump(int jumps)
{
    if (jumps)
        thrower();
    else
        ends_in_leaf();
}

CALLED void tail_chains(void)
{
    for (volatile int i = 0; i < 6; i++) {
        if (!sigsetjmp(landing, 0))
            ends_in_jump(i % 2);
        leaf();
    }
    after();
}

CALLED void tail_calls(void)
{
    printf("%d\n", is_even(997 + three));
    after();
    STAY();
}

CALLED void allocates(size_t size)
{
    __asm__ volatile("" : : "r"(alloca(size)) : "memory");
    leaf();
    STAY();
}

CALLED int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

CALLED long many_arguments(long a, long b, long c, long d, long e, long f, long g, long h, long i)
{
    leaf();
    return a + b + c + d + e + f + g + h + i;
}

CALLED void aligned(void)
{
    _Alignas(256) char buffer[256];
    __asm__ volatile("" : : "r"(buffer) : "memory");
    leaf();
    STAY();
}

CALLED void shapes(void)
{
    for (size_t size = 1; size <= 1000000; size *= 10)
        allocates(size);
    int pair[] = {2, 1};
    qsort(pair, 2, sizeof *pair, compare);
    printf("%ld\n", many_arguments(1, 2, 3, 4, 5, 6, 7, 8, 9));
    aligned();
    after();
    STAY();
}

CALLED void descend(int depth)
{
    if (depth > 1)
        descend(depth - 1);
    STAY();
}

CALLED void deep(void)
{
    descend(100000);
    after();
    STAY();
}

/* Threads and processes. */

static pthread_key_t key;

CALLED void destructor(void *value)
{
    (void)value;
    leaf();
    STAY();
}

CALLED void quitter(void)
{
    pthread_exit(NULL);
}

CALLED void *worker(void *quits)
{
    pthread_setspecific(key, &key);
    for (int i = 0; i < 100; i++)
        leaf();
    if (quits)
        quitter();
    return NULL;
}

CALLED void threads(void)
{
    pthread_key_create(&key, destructor);
    for (int round = 0; round < 10; round++) {
        pthread_t started[4];
        for (long i = 0; i < 4; i++)
            pthread_create(&started[i], NULL, worker, (void *)(i % 2));
        for (int i = 0; i < 4; i++)
            pthread_join(started[i], NULL);
    }
    after();
    STAY();
}

CALLED void in_child(void)
{
    leaf();
    STAY();
}

CALLED pid_t forker(void)
{
    pid_t child = fork();
    STAY();
    return child;
}

CALLED void forks(void)
{
    for (int i = 0; i < three; i++) {
        if (forker() == 0) {
            in_child();
            if (i == 0 && forker() == 0)
                in_child();
            _exit(0);
        }
        leaf();
    }
    while (wait(NULL) > 0)
        continue;
    after();
    STAY();
}

CALLED void raw_fork(void)
{
    if (_Fork() == 0) {
        in_child();
        _exit(0);
    }
    wait(NULL);
    after();
    STAY();
}

CALLED void run_again(void)
{
    execl(arguments[0], arguments[0], "in_child", NULL);
    _exit(1);
}

CALLED void vforks(void)
{
    if (vfork() == 0)
        run_again();
    wait(NULL);
    with_buffer();
    after();
    STAY();
}

CALLED void execs(void)
{
    leaf();
    run_again();
    STAY();
}

CALLED void daemonizes(void)
{
    if (daemon(0, 0) != 0)
        abort();
    syscall(SYS_close_range, 0, ~0U, 0);
    clearenv();
    usleep(150000);
    in_child();
    after();
    STAY();
}

CALLED void descriptors(void)
{
    leaf();
    printf("%d\n", dup(0));
    after();
    STAY();
}

/* Endings. */

CALLED void end_badly(void)
{
    leaf();
    if (strcmp(arguments[2], "_exit") == 0)
        _exit(7);
    if (strcmp(arguments[2], "kill") == 0)
        raise(SIGKILL);
    *(volatile int *)0 = 0;
}

CALLED void ends(void)
{
    end_badly();
    STAY();
}

/* Values that must come through the hooks. Each function is new, so each takes the slow path too. */

typedef double pair __attribute__((vector_size(16)));

CALLED double floats(double a, double b, double c, double d, double e, double f, double g, double h)
{
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h;
}

CALLED long double extended(long double a)
{
    return a / 3;
}

CALLED pair vectors(pair a, pair b)
{
    return a * b;
}

CALLED __int128 wide(long a)
{
    return (__int128)a << 64 | 5;
}

CALLED void sets_errno(int value)
{
    printf("%d\n", errno);
    errno = value;
}

CALLED void values(void)
{
    for (int i = 0; i < 2; i++) {
        pair product = vectors((pair){1.5, i}, (pair){2, 7});
        printf("%g %Lg %g %g\n", floats(1, 2, 3, 4, 5, 6, 7, i), extended(i + 1), product[0], product[1]);
        printf("%ld\n", (long)(wide(three) >> 64));
        errno = 100 + i;
        sets_errno(200 + i);
        printf("%d\n", errno);
    }
    after();
    STAY();
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        SCENARIO(jumps),         SCENARIO(fibers),      SCENARIO(storm),       SCENARIO(storm_of_jumps),
        SCENARIO(signal_stacks), SCENARIO(tail_calls),  SCENARIO(shapes),      SCENARIO(deep),
        SCENARIO(threads),       SCENARIO(forks),       SCENARIO(raw_fork),    SCENARIO(vforks),
        SCENARIO(execs),         SCENARIO(daemonizes),  SCENARIO(descriptors), SCENARIO(ends),
        SCENARIO(values),        SCENARIO(tail_chains), SCENARIO(in_child),
#ifdef __x86_64__
        SCENARIO(own_fibers),
#endif
    };
    arguments = argv;
    RUN_SCENARIO(scenarios, argc > 1 ? argv[1] : "");
    return 0;
}
