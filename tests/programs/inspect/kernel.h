/* A hot loop that is inlined into its caller. */
static inline __attribute__((always_inline)) unsigned long churn(unsigned long state, long rounds)
{
    for (long i = 0; i < rounds; i++)
        state = state * 6364136223846793005UL + (state >> 7); /* hot line */
    return state;
}
