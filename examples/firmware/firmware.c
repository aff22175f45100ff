/* Two tasks on a Cortex-M3, which a timer interrupt makes take turns. It exits by semihosting when both are done. */
#include "sonde.h"

#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define SYSTICK_CONTROL REGISTER(0xe000e010)
#define SYSTICK_RELOAD REGISTER(0xe000e014)
#define INTERRUPT_CONTROL REGISTER(0xe000ed04)
#define UART_DATA REGISTER(0x40004000)
#define UART_CONTROL REGISTER(0x40004008)
#define APART __attribute__((noipa))

enum { TASK_COUNT = 2, STACK_WORDS = 128, ROUNDS = 200 };
enum { SYSTICK_ON = 7, PEND_SWITCH = 1 << 28, UART_SEND = 1, THUMB_STATE = 1 << 24 };

static uint32_t stacks[TASK_COUNT + 1][STACK_WORDS] __attribute__((aligned(8)));
static uint32_t *saved_sp[TASK_COUNT + 1];
static unsigned current = TASK_COUNT; /* The start-up code, which is never resumed. */
static volatile unsigned ticks, finished[TASK_COUNT], result;

APART static void print(const char *text)
{
    for (UART_CONTROL = UART_SEND; *text; text++)
        UART_DATA = (uint8_t)*text;
}

APART static void exit_by_semihosting(void)
{
    register uint32_t operation __asm__("r0") = 0x18, reason __asm__("r1") = 0x20026;
    __asm__ volatile("bkpt 0xab" : : "r"(operation), "r"(reason));
}

APART static uint32_t crc32(uint32_t crc, unsigned bits)
{
    while (bits--)
        crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
    return crc;
}

APART static void checksum_task(void)
{
    for (unsigned round = 0; round < ROUNDS; round++)
        result = crc32(round, 256);
    finished[0] = 1;
    for (;;)
        INTERRUPT_CONTROL = PEND_SWITCH;
}

APART static void report_task(void)
{
    sonde_zone_begin("short checksums");
    for (unsigned round = 0; round < ROUNDS; round++)
        result = crc32(round, 64);
    sonde_zone_end();
    finished[1] = 1;
    while (!finished[0])
        INTERRUPT_CONTROL = PEND_SWITCH;
    sonde_mark("finished");
    print("done\n");
    exit_by_semihosting();
}

static void on_tick(void)
{
    ticks++;
    INTERRUPT_CONTROL = PEND_SWITCH;
}

APART __attribute__((used)) static uint32_t *choose_task(uint32_t *sp)
{
    saved_sp[current] = sp;
    current = current + 1 < TASK_COUNT ? current + 1 : 0;
    return saved_sp[current];
}

__attribute__((naked)) static void on_switch(void)
{
    __asm__("mrs r0, psp; stmdb r0!, {r4-r11}; bl choose_task; ldmia r0!, {r4-r11}; msr psp, r0;"
            "mvn lr, #2; bx lr");
}

/* Its stack looks as if on_switch had interrupted it at its first instruction. */
static void prepare_task(unsigned task, void (*entry)(void))
{
    uint32_t *top = stacks[task] + STACK_WORDS;
    top[-1] = THUMB_STATE;
    top[-2] = (uint32_t)entry & ~1u;
    saved_sp[task] = top - 16;
}

void reset(void)
{
    prepare_task(0, checksum_task);
    prepare_task(1, report_task);
    __asm__ volatile("msr psp, %0" : : "r"(stacks[TASK_COUNT] + STACK_WORDS));
    SYSTICK_RELOAD = 100;
    SYSTICK_CONTROL = SYSTICK_ON;
    for (;;)
        __asm__ volatile("wfi");
}

extern char stack_top[];
__attribute__((section(".vectors"), used)) static void *const vectors[16] = {
    [0] = stack_top,
    [1] = reset,
    [14] = on_switch,
    [15] = on_tick,
};
