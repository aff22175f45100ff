/* Joins the launcher's memory, and keeps what holds for the whole process. */
#include "runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <ucontext.h>
#include <unistd.h>

struct process_page process_page;
struct runtime runtime;
thread_local struct this_thread this_thread = {.gate = GATE_CLOSED};

static bool has_looked_for_launcher;
/* These outlive a fork, which the page does not. */
static uint64_t last_epoch;
static bool is_paused;

struct guarded_work {
    void (*work)(void *context);
    void *context;
};

static void run_keeping_errno(void *context)
{
    const struct guarded_work *guarded = context;
    int saved_errno = errno;
    guarded->work(guarded->context);
    errno = saved_errno;
}

void run_guarded(void (*work)(void *context), void *context)
{
    if (this_thread.guarded) {
        work(context);
        return;
    }
    uint64_t all = UINT64_MAX, mask;
    system_call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&all, (long)&mask, sizeof mask);
    if (!gate_is_busy(this_thread.gate))
        this_thread.gate = GATE_CLOSED;
    this_thread.guarded = true;
    struct guarded_work guarded = {work, context};
#if defined(__x86_64__)
    if (runtime.has_gcc_hooks)
        call_saving_vectors(run_keeping_errno, &guarded, runtime.settings->has_xsave);
    else
#endif
        run_keeping_errno(&guarded);
    this_thread.guarded = false;
    system_call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&mask, 0, sizeof mask);
}

void process_lock()
{
    while (__atomic_test_and_set(&process_page.locked, __ATOMIC_ACQUIRE))
        system_call(SYS_nanosleep, (long)&(struct timespec){.tv_nsec = 1000}, 0, 0, 0);
}

void process_unlock()
{
    __atomic_clear(&process_page.locked, __ATOMIC_RELEASE);
}

void process_advance_epoch()
{
    uint64_t epoch = __atomic_add_fetch(&last_epoch, GATE_BITS + 1, __ATOMIC_ACQ_REL) | GATE_OPEN;
    __atomic_store_n(&process_page.epoch, epoch, __ATOMIC_RELEASE);
}

/* The mapping keeps the file open, and with it the lock by which the launcher knows that someone is left. So no
 * descriptor stays for the program to notice or close. */
static const struct trace_settings *map_memory(const char *path)
{
    int fd = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return nullptr;
    struct trace_settings found;
    void *memory = MAP_FAILED;
    if (pread(fd, &found, sizeof found, 0) == sizeof found && found.magic == TRACE_MAGIC && flock(fd, LOCK_SH) == 0)
        memory = mmap(nullptr, found.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
    close(fd);
    if (memory == MAP_FAILED)
        return nullptr;
    mprotect(memory, TRACE_SETTINGS_SIZE, PROT_READ);
    madvise(memory, found.size, MADV_DONTDUMP);
    return memory;
}

static uint64_t find_makecontext_return()
{
    static ucontext_t context;
    static uint64_t stack[16];
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&context, process_end, 0);
#if defined(__x86_64__)
    return *(const uint64_t *)context.uc_mcontext.gregs[REG_RSP];
#else
    return context.uc_mcontext.regs[30];
#endif
}

static uint32_t allocate_for_tree(size_t size)
{
    void *block = shared_allocate(size);
    return block ? shared_id(block) : 0;
}

static void release_for_tree(uint32_t id, size_t size)
{
    shared_free(shared_at(id), size);
}

static void attach(const struct trace_settings *settings)
{
    runtime.state = (struct trace_state *)((char *)settings + TRACE_SETTINGS_SIZE);
    runtime.memory = (struct context_memory){(char *)settings, allocate_for_tree, release_for_tree,
                                             &runtime.state->context_budget, trace_node_size(settings)};
    runtime.timed = settings->timed;
    runtime.gate_bits = settings->timed && !settings->use_counter ? GATE_AJAR : 0;
    runtime.makecontext_return = disguise(find_makecontext_return());
    is_paused = settings->start_paused;
    madvise(&process_page, sizeof process_page, MADV_WIPEONFORK);
    threads_init();
    __atomic_store_n(&runtime.settings, settings, __ATOMIC_RELEASE);
}

static uint64_t inode_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

static void announce_process()
{
    struct trace_process *process = shared_allocate(sizeof *process);
    if (!process)
        return;
    process->pid = getpid();
    prctl(PR_GET_NAME, process->name);
    process->pid_namespace = inode_of("/proc/self/ns/pid");
    process->program_inode = inode_of("/proc/self/exe");
    process->base = (uint64_t)runtime.memory.base;
    process->start_time = trace_read_clock(runtime.settings);
    process->pause_state = is_paused ? process->start_time + 1 : 0;
    channel_publish(&process->record, RECORD_PROCESS);
    places_forget_mappings(true);
    process_advance_epoch();
    __atomic_store_n(&process_page.record, process, __ATOMIC_RELEASE);
}

static void join(void *)
{
    process_lock();
    if (!has_looked_for_launcher) {
        const char *path = secure_getenv(TRACE_MEMORY_VARIABLE);
        const struct trace_settings *settings = path ? map_memory(path) : nullptr;
        if (settings)
            attach(settings);
        __atomic_store_n(&has_looked_for_launcher, true, __ATOMIC_RELEASE);
    }
    if (runtime.settings && !process_page.record)
        announce_process();
    process_unlock();
}

bool process_join()
{
    if (LIKELY(__atomic_load_n(&process_page.record, __ATOMIC_ACQUIRE)))
        return true;
    /* There is no environment yet while the loader runs the resolvers of indirect functions. */
    if (__atomic_load_n(&has_looked_for_launcher, __ATOMIC_ACQUIRE) ? !runtime.settings : !environ)
        return false;
    run_guarded(join, nullptr);
    return process_page.record;
}

void process_set_paused(bool paused)
{
    uint64_t *state = &process_page.record->pause_state;
    uint64_t old = __atomic_load_n(state, __ATOMIC_RELAXED), new;
    do {
        if ((old & 1) == paused)
            return;
        uint64_t now = trace_read_clock(runtime.settings);
        new = paused ? now - old + 1 : trace_time_paused(old, now);
    } while (!__atomic_compare_exchange_n(state, &old, new, true, __ATOMIC_RELEASE, __ATOMIC_RELAXED));
    is_paused = paused;
    process_advance_epoch();
}

/* Before the program can change its environment, its user or its root. */
__attribute__((constructor(101))) static void process_begin()
{
    process_join();
}

/* Only makes the last times more exact. Calls go on being traced. */
__attribute__((destructor(101))) void process_end()
{
    struct trace_process *process = process_page.record;
    bool is_vfork_child = process && process->pid != system_call(SYS_getpid, 0, 0, 0, 0);
    if (!process || is_vfork_child || !process->has_threads)
        return;
    event_catch_up();
    process->end_time = trace_read_clock(runtime.settings);
    channel_ask(ASK_WATCH_PROCESS, process, 0);
}
