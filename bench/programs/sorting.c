/* sorting ROUNDS [THREADS]: a fixed amount of work in each thread, some of it in the C library. */
#include <pthread.h>
#include <stdlib.h>

enum { COUNT = 10000 };

static int rounds;

static int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static void *work(void *unused)
{
    int *numbers = malloc(COUNT * sizeof *numbers);
    unsigned seed = 1;
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < COUNT; i++)
            numbers[i] = rand_r(&seed);
        qsort(numbers, COUNT, sizeof *numbers, compare);
    }
    free(numbers);
    return unused;
}

int main(int argc, char **argv)
{
    rounds = atoi(argv[1]);
    int count = argc > 2 ? atoi(argv[2]) : 1;
    pthread_t threads[count];
    for (int i = 1; i < count; i++)
        pthread_create(&threads[i], nullptr, work, nullptr);
    work(nullptr);
    for (int i = 1; i < count; i++)
        pthread_join(threads[i], nullptr);
    return 0;
}
