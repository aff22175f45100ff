/* Makes about twelve million short calls: `calls`, `calls wide` to 4096 callees, or `calls threads` on 64 threads. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define CALLED __attribute__((noinline))

enum { ROUNDS = 3000000, THREADS = 64, CALLEES = 4096 };

CALLED unsigned mix(unsigned value)
{
    return value * 2654435761u >> 3;
}

CALLED unsigned fold(unsigned value)
{
    return value ^ value >> 7;
}

CALLED unsigned step(unsigned value, unsigned round)
{
    return mix(value + round) + fold(value) + mix(round);
}

CALLED void *loop(void *rounds)
{
    unsigned value = 1;
    for (unsigned round = 0; round < (unsigned long)rounds; round++)
        value = step(value, round);
    return (void *)(unsigned long)value;
}

#define FOUR(next, name) next(name##0) next(name##1) next(name##2) next(name##3)
#define SIXTEEN(next, name) FOUR(next, name##0) FOUR(next, name##1) FOUR(next, name##2) FOUR(next, name##3)
#define TIMES_64(next, name) SIXTEEN(next, name##0) SIXTEEN(next, name##1) SIXTEEN(next, name##2) SIXTEEN(next, name##3)
#define TIMES_256(next, name) \
    TIMES_64(next, name##0) TIMES_64(next, name##1) TIMES_64(next, name##2) TIMES_64(next, name##3)
#define TIMES_1024(next, name) \
    TIMES_256(next, name##0) TIMES_256(next, name##1) TIMES_256(next, name##2) TIMES_256(next, name##3)
#define EACH_CALLEE(next) TIMES_1024(next, f0) TIMES_1024(next, f1) TIMES_1024(next, f2) TIMES_1024(next, f3)

#define DEFINE(name) \
    CALLED unsigned name(unsigned value) \
    { \
        return value + __COUNTER__; \
    }
#define CALL(name) value = name(value);
EACH_CALLEE(DEFINE)

CALLED unsigned wide(unsigned value)
{
    EACH_CALLEE(CALL)
    return value;
}

int main(int argc, char **argv)
{
    unsigned long value = 0;
    if (argc < 2) {
        value = (unsigned long)loop((void *)ROUNDS);
    } else if (strcmp(argv[1], "wide") == 0) {
        for (int round = 0; round < 4 * ROUNDS / CALLEES; round++)
            value = wide((unsigned)value);
    } else {
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++)
            pthread_create(&threads[i], NULL, loop, (void *)(ROUNDS / THREADS));
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], (void **)&value);
    }
    printf("%lu\n", value);
    return 0;
}
