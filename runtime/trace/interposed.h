/* The library functions that the preloaded runtime hears of on their way: X(name, what it does). */
#pragma once

#define INTERPOSED_FUNCTIONS(X) \
    X(longjmp, JUMPS) \
    X(_longjmp, JUMPS) \
    X(siglongjmp, JUMPS) \
    X(__longjmp_chk, JUMPS) \
    X(swapcontext, SWITCHES) \
    X(setcontext, SWITCHES) \
    X(__cxa_begin_catch, CATCHES) \
    X(_exit, EXITS) \
    X(_Exit, EXITS)
