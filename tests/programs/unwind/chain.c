/* main calls outer calls middle calls leaf, which has no frame when optimised. */
#include "spin.h"

static volatile long sink;

KEEP static long leaf(long count)
{
    while (count--)
        sink++;
    return sink;
}

KEEP static long middle(void)
{
    return leaf(500000) + 1;
}

KEEP static long outer(void)
{
    return middle() + 1;
}

int main(void)
{
    FOR_MS(60)
    sink += outer();
    return 0;
}
