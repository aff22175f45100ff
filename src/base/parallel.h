/* Worker threads. They block every signal, so signals stay with the thread that expects them. */
#pragma once
#include "base/macros.h"

#include <pthread.h>

/* How many threads parallel_for uses at most: the CPUs that this process may run on. */
unsigned parallel_worker_count();
/* Calls `work` once for each item below `count`, handing items out in order, and returns when all are done.
 * No two calls run at once with the same `worker`, which is below parallel_worker_count(). */
void parallel_for(size_t count, void (*work)(void *context, size_t item, unsigned worker), void *context);

/* One function running beside the caller. Zero-initialise it. */
struct background_task {
    pthread_t thread;
    bool running;
};

/* False if no thread could be made, and `run` was not called. */
bool background_task_start(struct background_task *task, void *(*run)(void *context), void *context);
void background_task_wait(struct background_task *task); /* Does nothing unless it was started. */
