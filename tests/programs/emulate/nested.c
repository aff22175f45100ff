/* Cortex-M firmware: two tasks run one function, a timer switches them, and it also interrupts their service calls. */
#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define APART __attribute__((noipa))

enum { STACK_WORDS = 64 };
static uint32_t stacks[3][STACK_WORDS] __attribute__((aligned(8)));
static uint32_t *saved_sp[3];
static unsigned current = 2;
static volatile unsigned sink, finished[2];

APART static void spin(unsigned count)
{
    while (count--)
        sink++;
}

static void (*volatile indirect)(unsigned) = spin;

APART static void shared(void)
{
    for (unsigned round = 0; round < 300; round++) {
        indirect(round & 7);
        __asm__ volatile("svc 0");
    }
}

APART static void leave(void)
{
    static const uint32_t request[] = {0x20026, 7};
    register uint32_t operation __asm__("r0") = 0x20;
    register const uint32_t *argument __asm__("r1") = request;
    __asm__ volatile("bkpt 0xab" : : "r"(operation), "r"(argument) : "memory");
}

static void first(void)
{
    shared();
    for (;;)
        finished[0] = 1;
}

static void second(void)
{
    shared();
    while (!finished[0])
        continue;
    leave();
}

APART static void serve(void)
{
    spin(5);
}

static void on_service(void)
{
    serve();
}

APART static void count_tick(void)
{
    REGISTER(0xe000ed04) = 1 << 28; /* PendSV */
}

static void on_tick(void)
{
    count_tick();
}

APART __attribute__((used)) static uint32_t *choose(uint32_t *sp)
{
    saved_sp[current] = sp;
    current = !current;
    return saved_sp[current];
}

__attribute__((naked)) static void on_switch(void)
{
    __asm__(".syntax unified; mrs r0, psp; subs r0, #16; movs r1, r0; stmia r1!, {r4-r7}; bl choose;"
            "ldmia r0!, {r4-r7}; msr psp, r0; movs r0, #2; mvns r0, r0; bx r0");
}

APART static void prepare(unsigned task, void (*entry)(void))
{
    uint32_t *top = stacks[task] + STACK_WORDS;
    top[-1] = 1 << 24; /* Thumb */
    top[-2] = (uint32_t)entry & ~1u;
    saved_sp[task] = top - 12;
}

void reset(void)
{
    prepare(0, first);
    prepare(1, second);
    __asm__ volatile("msr psp, %0" : : "r"(stacks[2] + STACK_WORDS));
    REGISTER(0xe000ed1c) = 0x80000000; /* SVCall is below SysTick, */
    REGISTER(0xe000ed20) = 0x00ff0000; /* and PendSV below both. */
    REGISTER(0xe000e014) = 6;
    REGISTER(0xe000e010) = 7;
    for (;;)
        continue;
}

extern char stack_top[];
__attribute__((section(".vectors"), used)) static void *const vectors[16] = {
    [0] = stack_top, [1] = reset, [11] = on_service, [14] = on_switch, [15] = on_tick,
};
