#include "binary/once.h"

#include <pthread.h>

/* Waiting is rare and there are thousands of these, so all share one lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t ended = PTHREAD_COND_INITIALIZER;

bool once_claim_or_wait(struct once *once)
{
    unsigned char expected = ONCE_NEW;
    if (atomic_compare_exchange_strong(&once->state, &expected, ONCE_RUNNING))
        return true;
    pthread_mutex_lock(&lock);
    while (!once_is_done(once))
        pthread_cond_wait(&ended, &lock);
    pthread_mutex_unlock(&lock);
    return false;
}

void once_end(struct once *once)
{
    pthread_mutex_lock(&lock);
    once->state = ONCE_DONE;
    pthread_mutex_unlock(&lock);
    pthread_cond_broadcast(&ended);
}
