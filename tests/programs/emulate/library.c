/* Built twice, with two names for INNER, to be loaded in turn at one address. */
__attribute__((noipa)) static void INNER(void (*callback)(void))
{
    callback();
    __asm__ volatile("");
}

void entry(void (*callback)(void))
{
    INNER(callback);
    __asm__ volatile("");
}
