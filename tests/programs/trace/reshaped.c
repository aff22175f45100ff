/* Functions that gcc would split in two, or fold into one. */
#include <stdio.h>

static volatile int sum;

int split(int n)
{
    if (n % 2)
        return 0;
    for (int i = 0; i < n; i++) {
        if ((sum += i) == -5)
            printf("%d %d\n", sum, n);
        if (sum == -7)
            printf("a %d\n", sum);
        if (sum == -8)
            printf("b %d\n", sum);
    }
    return sum;
}

int gives_reason_to_split(int n)
{
    return split(n) + split(n + 3);
}

__attribute__((noinline)) static int twin(int n)
{
    return sum = n;
}

__attribute__((noinline)) static int other_twin(int n)
{
    return sum = n;
}

int main(void)
{
    int (*volatile call)(int) = split;
    for (int i = 0; i < 10; i++)
        sum = call(i) + twin(i) + other_twin(i);
    return 0;
}
