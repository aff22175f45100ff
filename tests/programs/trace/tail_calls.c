/* Every form that a tail call takes. With -DLIBRARY, the callees in another module. */
#include "traced.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int elsewhere(int value);

#ifdef LIBRARY
int elsewhere(int value)
{
    return value + 1;
}
#else
typedef int function(int);

CALLED int callee(int value)
{
    return value + 1;
}

struct object {
    long before[40];
    function *method;
};

function *pointer = callee, *table[] = {abs, callee};

CALLED int by_register(int value, function *target)
{
    return target(value);
}

CALLED int by_late_register(int value, long b, long c, long d, long e, function *target)
{
    return ((int (*)(int, long, long, long, long, function *))target)(value, b, c, d, e, target);
}

CALLED int by_pointer(int value)
{
    return pointer(value);
}

CALLED int by_table(int value, function **targets, long index)
{
    return targets[index](value);
}

CALLED int by_method(int value, const struct object *object)
{
    return object->method(value);
}

CALLED int by_linker(int value)
{
    return elsewhere(value);
}

CALLED int to_no_hooks(void)
{
    return getppid();
}

CALLED int to_fork(void)
{
    return fork();
}

int main(void)
{
    for (volatile int i = 0; i < 4; i++) {
        by_register(i, table[i % 2]);
        by_late_register(i, 0, 0, 0, 0, callee);
        by_pointer(i);
        by_table(i, table, i % 2);
        by_method(i, &(struct object){.method = callee});
        by_linker(i);
        to_no_hooks();
        leaf();
    }
    if (to_fork())
        wait(NULL);
    after();
    return 0;
}
#endif
