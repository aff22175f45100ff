/* Leaks, after using the CPU on a stack so deep that either sampler wants to stop it. */
#include "burn.h"

FRAME int leak(void)
{
    volatile char locals[200 << 10];
    locals[0] = 0;
    burn(200);
    for (int i = 0; i < 100; i++)
        locals[1] = *(volatile char *)calloc(1, 1);
    return locals[0];
}

int main(void)
{
    return leak();
}
