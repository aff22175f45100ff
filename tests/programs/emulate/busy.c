/* Little but calls, on as many threads as the first argument says. */
#include <pthread.h>
#include <stdlib.h>

enum { MAX_THREADS = 64 };

__attribute__((noipa)) static unsigned mix(unsigned value)
{
    return value * 2654435761u ^ value >> 7;
}

__attribute__((noipa)) static unsigned walk(unsigned value, int depth)
{
    return depth ? walk(mix(value), depth - 1) + walk(value + 1, depth - 1) : mix(value);
}

static void *work(void *depth)
{
    return (void *)(size_t)walk(1, (int)(size_t)depth);
}

int main(int argc, char **argv)
{
    int count = argc > 2 ? atoi(argv[1]) % MAX_THREADS : 0;
    pthread_t threads[MAX_THREADS];
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, work, (void *)(size_t)atoi(argv[2]));
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
