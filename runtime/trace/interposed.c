/* What the preloaded runtime learns from library calls. Counts and callers do not depend on it, as static binaries
 * show: it tells when control left a call, and which inlined calls it left. dlclose matters more, since another
 * library may come to the same addresses. */
#include "interposed.h"
#include "runtime.h"

#include <dlfcn.h>
#include <setjmp.h>

enum effect { JUMPS, SWITCHES, CATCHES, EXITS };

#define ROW(name, effect) {#name, effect},
static struct {
    const char *name;
    enum effect effect;
    void *real;
} functions[] = {INTERPOSED_FUNCTIONS(ROW)};

static int (*real_dlclose)(void *handle);

__attribute__((visibility("hidden"))) void *hear_call(const void *argument, unsigned index, uint64_t sp, uint64_t site);

extern void end_catch() __asm__("__cxa_end_catch") __attribute__((weak, visibility("default")));

/* glibc hides the stack pointer in a jmp_buf with a secret of the process. */
static uint64_t pointer_guard;

static uint64_t scrambled_sp(const uint64_t *buffer)
{
#if defined(__x86_64__)
    enum { SAVED_SP = 6, ROTATION = 17 };
    return buffer[SAVED_SP] >> ROTATION | buffer[SAVED_SP] << (64 - ROTATION);
#else
    enum { SAVED_SP = 13 };
    return buffer[SAVED_SP];
#endif
}

static __attribute__((noinline)) void find_pointer_guard()
{
    jmp_buf buffer;
    uint64_t sp;
    (void)_setjmp(buffer);
#if defined(__x86_64__)
    __asm__ volatile("mov %%rsp, %0" : "=r"(sp) : : "memory");
#else
    __asm__ volatile("mov %0, sp" : "=r"(sp) : : "memory");
#endif
    pointer_guard = scrambled_sp((const uint64_t *)buffer) ^ sp;
}

/* Early, since these are called from signal handlers, and dlsym forgets what dlerror would say. */
static void find_real_functions(void *)
{
    for (size_t i = 0; i < ARRAY_COUNT(functions); i++)
        if (functions[i].effect != CATCHES || end_catch)
            functions[i].real = dlsym(RTLD_NEXT, functions[i].name);
    real_dlclose = (int (*)(void *))dlsym(RTLD_NEXT, "dlclose");
    find_pointer_guard();
}

__attribute__((constructor(101))) static void interposed_begin()
{
    run_guarded(find_real_functions, nullptr);
}

/* A plugin may have brought a C++ library that only it can see. */
static void *find_through_caller(const char *name, uint64_t site)
{
    Dl_info caller;
    void *handle = dladdr((void *)site, &caller) ? dlopen(caller.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    void *real = handle ? dlsym(handle, name) : nullptr;
    if (handle)
        real_dlclose(handle);
    return real;
}

static void *find_real(unsigned index, uint64_t site)
{
    int saved_errno = errno;
    if (!real_dlclose)
        interposed_begin();
    void *real = functions[index].real = dlsym(RTLD_NEXT, functions[index].name);
    if (!real)
        real = find_through_caller(functions[index].name, site);
    errno = saved_errno;
    return real;
}

static void note_switch()
{
    if (this_thread.lane && runtime.timed && !gate_is_busy(this_thread.gate) && !this_thread.switched_at) {
        this_thread.switched_at = trace_read_clock(runtime.settings);
        KEEP_ORDER();
        this_thread.gate = GATE_CLOSED;
    }
}

static void note_jump(const uint64_t *buffer)
{
    event_land(scrambled_sp(buffer) ^ pointer_guard, 0, false);
}

void *hear_call(const void *argument, unsigned index, uint64_t sp, uint64_t site)
{
    void *real = functions[index].real ?: find_real(index, site);
    switch (functions[index].effect) {
    case JUMPS:
        note_jump(argument);
        break;
    case SWITCHES:
        note_switch();
        break;
    case CATCHES:
        event_land(sp, site, true);
        break;
    case EXITS:
        process_end();
        break;
    }
    return real;
}

static void forget_mappings(void *)
{
    process_lock();
    places_forget_mappings(false);
    __atomic_add_fetch(&runtime.unloads, 1, __ATOMIC_RELEASE);
    process_advance_epoch();
    process_unlock();
}

__attribute__((visibility("default"))) int dlclose(void *handle)
{
    if (!real_dlclose)
        interposed_begin();
    int result = real_dlclose(handle);
    if (process_page.record)
        run_guarded(forget_mappings, nullptr);
    return result;
}
