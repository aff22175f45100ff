/* Spends time in each of the places where unwinders go wrong. The arguments are pairs of a plugin and its function. */
#define _GNU_SOURCE
#include "spin.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

static volatile int sink;

KEEP static void in_child(void)
{
    SPIN(40);
}

KEEP static void in_vdso(void)
{
    struct timespec now;
    FOR_MS(40)
    for (int i = 0; i < 5000; i++)
        clock_gettime(CLOCK_MONOTONIC, &now);
}

KEEP static void in_fiber(void)
{
    SPIN(40);
}

KEEP static void fiber_main(void)
{
    in_fiber();
    sink++;
}

KEEP static void *in_thread(void *argument)
{
    pthread_setname_np(pthread_self(), "renamed");
    SPIN(40);
    return argument;
}

KEEP static void in_handler(int number)
{
    SPIN(40);
    sink += number;
}

KEEP static void interrupted(void)
{
    signal(SIGUSR1, in_handler);
    sink += raise(SIGUSR1);
}

#ifdef __x86_64__
void in_bare_assembly(long count);
__asm__(".text; .type in_bare_assembly, @function; in_bare_assembly: push %rbp; lea 64(%rsp), %rbp;"
        "1: dec %rdi; jnz 1b; pop %rbp; ret; .size in_bare_assembly, . - in_bare_assembly");
#endif

int main(int count, char **arguments)
{
    if (fork() == 0) {
        in_child();
        _exit(0);
    }
    wait(NULL);
    in_vdso();

    static char stack[1 << 16];
    static ucontext_t fiber, home;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &home;
    makecontext(&fiber, fiber_main, 0);
    swapcontext(&home, &fiber);

    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    interrupted();
#ifdef __x86_64__
    FOR_MS(40)
    in_bare_assembly(1000000);
#endif
#ifndef STATIC
    for (int i = 1; i + 1 < count; i += 2) {
        void *plugin = dlopen(arguments[i], RTLD_NOW);
        ((void (*)(void))dlsym(plugin, arguments[i + 1]))();
        dlclose(plugin);
    }
#endif
    return !count || !arguments;
}
