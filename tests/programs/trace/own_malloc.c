/* An allocator with hooks, and a lock that it would deadlock on if the tracer called it. */
#include "traced.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Alignas(16) char heap[1 << 20];
static size_t used;
static int allocations;

CALLED void *carve(size_t size)
{
    allocations++;
    used += (size + 15) & ~(size_t)15;
    return heap + sizeof heap - used;
}

CALLED void *malloc(size_t size)
{
    pthread_mutex_lock(&lock);
    void *block = carve(size);
    pthread_mutex_unlock(&lock);
    return block;
}

CALLED void *calloc(size_t count, size_t size)
{
    void *(*volatile allocate)(size_t) = malloc;
    return allocate(count * size);
}

CALLED void *realloc(void *old, size_t size)
{
    return old ? memmove(malloc(size), old, size) : malloc(size);
}

CALLED void free(void *block)
{
    (void)block;
}

CALLED void *worker(void *unused)
{
    (void)unused;
    return strdup("text");
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    pthread_join(thread, NULL);
    printf("allocations: ");
    printf("%d\n", allocations);
    return 0;
}
