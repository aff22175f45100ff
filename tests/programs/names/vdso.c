/* Shaped like the vDSO of a kernel whose compiler did not inline the body. */
volatile int sink;

static __attribute__((noinline)) int body(int clock)
{
    return clock * sink;
}

int __vdso_clock_gettime(int clock)
{
    return body(clock);
}
