/* Built with different names, it puts them all at one address. */
__attribute__((noinline)) static int NAME(int value)
{
    __asm__ volatile("");
    return value + 1;
}

int run(int value)
{
    return NAME(value) + 1;
}
