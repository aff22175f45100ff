/* Marks one instruction with a symbol. */
#define SPOT(name) __asm__ volatile(".globl " #name "\n" #name ": nop" ::: "memory")

static inline __attribute__((always_inline)) void inner(void)
{
    SPOT(spot); /* line of inner */
}
