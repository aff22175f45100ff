#include "collect/sampling/procfs.h"

#include "base/file.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

struct proc_path procfs_path(pid_t tid, const char *name)
{
    struct proc_path path;
    snprintf(path.text, sizeof path.text, "/proc/%d/task/%d/%s", tid, tid, name);
    return path;
}

static bool read_text(const char *path, struct buffer *out)
{
    out->count = 0;
    struct error *error = file_read(path, out);
    bool was_read = !error && out->count;
    error_destroy(error);
    return was_read;
}

bool procfs_read(pid_t tid, const char *name, struct buffer *out)
{
    return read_text(procfs_path(tid, name).text, out);
}

bool procfs_name(pid_t tid, struct buffer *out)
{
    bool exists = procfs_read(tid, "comm", out);
    out->count -= exists; /* The line's end. */
    return exists;
}

static void list_numbers(const char *path, pid_vector *out)
{
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (struct dirent *entry; (entry = readdir(directory));) {
        pid_t id = (pid_t)strtol(entry->d_name, nullptr, 10);
        if (id > 0)
            vector_push(out, id);
    }
    closedir(directory);
}

void procfs_list_processes(pid_vector *out)
{
    list_numbers("/proc", out);
}

void procfs_list_threads(pid_t pid, pid_vector *out)
{
    AUTO_FREE char *path = memory_printf("/proc/%d/task", pid);
    list_numbers(path, out);
}

void procfs_list_family(pid_t pid, pid_vector *out)
{
    AUTO_VECTOR pid_vector all = {};
    AUTO_VECTOR pid_vector parents = {};
    procfs_list_processes(&all);
    vector_for_each (process, &all) {
        struct thread_stat stat;
        bool counts = *process != getpid() && *process != pid && procfs_stat(*process, &stat);
        vector_push(&parents, counts ? stat.parent_pid : 0);
    }
    size_t next = out->count;
    vector_push(out, pid);
    for (; next < out->count; next++)
        for (size_t i = 0; i < all.count; i++)
            if (parents.items[i] == out->items[next])
                vector_push(out, all.items[i]);
}

struct stat procfs_descriptor_status(pid_t tid, int fd)
{
    AUTO_FREE char *path = memory_printf("/proc/%d/fd/%d", tid, fd);
    struct stat status;
    return stat(path, &status) == 0 ? status : (struct stat){};
}

long procfs_kernel_setting(const char *name, long if_absent)
{
    AUTO_FREE char *path = memory_printf("/proc/sys/kernel/%s", name);
    AUTO_VECTOR struct buffer text = {};
    return read_text(path, &text) ? strtol(buffer_string(&text), nullptr, 10) : if_absent;
}

/* What follows a label in a status file; "" if it has no such line. */
static const char *field(const char *status, const char *label)
{
    const char *line = strstr(status, label);
    return line ? line + strlen(label) : "";
}

static uint64_t decimal_field(const char *status, const char *label)
{
    return strtoull(field(status, label), nullptr, 10);
}

/* The last number on the line, or `if_absent`. */
static uint64_t last_number(const char *line, uint64_t if_absent)
{
    const char *tab = memrchr(line, '\t', strcspn(line, "\n"));
    return tab ? strtoull(tab, nullptr, 10) : if_absent;
}

bool procfs_status(pid_t tid, struct thread_status *out)
{
    AUTO_VECTOR struct buffer buffer = {};
    if (!procfs_read(tid, "status", &buffer))
        return false;
    const char *text = buffer_string(&buffer), *name = field(text, "Name:\t");
    char state = *field(text, "\nState:\t");
    *out = (struct thread_status){
        .is_dead = state == 'Z' || state == 'X',
        .pid = (pid_t)decimal_field(text, "\nTgid:"),
        .parent_pid = (pid_t)decimal_field(text, "\nPPid:"),
        .tracer = (pid_t)decimal_field(text, "\nTracerPid:"),
        .uid = (uid_t)last_number(field(text, "\nUid:"), 0),
        .gid = (gid_t)last_number(field(text, "\nGid:"), 0),
        .blocked = strtoull(field(text, "\nSigBlk:"), nullptr, 16),
        .ignored = strtoull(field(text, "\nSigIgn:"), nullptr, 16),
        .caught = strtoull(field(text, "\nSigCgt:"), nullptr, 16),
        .pending = strtoull(field(text, "\nSigPnd:"), nullptr, 16),
        .shared_pending = strtoull(field(text, "\nShdPnd:"), nullptr, 16),
        .capabilities = strtoull(field(text, "\nCapEff:"), nullptr, 16),
        .thread_count = decimal_field(text, "\nThreads:"),
        .seccomp_filters = MAX(decimal_field(text, "\nSeccomp_filters:"), decimal_field(text, "\nSeccomp:") != 0),
        .voluntary_switches = decimal_field(text, "\nvoluntary_ctxt_switches:"),
        .mapped_kb = decimal_field(text, "\nVmSize:"),
        .code_kb = decimal_field(text, "\nVmExe:") + decimal_field(text, "\nVmLib:"),
        .gains_no_privileges = decimal_field(text, "\nNoNewPrivs:") != 0,
        .has_shadow_stack = strstr(text, "\nx86_Thread_features:\tshstk") != nullptr,
    };
    out->inner_pid = (pid_t)last_number(field(text, "\nNStgid:"), (uint64_t)out->pid);
    out->inner_tid = (pid_t)last_number(field(text, "\nNSpid:"), (uint64_t)tid);
    snprintf(out->name, sizeof out->name, "%.*s", (int)strcspn(name, "\n"), name);
    return true;
}

bool procfs_stat(pid_t tid, struct thread_stat *out)
{
    AUTO_VECTOR struct buffer buffer = {};
    return procfs_read(tid, "stat", &buffer) && procfs_parse_stat(buffer_string(&buffer), out);
}

bool procfs_parse_stat(char *text, struct thread_stat *out)
{
    enum {
        FIRST_AFTER_NAME = 3,
        PARENT = 4,
        MINOR_FAULTS = 10,
        MAJOR_FAULTS = 12,
        USER_TIME = 14,
        SYSTEM_TIME = 15,
        MAPPED_SIZE = 23,
        STACK_START = 28
    };
    char *name_end = strrchr(text, ')');
    if (!name_end || !name_end[1])
        return false;
    uint64_t fields[STACK_START + 1] = {};
    char *rest = name_end + 2;
    for (int i = FIRST_AFTER_NAME; i <= STACK_START && rest; i++)
        fields[i] = strtoull(strsep(&rest, " "), nullptr, 10);
    *out = (struct thread_stat){fields[USER_TIME],          fields[SYSTEM_TIME],
                                fields[STACK_START],        fields[MINOR_FAULTS] + fields[MAJOR_FAULTS],
                                fields[MAPPED_SIZE] / 1024, (pid_t)fields[PARENT]};
    return true;
}

size_t process_memory_read(pid_t tid, uint64_t runtime_addr, void *out, size_t size)
{
    struct iovec local = {out, size}, remote = {(void *)runtime_addr, size};
    ssize_t result = process_vm_readv(tid, &local, 1, &remote, 1, 0);
    return result > 0 ? (size_t)result : 0;
}

bool process_memory_write(pid_t tid, uint64_t runtime_addr, struct bytes bytes)
{
    struct iovec local = {(void *)bytes.data, bytes.size}, remote = {(void *)runtime_addr, bytes.size};
    return process_vm_writev(tid, &local, 1, &remote, 1, 0) == (ssize_t)bytes.size;
}
