#include "collect/sampling/hazards.h"

#include "base/file.h"
#include "binary/finder.h"

#include <elf.h>
#include <limits.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

static bool holds(struct bytes bytes, const char *text, size_t size)
{
    return bytes.size && memmem(bytes.data, bytes.size, text, size);
}

static bool names_leak_sanitizer(struct bytes text)
{
    static const char *const signs[] = {"__asan_init", "__hwasan_init", "__lsan_init",
                                        "libasan.so",  "liblsan.so",    "libclang_rt.asan"};
    for (size_t i = 0; i < ARRAY_COUNT(signs); i++)
        if (holds(text, signs[i], strlen(signs[i])))
            return true;
    return false;
}

static enum hazard hazard_of_binary(const struct binary *binary)
{
    const struct binary_section *names =
        binary_section_named(binary, binary_layout(binary)->interpreter ? ".dynstr" : ".strtab");
    if (!names)
        return HAZARD_NONE;
    if (names_leak_sanitizer(names->contents))
        return HAZARD_SANITIZER;
    return holds(names->contents, "ptrace", sizeof "ptrace") ? HAZARD_DEBUGGER : HAZARD_NONE;
}

static bool preloads_leak_sanitizer(struct targets *targets, pid_t tid)
{
    procfs_read(tid, "environ", &targets->text);
    for (struct cursor variables = {buffer_bytes(&targets->text)}; cursor_remaining(&variables);) {
        struct bytes variable = bytes_of_string(cursor_string(&variables));
        if (bytes_start_with(variable, "LD_PRELOAD=") && names_leak_sanitizer(variable))
            return true;
    }
    return false;
}

enum hazard hazard_of_program(struct targets *targets, pid_t tid)
{
    if (preloads_leak_sanitizer(targets, tid))
        return HAZARD_SANITIZER;
    struct proc_path link = procfs_path(tid, "exe");
    char path[PATH_MAX] = "";
    AUTO_CLOSE int fd = file_open_regular(link.text);
    struct binary *binary = nullptr;
    if (fd >= 0 && readlink(link.text, path, sizeof path - 1) > 0)
        error_destroy(binary_open_fd(targets->finder, fd, path, &binary));
    if (!binary)
        return HAZARD_NONE;
    uint32_t known = id_map_find(&targets->hazards, (uintptr_t)binary);
    return known != NO_ID ? known : id_map_intern(&targets->hazards, (uintptr_t)binary, hazard_of_binary(binary));
}

static bool tracing_withholds_privileges(const struct targets *targets)
{
    return !(targets->own_status.capabilities & 1ULL << CAP_SYS_PTRACE);
}

static bool gives_privileges(const char *path, pid_t tid)
{
    struct stat file;
    struct thread_status status;
    if (stat(path, &file) != 0)
        return false;
    bool has_capabilities = getxattr(path, "security.capability", nullptr, 0) > 0;
    if (!(file.st_mode & (S_ISUID | S_ISGID) || has_capabilities) || !procfs_status(tid, &status))
        return false;
    return !status.gains_no_privileges &&
           ((file.st_mode & S_ISUID && file.st_uid != status.uid) ||
            (file.st_mode & S_ISGID && file.st_gid != status.gid) || (has_capabilities && status.uid != 0));
}

/* A path in the thread's memory, as one that Sonde can use. The caller frees it. */
static char *remote_path(pid_t tid, uint64_t runtime_addr)
{
    char path[PATH_MAX];
    path[process_memory_read(tid, runtime_addr, path, sizeof path - 1)] = 0;
    return memory_printf("%s/%s", procfs_path(tid, path[0] == '/' ? "root" : "cwd").text, path);
}

bool hazard_in_exec_call(const struct targets *targets, const struct stop *stop)
{
    if (!tracing_withholds_privileges(targets))
        return false;
    AUTO_FREE char *path = remote_path(stop->tid, stop_call(stop).arguments[0]);
    return gives_privileges(path, stop->tid);
}

bool hazard_repeat_exec(const struct targets *targets, struct target *target, struct stop *stop)
{
    if (!tracing_withholds_privileges(targets) || !gives_privileges(procfs_path(stop->tid, "exe").text, stop->tid))
        return false;
    /* The new stack holds the count of arguments, then the arguments and the environment, each ended by null. */
    struct system_call call = stop_call(stop);
    uint64_t word_size = call.is_32_bit ? 4 : 8, argument_count = 0;
    uint64_t path_addr = remote_auxiliary_value(stop->tid, call.is_32_bit, AT_EXECFN);
    AUTO_FREE char *path = remote_path(stop->tid, path_addr);
    if (!gives_privileges(path, stop->tid) || !process_memory_read(stop->tid, call.sp, &argument_count, word_size))
        return false;
    struct remote_calls calls = {.count = 1};
    calls.list[0] = (struct remote_call){call_number(CALL_EXECVE, call.is_32_bit),
                                         {path_addr, call.sp + word_size, call.sp + (argument_count + 2) * word_size}};
    return stop_queue_calls(stop, &target->process->stub_addr, &calls);
}
