#include "collect/tracing/shared_memory.h"

#include "base/clock.h"
#include "base/file.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

/* Address space only: a page exists once it is touched. */
constexpr uint64_t LARGEST_SIZE = (uint64_t)4 << 30;
constexpr uint64_t SMALLEST_SIZE = (uint64_t)1 << 20;
/* Over this long, two readings give the counter's rate to a part in ten thousand. */
constexpr int64_t RATE_BASELINE_NS = NS_PER_MS / 2;

#if defined(__x86_64__)
/* The CPU must say that its counter runs at one rate, and the kernel must have found all cores to agree. */
static bool counter_is_invariant()
{
    enum { POWER_MANAGEMENT_LEAF = 7, INVARIANT_TSC = 1 << 8 };
    unsigned unused, features = 0;
    if (!__get_cpuid(0x80000000 + POWER_MANAGEMENT_LEAF, &unused, &unused, &unused, &features) ||
        !(features & INVARIANT_TSC))
        return false;
    AUTO_VECTOR struct buffer sources = {};
    error_destroy(file_read("/sys/devices/system/clocksource/clocksource0/available_clocksource", &sources));
    const char *names = buffer_string(&sources);
    return strncmp(names, "tsc ", 4) == 0 || strstr(names, " tsc ");
}

static bool has_xsave()
{
    unsigned unused, features = 0;
    return __get_cpuid(1, &unused, &unused, &features, &unused) && (features & bit_OSXSAVE);
}
#else
static bool counter_is_invariant()
{
    return true;
}

static bool has_xsave()
{
    return false;
}
#endif

/* The tightest of a few tries, since any one may be interrupted. */
static void read_both_clocks(const struct shared_memory *memory, uint64_t *reading, uint64_t *ns)
{
    uint64_t tightest = UINT64_MAX;
    for (int attempt = 0; attempt < 5; attempt++) {
        uint64_t before = clock_now_ns(CLOCK_MONOTONIC), between = trace_read_clock(&memory->settings);
        uint64_t width = clock_now_ns(CLOCK_MONOTONIC) - before;
        if (width < tightest) {
            tightest = width;
            *reading = between;
            *ns = before + width / 2 - memory->origin_ns;
        }
    }
}

const struct tick_scale *shared_memory_scale(struct shared_memory *memory)
{
    struct tick_scale *scale = &memory->scale;
    while (!scale->ns_per_tick) {
        uint64_t reading = 0, ns = 0;
        read_both_clocks(memory, &reading, &ns);
        if (ns - scale->first_reading_ns >= RATE_BASELINE_NS)
            scale->ns_per_tick = (double)(ns - scale->first_reading_ns) / (double)(reading - scale->first_reading);
    }
    return scale;
}

static uint64_t size_within_limits()
{
    struct rlimit address_space = {RLIM_INFINITY}, file_size = {RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &address_space);
    getrlimit(RLIMIT_FSIZE, &file_size);
    return MIN(LARGEST_SIZE, MIN(address_space.rlim_cur / 8, file_size.rlim_cur)) & -(uint64_t)TRACE_SETTINGS_SIZE;
}

static struct error *map(struct shared_memory *memory)
{
    memory->size = size_within_limits();
    if (memory->size < SMALLEST_SIZE)
        return error_create("no room for the memory shared with the program; raise `ulimit -f` and `ulimit -v`");
    memory->fd = memfd_create(TRACE_MEMORY_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    /* Sealed, it cannot be cut short under the launcher's feet. */
    void *base = MAP_FAILED;
    if (memory->fd >= 0 && ftruncate(memory->fd, (off_t)memory->size) == 0 &&
        fcntl(memory->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        base = mmap(nullptr, memory->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, memory->fd, 0);
    if (base == MAP_FAILED)
        return error_errno("cannot make the memory shared with the program");
    madvise(base, memory->size, MADV_DONTDUMP);
    memory->base = base;
    return nullptr;
}

static pthread_mutex_t *launcher_alive(const struct shared_memory *memory)
{
    return &((struct trace_settings *)memory->base)->launcher_alive;
}

struct error *shared_memory_init(struct shared_memory *memory, struct trace_settings settings, bool system_clock,
                                 uint64_t min_span_ns, uint64_t origin_ns)
{
    *memory = (struct shared_memory){.fd = -1, .settings = settings, .origin_ns = origin_ns};
    TRY(map(memory));
    memory->settings.magic = TRACE_MAGIC;
    memory->settings.size = memory->size;
    memory->settings.use_counter = settings.timed && !system_clock && counter_is_invariant();
    memory->settings.has_xsave = has_xsave();
    memory->scale.ns_per_tick = memory->settings.use_counter ? 0 : 1.0 / (1 << TRACE_TIME_SHIFT);
    read_both_clocks(memory, &memory->scale.first_reading, &memory->scale.first_reading_ns);
    if (min_span_ns)
        memory->settings.min_span =
            (uint64_t)MIN((double)min_span_ns / shared_memory_scale(memory)->ns_per_tick, (double)TRACE_LONGEST);
    *(struct trace_settings *)memory->base = memory->settings;
    memory->state = (struct trace_state *)(memory->base + TRACE_SETTINGS_SIZE);
    memory->state->used = TRACE_SETTINGS_SIZE + sizeof *memory->state;

    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    memory->listening =
        pthread_mutex_init(launcher_alive(memory), &attributes) == 0 && pthread_mutex_lock(launcher_alive(memory)) == 0;
    pthread_mutexattr_destroy(&attributes);
    return memory->listening ? nullptr : error_create("this system has no robust mutexes, which tracing needs");
}

void shared_memory_stop_listening(struct shared_memory *memory)
{
    if (memory->listening)
        pthread_mutex_unlock(launcher_alive(memory));
    memory->listening = false;
}

void shared_memory_deinit(struct shared_memory *memory)
{
    shared_memory_stop_listening(memory);
    if (memory->base)
        munmap(memory->base, memory->size);
    file_close_variable(&memory->fd);
}

uint64_t shared_memory_touched(const struct shared_memory *memory)
{
    struct stat status;
    return fstat(memory->fd, &status) == 0 ? (uint64_t)status.st_blocks * DEV_BSIZE : memory->size;
}

/* Each process holds a shared lock for as long as it has the mapping. */
bool shared_memory_is_in_use(const struct shared_memory *memory)
{
    return flock(memory->fd, LOCK_EX | LOCK_NB) != 0 || flock(memory->fd, LOCK_UN) != 0;
}

void shared_memory_wait(const struct shared_memory *memory, uint32_t seen, uint64_t timeout_ns)
{
    struct timespec timeout = {(time_t)(timeout_ns / NS_PER_SECOND), (long)(timeout_ns % NS_PER_SECOND)};
    syscall(SYS_futex, &memory->state->doorbell, FUTEX_WAIT, seen, &timeout);
}

void shared_memory_wake(uint32_t *futex)
{
    syscall(SYS_futex, futex, FUTEX_WAKE, INT_MAX);
}

bool shared_memory_copy(const struct shared_memory *memory, uint32_t id, void *out, size_t size)
{
    const void *block = shared_memory_at(memory, id, size);
    if (block)
        memcpy(out, block, size);
    else
        memset(out, 0, size);
    return block;
}

char *shared_memory_text(const struct shared_memory *memory, uint32_t id, size_t offset, size_t most)
{
    const char *block = shared_memory_at(memory, id, offset);
    if (!block)
        return memory_require(strdup(""));
    const char *text = block + offset;
    return memory_require(strndup(text, MIN(most, (size_t)(memory->base + memory->size - text))));
}
