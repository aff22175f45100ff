#include "traced.h"

#include <cstdio>

extern "C" {
CALLED void cleanup()
{
    STAY();
}
}

struct guard {
    UNTRACED __attribute__((always_inline)) ~guard()
    {
        cleanup();
    }
};

extern "C" {
CALLED void thrower(int value)
{
    guard held;
    throw value;
}

CALLED void middle(int value)
{
    guard held;
    thrower(value);
    STAY();
}

CALLED void rethrower(int value)
{
    try {
        middle(value);
    } catch (int) {
        leaf();
        throw;
    }
}

CALLED void with_buffer()
{
    char buffer[3000];
    __asm__ volatile("" : : "r"(buffer) : "memory");
}
}

int main()
{
    for (volatile int i = 0; i < 5; i = i + 1) {
        try {
            rethrower(i);
        } catch (int value) {
            std::printf("%d\n", value);
        }
        with_buffer();
    }
    after();
    return 0;
}
