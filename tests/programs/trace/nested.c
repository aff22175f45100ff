/* GNU nested functions, which get the frame around them in a register that no other call uses. */
#include "traced.h"

#include <stdio.h>

CALLED int apply(int (*function)(int), int value)
{
    return function(value) + 1;
}

int main(int argc, char **argv)
{
    int outer = argc;
    CALLED int add(int value)
    {
        leaf();
        return outer += value;
    }
    CALLED int add_twice(int value)
    {
        return add(value + outer);
    }
    for (int i = 0; i < 5; i++) {
        printf("%d\n", add(i));
        printf("%d\n", add_twice(i));
        printf("%d\n", apply(add, i)); /* Through a trampoline on the stack. */
    }
    after();
    return 0;
}
