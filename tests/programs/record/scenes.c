/* Scenes for `sonde record`, chosen by the first argument. Each spins for a known CPU time, however busy the machine.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sonde.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

SPINNER(set_up)
SPINNER(work)
SPINNER(clean_up)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *computer(void *unused)
{
    pthread_setname_np(pthread_self(), "computer");
    work(300);
    return unused;
}

static void *sleeper(void *unused)
{
    pthread_setname_np(pthread_self(), "sleeper");
    long long start_ns = now_ns(CLOCK_MONOTONIC);
    if (usleep(500000) != 0)
        abort();
    printf("%lld\n", now_ns(CLOCK_MONOTONIC) - start_ns);
    return unused;
}

static void *locker(void *unused)
{
    pthread_setname_np(pthread_self(), "locker");
    pthread_mutex_lock(&lock);
    return unused;
}

static void three_threads(void)
{
    pthread_t threads[3];
    pthread_mutex_lock(&lock);
    void *(*const bodies[])(void *) = {computer, sleeper, locker};
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, bodies[i], NULL);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    pthread_mutex_unlock(&lock);
    pthread_join(threads[2], NULL);
}

static void family(const char *self)
{
    if (fork() == 0) {
        set_up(100);
        _exit(0);
    }
    if (vfork() == 0) {
        execl(self, self, "work", "200", (char *)NULL);
        _exit(1);
    }
    while (wait(NULL) > 0)
        continue;
}

static void phases(int pauses)
{
    set_up(100);
    sonde_mark("begin: <1>");
    sonde_resume();
    work(150);
    if (pauses)
        sonde_pause();
    sonde_mark("end");
    clean_up(100);
}

/* Each library's `run` spins in a function of its own name. */
static void run_library(const char *path, int removes)
{
    void *library = dlopen(path, RTLD_NOW);
    if (removes)
        unlink(path);
    ((void (*)(void))dlsym(library, "run"))();
    dlclose(library);
}

static void run_from_memory(const char *path)
{
    char name[64];
    int fd = memfd_create("plugin", 0);
    sendfile(fd, open(path, O_RDONLY), NULL, 1 << 30);
    snprintf(name, sizeof name, "/proc/self/fd/%d", fd);
    run_library(name, 0);
}

static void touch_pages(void)
{
    for (int i = 0; i < 20000; i++) {
        volatile char *page = mmap(NULL, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        *page = 1;
    }
}

int main(int argc, char **argv)
{
    const char *scene = argv[1];
    if (strcmp(scene, "work") == 0 || strcmp(scene, "die") == 0) {
        puts("ready");
        fflush(stdout);
        work(atoi(argv[2]));
    } else if (strcmp(scene, "threads") == 0) {
        three_threads();
    } else if (strcmp(scene, "family") == 0) {
        family(argv[0]);
    } else if (strcmp(scene, "marks") == 0 || strcmp(scene, "pauses") == 0) {
        phases(*scene == 'p');
    } else if (strcmp(scene, "memfd") == 0) {
        run_from_memory(argv[2]);
    } else if (strcmp(scene, "faults") == 0) {
        touch_pages();
        work(100);
    } else {
        for (int i = 2; i < argc; i++)
            run_library(argv[i], strcmp(scene, "unlink") == 0);
    }
    if (strcmp(scene, "die") == 0)
        raise(atoi(argv[3]));
    return 0;
}
