/* The guest's system calls that matter: those about mappings, signals, threads and exec, and sonde.h's requests. */
#include "plugin.h"

#define SONDE_DISABLE
#include "sonde.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

enum call {
    CALL_OTHER,
    CALL_MMAP,
    CALL_MUNMAP,
    CALL_MREMAP,
    CALL_SIGACTION,
    CALL_CLONE,
    CALL_PRCTL,
    CALL_EXIT,
    CALL_EXECVE,
    CALL_EXECVEAT,
    CALL_GETPID,
};

enum { CALL_LIMIT = 400, MAX_ERRNO = 4095 };
/* QEMU's own result for a return from a signal handler. */
enum { RESULT_SIGRETURN = -513 };

static const uint8_t x86_64_calls[CALL_LIMIT] = {
    [9] = CALL_MMAP,    [11] = CALL_MUNMAP, [13] = CALL_SIGACTION, [25] = CALL_MREMAP,
    [39] = CALL_GETPID, [56] = CALL_CLONE,  [59] = CALL_EXECVE,    [60] = CALL_EXIT,
    [157] = CALL_PRCTL, [231] = CALL_EXIT,  [322] = CALL_EXECVEAT,
};
#define CALLS_OF_32_BIT_CPUS \
    [1] = CALL_EXIT, [11] = CALL_EXECVE, [20] = CALL_GETPID, [67] = CALL_SIGACTION, [91] = CALL_MUNMAP, \
    [120] = CALL_CLONE, [163] = CALL_MREMAP, [172] = CALL_PRCTL, [174] = CALL_SIGACTION, [192] = CALL_MMAP
static const uint8_t x86_32_calls[CALL_LIMIT] = {CALLS_OF_32_BIT_CPUS, [252] = CALL_EXIT, [358] = CALL_EXECVEAT};
static const uint8_t arm_calls[CALL_LIMIT] = {CALLS_OF_32_BIT_CPUS, [248] = CALL_EXIT, [387] = CALL_EXECVEAT};
static const uint8_t generic_calls[CALL_LIMIT] = {
    [93] = CALL_EXIT,    [94] = CALL_EXIT,    [134] = CALL_SIGACTION, [167] = CALL_PRCTL,
    [172] = CALL_GETPID, [215] = CALL_MUNMAP, [216] = CALL_MREMAP,    [220] = CALL_CLONE,
    [221] = CALL_EXECVE, [222] = CALL_MMAP,   [281] = CALL_EXECVEAT,
};

static enum call call_of(int64_t number)
{
    const uint8_t *calls = plugin.isa == ISA_X86_64   ? x86_64_calls
                           : plugin.isa == ISA_X86_32 ? x86_32_calls
                           : plugin.isa == ISA_ARM    ? arm_calls
                                                      : generic_calls;
    return number >= 0 && number < CALL_LIMIT ? calls[number] : CALL_OTHER;
}

static void note_handler(uint64_t action)
{
    uint64_t address;
    if (!action || !guest_word(action, &address) || address <= 1) /* SIG_DFL, SIG_IGN */
        return;
    struct code_place place = mappings_find(plugin.isa == ISA_ARM ? address & ~UINT64_C(1) : address);
    uint32_t id = record_intern((struct bytes){(const uint8_t *)&place, sizeof place}, nullptr);
    struct channel *channel = plugin.channel;
    for (uint32_t i = 0; id && i < MAX_HANDLERS; i++) {
        uint32_t present = 0;
        bool added = atomic_compare_exchange_strong(&channel->handlers[i], &present, id);
        atomic_compare_exchange_strong(&channel->handler_count, &(uint32_t){i}, i + 1);
        if (added || present == id)
            return;
    }
}

static char emulator_name[16];

/* The guest's threads are the host's, so they have the names that the guest gives them. */
static void write_thread_name()
{
    char name[sizeof emulator_name] = "";
    prctl(PR_GET_NAME, name);
    if (strcmp(name, emulator_name) != 0)
        stream_write(EVENT_THREAD_NAME, record_text(name));
}

static bool read_strings(uint64_t address, string_vector *strings)
{
    for (uint64_t pointer; address; address += plugin.is_32_bit ? 4 : 8) {
        if (!guest_word(address, &pointer))
            return false;
        if (!pointer)
            break;
        vector_push(strings, guest_string(pointer));
        if (!*vector_last(strings))
            return false;
    }
    vector_push(strings, nullptr);
    return true;
}

/* A path that still means the file after the exec, when descriptors have closed and /proc/self/exe is QEMU. */
static const char *lasting_path(struct arena *arena, int directory, const char *path)
{
    if (directory != AT_FDCWD && *path != '/')
        path = arena_printf(arena, "/proc/self/fd/%d%s%s", directory, *path ? "/" : "", path);
    if (strncmp(path, "/proc/", 6) != 0 && strncmp(path, "/dev/fd/", 8) != 0)
        return path;
    AUTO_FREE char *real = realpath(path, nullptr);
    AUTO_FREE char *emulator = realpath("/proc/self/exe", nullptr);
    if (real && emulator && strcmp(real, emulator) == 0 && qemu_plugin_path_to_binary)
        return qemu_plugin_path_to_binary();
    return real ? arena_copy(arena, bytes_of_string(real)) : nullptr;
}

