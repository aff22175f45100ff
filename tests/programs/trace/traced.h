#pragma once

/* A function that keeps its own name and frame. */
#ifdef __clang__
#define CALLED __attribute__((noinline))
#else
#define CALLED __attribute__((noipa))
#endif
#define UNTRACED __attribute__((no_instrument_function))
/* After a call, this keeps it from becoming a jump. */
#define STAY() __asm__ volatile("" ::: "memory")

struct scenario {
    const char *name;
    void (*run)(void);
};

/* clang-format off */
#define SCENARIO(name) {#name, name}
/* clang-format on */
/* A macro, so that main is the caller. */
#define RUN_SCENARIO(scenarios, wanted) \
    for (size_t i = 0; i < sizeof(scenarios) / sizeof *(scenarios); i++) \
        if (strcmp(wanted, (scenarios)[i].name) == 0) \
    (scenarios)[i].run()

#ifdef __cplusplus
extern "C" {
#endif
static volatile long leaves;

CALLED void leaf(void)
{
    leaves++;
}

/* Every scenario calls this once the hard part is over. */
CALLED void after(void)
{
    STAY();
}
#ifdef __cplusplus
}
#endif
