/* Runs exactly 12345 fused multiply-adds on one line, and then a loop that the compiler may vectorise. */
enum { FUSED = 12345, LENGTH = 1024, ROUNDS = 50 };

volatile double factor = 0.5;
float left[LENGTH], right[LENGTH];

__attribute__((noinline)) static double fuse(double x, double y)
{
    for (int i = 0; i < FUSED; i++)
        x = __builtin_fma(x, y, y); /* fused line */
    return x;
}

__attribute__((noinline)) static void scale(float by)
{
    for (int i = 0; i < LENGTH; i++)
        left[i] = left[i] * by + right[i] * right[i];
}

int main(void)
{
    factor = fuse(factor, factor);
    for (int i = 0; i < ROUNDS; i++)
        scale((float)factor);
    return 0;
}