/* QEMU would hand the exec to the host's kernel. Where this returns, it still does, and any error is the kernel's. */
static void follow_exec(int directory, uint64_t path_address, uint64_t argv_address, uint64_t environment_address)
{
    AUTO_VECTOR string_vector argv = {};
    AUTO_VECTOR string_vector environment = {};
    const char *asked = guest_string(path_address);
    if (!asked || !read_strings(argv_address, &argv) || !read_strings(environment_address, &environment) ||
        !stream_is_heard())
        return;
    CLEANUP(guest_deinit) struct guest guest = {};
    const struct emulator_table *emulators = &plugin.channel->emulators;
    const char *path = lasting_path(&guest.arena, directory, asked);
    if (path && guest_resolve(&guest, path, argv.items) != 0)
        return;
    write_thread_name();
    stream_expect_end();
    if (path && !guest.changes_user && *emulators->by_isa[guest.isa].path && guest_find_sysroot(&guest, emulators) &&
        eaccess(emulators->channel, W_OK) == 0 && eaccess(emulators->plugin, R_OK) == 0) {
        guest_make_command(&guest, emulators, environment.items, stream_write_origin(EVENT_ORIGIN));
        plugin.channel->execs_under_way++;
        execve(guest.command.items[0], (char *const *)guest.command.items, (char *const *)guest.environment.items);
        plugin.channel->execs_under_way--;
    }
    stream_write(EVENT_NATIVE_EXEC, record_text(asked));
}

void request_write(unsigned request, uint32_t text)
{
    if (request == SONDE_PAUSE_ || request == SONDE_RESUME_)
        stream_set_paused(request == SONDE_PAUSE_);
    else if (request == SONDE_MARK_)
        stream_write(EVENT_MARK, text);
    else if (request == SONDE_ZONE_BEGIN_)
        stream_write(EVENT_ZONE_BEGIN, text);
    else if (request == SONDE_ZONE_END_)
        stream_write(EVENT_ZONE_END, 0);
}

static void serve_request(unsigned request, uint64_t address)
{
    const char *text = guest_string(address);
    if (!text)
        return;
    if (request == 0) { /* It asks whether anyone is listening. */
        *(char *)text = 'e';
        return;
    }
    char copy[SONDE_MAX_TEXT + 1] = "";
    strncat(copy, text, SONDE_MAX_TEXT);
    request_write(request, record_text(copy));
}

/* Arguments and results arrive sign-extended. */
static uint64_t guest_value(uint64_t value)
{
    return plugin.is_32_bit ? (uint32_t)value : value;
}

/* What this thread's mmap or mremap has asked for. */
static thread_local struct {
    uint64_t size;
    bool is_anonymous;
} requested;

static void on_call(uint64_t id, unsigned cpu, int64_t number, uint64_t a, uint64_t b, uint64_t c, uint64_t d,
                    uint64_t e, uint64_t f, uint64_t g, uint64_t h)
{
    (void)id, (void)cpu, (void)e, (void)f, (void)g, (void)h;
    a = guest_value(a), b = guest_value(b), c = guest_value(c), d = guest_value(d);
    enum call call = call_of(number);
    if (call == CALL_MMAP || call == CALL_MREMAP || call == CALL_MUNMAP) {
        requested.size = call == CALL_MREMAP ? c : b;
        requested.is_anonymous = call == CALL_MMAP && (d & MAP_ANONYMOUS);
        if (call != CALL_MMAP)
            mappings_replace(a, b, false);
    } else if (call == CALL_SIGACTION) {
        note_handler(b);
    } else if (call == CALL_CLONE && (a & CLONE_THREAD)) {
        stream_expect_threads();
        plugin.origin = stream_write_origin(EVENT_ORIGIN);
    } else if (call == CALL_EXIT) {
        write_thread_name();
        stream_expect_end();
    } else if (call == CALL_EXECVE) {
        follow_exec(AT_FDCWD, a, b, c);
    } else if (call == CALL_EXECVEAT) {
        follow_exec((int)a, b, c, d);
    } else if (call == CALL_GETPID && a == SONDE_EMULATE_MAGIC_) {
        serve_request((unsigned)b, c);
    }
}

static void on_result(uint64_t id, unsigned cpu, int64_t number, int64_t result)
{
    (void)id, (void)cpu;
    enum call call = call_of(number);
    if (result == RESULT_SIGRETURN)
        stream_write(EVENT_SIGNAL_RETURN, 0);
    else if (call == CALL_PRCTL)
        write_thread_name();
    else if ((call == CALL_MMAP || call == CALL_MREMAP) && (result >= 0 || result < -MAX_ERRNO))
        mappings_replace(guest_value((uint64_t)result), requested.size, requested.is_anonymous);
}

static thread_local uint32_t fork_origin;

static void before_fork()
{
    fork_origin = stream_write_origin(EVENT_FORK);
}

static void in_child()
{
    plugin.process = ++plugin.channel->last_serial;
    plugin.origin = fork_origin;
    stream_forget();
}

void syscalls_install(uint64_t id)
{
    prctl(PR_GET_NAME, emulator_name);
    pthread_atfork(before_fork, nullptr, in_child);
    qemu_plugin_register_vcpu_syscall_cb(id, on_call);
    qemu_plugin_register_vcpu_syscall_ret_cb(id, on_result);
}
