/* gcc -O2 splits these functions into parts and clones. */
#include <stdio.h>
#include <stdlib.h>

volatile int sink;

__attribute__((cold, noinline)) void complain(int value)
{
    sink = value;
}

__attribute__((noinline)) int has_cold(int value)
{
    if (value > 1000) {
        complain(value);
        printf("%d\n", sink);
        abort();
    }
    return value + sink;
}

static __attribute__((noinline)) int has_clone(int value, int factor)
{
    return value * factor + sink;
}

int has_part(int value)
{
    if (value < 10)
        return 0;
    for (int i = 0; i < value; i++)
        printf("%d %d %d\n", i, sink, sink), printf("%d %d\n", sink, sink), printf("%d %d\n", sink, sink), puts("");
    return printf("%d %d\n", sink, value) + printf("%d %d\n", sink, value) + printf("%d %d\n", sink, value);
}

int __hidden_impl(int value)
{
    return value * sink;
}
int public_name(int value) __attribute__((weak, alias("__hidden_impl")));

int main(int argc, char **argv)
{
    return has_cold(argc) + has_clone(argc, 7) + has_clone(sink, 7) + has_part(argc) + has_part(argv[0][0]);
}
