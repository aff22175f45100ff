#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static long long cpu_time_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static __attribute__((noinline)) void spin(void)
{
    for (volatile int i = 0; i < 1000000; i++)
        continue;
}

int main(int argc, char **argv)
{
    while (argc > 1 && cpu_time_ns() < atoll(argv[1]) * 1000000)
        spin();
    printf("%lld\n", cpu_time_ns());
    return 0;
}
