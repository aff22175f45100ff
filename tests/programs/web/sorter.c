/* A recursive sort on two threads, between marks. Its argument is how many numbers each thread sorts. */
#include <pthread.h>
#include <sonde.h>
#include <stdlib.h>
#include <string.h>

static size_t count;

static inline __attribute__((always_inline, no_instrument_function)) unsigned scramble(unsigned value)
{
    for (int round = 0; round < 40; round++)
        value = value * 2654435761U ^ value >> 15;
    return value;
}

__attribute__((noinline)) static void merge(unsigned *values, size_t size, unsigned *scratch)
{
    size_t left = 0, right = size / 2;
    for (size_t i = 0; i < size; i++) /* The text of the hottest loop. */
        scratch[i] =
            right == size || (left < size / 2 && values[left] <= values[right]) ? values[left++] : values[right++];
    memcpy(values, scratch, size * sizeof *values);
}

__attribute__((noinline)) static void sort(unsigned *values, size_t size, unsigned *scratch)
{
    if (size < 2)
        return;
    sort(values, size / 2, scratch);
    sort(values + size / 2, size - size / 2, scratch);
    merge(values, size, scratch);
}

__attribute__((noinline)) static void *work(void *unused)
{
    unsigned *values = calloc(2 * count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = scramble((unsigned)i);
    sort(values, count, values + count);
    free(values);
    return unused;
}

int main(int argc, char **argv)
{
    count = argc > 1 ? strtoul(argv[1], NULL, 10) : 100;
    sonde_mark("start");
    pthread_t other;
    pthread_create(&other, NULL, work, NULL);
    work(NULL);
    pthread_join(other, NULL);
    sonde_mark("</script><b>\"alone\"");
    work(NULL);
    return 0;
}
