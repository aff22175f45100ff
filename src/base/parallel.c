#include "base/parallel.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

enum { MOST_WORKERS = 16 };

struct job {
    void (*work)(void *context, size_t item, unsigned worker);
    void *context;
    size_t count;
    atomic_size_t next_item;
    atomic_uint next_worker;
};

static unsigned worker_count = 1;

static void count_workers()
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0)
        worker_count = (unsigned)MIN(CPU_COUNT(&cpus), MOST_WORKERS);
}

unsigned parallel_worker_count()
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, count_workers);
    return worker_count;
}

static void *run_job(void *context)
{
    struct job *job = context;
    unsigned worker = job->next_worker++;
    for (size_t item; (item = job->next_item++) < job->count;)
        job->work(job->context, item, worker);
    return nullptr;
}

void parallel_for(size_t count, void (*work)(void *context, size_t item, unsigned worker), void *context)
{
    struct job job = {.work = work, .context = context, .count = count};
    struct background_task helpers[MOST_WORKERS] = {};
    size_t workers = MIN(count, parallel_worker_count());
    for (size_t i = 1; i < workers; i++)
        background_task_start(&helpers[i], run_job, &job);
    run_job(&job);
    for (size_t i = 1; i < workers; i++)
        background_task_wait(&helpers[i]);
}

bool background_task_start(struct background_task *task, void *(*run)(void *context), void *context)
{
    sigset_t all, previous;
    sigfillset(&all);
    sigdelset(&all, SIGBUS); /* Blocking a fault would kill the process instead of reaching its handler. */
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    task->running = pthread_create(&task->thread, nullptr, run, context) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    return task->running;
}

void background_task_wait(struct background_task *task)
{
    if (task->running)
        pthread_join(task->thread, nullptr);
    task->running = false;
}
