/* Leaves calls that were inlined, and so have no frame of their own, by an exception and by longjmp. */
#include "traced.h"

#include <csetjmp>

#define INLINED inline __attribute__((always_inline))

static std::jmp_buf landing;

extern "C" {
CALLED void thrower(bool jumps)
{
    if (jumps)
        std::longjmp(landing, 1);
    throw 1;
}

INLINED void left(bool jumps)
{
    thrower(jumps);
}

INLINED void catcher()
{
    try {
        left(false);
    } catch (int) {
    }
    leaf();
}
}

int main()
{
    catcher();
    if (!setjmp(landing))
        left(true);
    after();
    return 0;
}
