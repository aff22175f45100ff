/* GNU C: the entry of a nested function lies among the children of another function. */
volatile int sink;

static inline __attribute__((always_inline)) int inlined(int value)
{
    return value * sink; /* In both. */
}

int host(int value)
{
    __attribute__((noinline)) int nested(int other)
    {
        return inlined(other) + value;
    }
    return nested(sink) + inlined(value);
}

int main(int argc, char **argv)
{
    return host(argc) + !argv;
}
