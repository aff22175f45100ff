/* Runs the scenarios that its arguments name: those that the tracer's test programs lack. */
#define _GNU_SOURCE
#include "sonde.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define NO_TAIL_CALL __asm__ volatile("")

static volatile int sink;
static char **arguments;

APART void work(int count)
{
    while (count-- > 0)
        sink++;
}

APART void after(void)
{
    sink++;
}

APART void descend(int depth)
{
    if (depth)
        descend(depth - 1);
    else
        after();
    NO_TAIL_CALL;
}

APART int fib(int n)
{
    int sum = n < 2 ? n : fib(n - 1) + fib(n - 2);
    NO_TAIL_CALL;
    return sum;
}

APART void run_fib(void)
{
    sink = fib(22);
}

APART int is_odd(int n);

APART int is_even(int n)
{
    return n ? is_odd(n - 1) : 1;
}

APART int is_odd(int n)
{
    return n ? is_even(n - 1) : 0;
}

APART void run_tail(void)
{
    sink = is_even(3);
    sink = is_even(100000);
    after();
    NO_TAIL_CALL;
}

static ucontext_t scheduler, fibers[2];

APART void yield(int self)
{
    swapcontext(&fibers[self], &fibers[!self]);
    NO_TAIL_CALL;
}

APART void fiber_loop(int self)
{
    for (int i = 0; i < 10 + self; i++) {
        work(10);
        yield(self);
    }
}

APART void first_fiber(void)
{
    fiber_loop(0);
    NO_TAIL_CALL;
}

APART void second_fiber(void)
{
    fiber_loop(1);
    NO_TAIL_CALL;
}

APART void run_fibers(void)
{
    char stacks[2][32768];
    for (int i = 0; i < 2; i++) {
        getcontext(&fibers[i]);
        fibers[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = sizeof stacks[i]};
        fibers[i].uc_link = &scheduler;
        makecontext(&fibers[i], i ? second_fiber : first_fiber, 0);
    }
    swapcontext(&scheduler, &fibers[0]);
    after();
    NO_TAIL_CALL;
}

static volatile int *guarded;

APART void on_fault_mend(int number)
{
    sink = number + mprotect((void *)guarded, 4096, PROT_READ | PROT_WRITE);
}

APART void touch(volatile int *place)
{
    sink = 1;
    *place = 1;
    sink = 2;
    sink = 3;
}

APART void run_fault(void)
{
    guarded = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault_mend}, NULL);
    touch(guarded);
    after();
    NO_TAIL_CALL;
}

APART void *worker(void *name)
{
    pthread_setname_np(pthread_self(), name);
    for (int i = 0; i < 1000; i++)
        work(10);
    return NULL;
}

APART void run_threads(void)
{
    for (int round = 0; round < 4; round++) {
        pthread_t threads[3];
        for (int i = 0; i < 3; i++)
            pthread_create(&threads[i], NULL, worker, "busy");
        for (int i = 0; i < 3; i++)
            pthread_join(threads[i], NULL);
    }
}

APART void run_itself(void)
{
    execl("/proc/self/exe", "scenarios", "cold", NULL);
}

APART void run_dlopen(void)
{
    for (char **path = arguments + 2; *path; path++) {
        void *library = dlopen(*path, RTLD_LAZY);
        unlink(*path);
        ((void (*)(void (*)(void)))dlsym(library, "entry"))(after);
        dlclose(library);
    }
}

#ifdef __x86_64__
/* An instruction that lies across two pages, and one that repeats. */
APART void run_awkward(void)
{
    char buffer[5], *place = buffer;
    unsigned long count = sizeof buffer;
    __asm__ volatile("jmp 1f; .balign 4096; .skip 4090; 1: nop; nop; movabs $1, %%rax; rep stosb"
                     : "+D"(place), "+c"(count)
                     :
                     : "rax", "memory");
}

/* A coroutine that begins with a call on its new stack. The switch saves the stack pointer and loads another. */
void begin_coroutine(void **saved, void *stack_top, void (*entry)(void));
void switch_stack(void **saved, void *next);
__asm__(".text; .type begin_coroutine, @function; .type switch_stack, @function;"
        "begin_coroutine: push %rbx; push %rbp; mov %rsp, (%rdi); mov %rsi, %rsp; call *%rdx; ud2;"
        "switch_stack: push %rbx; push %rbp; mov %rsp, (%rdi); mov %rsi, %rsp; pop %rbp; pop %rbx; ret");
static void *main_sp, *coroutine_sp;

APART void coroutine(void)
{
    for (;;) {
        switch_stack(&coroutine_sp, main_sp);
        descend(1);
    }
}

APART void run_coroutine(void)
{
    static _Alignas(16) char stack[16384];
    begin_coroutine(&main_sp, stack + sizeof stack, coroutine);
    for (int i = 0; i < 3; i++) {
        switch_stack(&main_sp, coroutine_sp);
        after();
    }
}

APART void run_avx512(void)
{
    after();
    __asm__ volatile("vpaddd %zmm0, %zmm1, %zmm2");
}
#endif

APART void open_zone(const char *name)
{
    sonde_zone_begin(name);
}

APART void close_zone(void)
{
    sonde_zone_end();
}

APART void run_regions(void)
{
    sonde_pause();
    run_threads();
    sonde_resume();
    sonde_mark("resumed");
    open_zone("outer");
    sonde_zone_begin("inner");
    work(100);
    close_zone();
    descend(0);
    sonde_zone_end();
    after();
    sonde_mark("done");
    sonde_pause();
}

APART __attribute__((cold)) void complain(void)
{
    sink--;
}

APART void split(int n)
{
    if (n % 4 == 0) {
        complain();
        work(n);
    }
    after();
    NO_TAIL_CALL;
}

/* Its out-of-line copy never runs. */
void inlined_function(void)
{
    sink ^= 1;
}

APART void run_cold(void)
{
    inlined_function();
    for (int i = 0; i < 20; i++) {
        split(i);
        sink += (int)strtol(arguments[1], NULL, 36);
    }
}

/* Named as a compiler names the part that it splits off a function. */
APART static void whole_part(void) __asm__("whole.part.0");

static void whole_part(void)
{
    work(5);
    NO_TAIL_CALL;
}

APART void whole(void)
{
    whole_part();
    NO_TAIL_CALL;
}

APART void run_parts(void)
{
    for (int i = 0; i < 20; i++)
        whole();
    whole_part();
    NO_TAIL_CALL;
}

APART void unused_function(void)
{
    sink = 0;
}

// clang-format off
#define SCENARIO(name) {#name, run_##name}
// clang-format on

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        SCENARIO(fib),     SCENARIO(tail),      SCENARIO(fibers),  SCENARIO(fault), SCENARIO(threads),
        SCENARIO(itself),  SCENARIO(dlopen),    SCENARIO(regions), SCENARIO(cold),  SCENARIO(parts),
#ifdef __x86_64__
        SCENARIO(awkward), SCENARIO(coroutine), SCENARIO(avx512),
#endif
    };
    arguments = argv;
    for (int word = 1; word < argc; word++)
        for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++)
            if (strcmp(argv[word], scenarios[i].name) == 0)
                scenarios[i].run();
    return 0;
}
