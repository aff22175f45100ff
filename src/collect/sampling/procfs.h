/* What /proc says about a thread, and its memory. A thread may vanish at any moment, so all of it can fail.
 * Any thread may call these. */
#pragma once
#include "base/buffer.h"

#include <sys/stat.h>

typedef VECTOR(pid_t) pid_vector;

struct proc_path {
    char text[96];
};

/* The path of one of a thread's own files, such as "status". */
struct proc_path procfs_path(pid_t tid, const char *name);
/* These replace the contents of `out`. */
bool procfs_read(pid_t tid, const char *name, struct buffer *out);
bool procfs_name(pid_t tid, struct buffer *out);
/* These add to `out`. */
void procfs_list_processes(pid_vector *out);
void procfs_list_threads(pid_t pid, pid_vector *out);
/* The process first, then its descendants, but for Sonde and its own. */
void procfs_list_family(pid_t pid, pid_vector *out);
/* Of the file behind one of the thread's descriptors; all zero if there is none. */
struct stat procfs_descriptor_status(pid_t tid, int fd);
/* A setting under /proc/sys/kernel. */
long procfs_kernel_setting(const char *name, long if_absent);

struct thread_status {
    char name[64];
    bool is_dead;
    pid_t pid, parent_pid, tracer;
    pid_t inner_pid, inner_tid; /* In its own pid namespace. */
    uid_t uid;                  /* Effective. */
    gid_t gid;
    uint64_t blocked, ignored, caught, pending, shared_pending; /* Sets of signals. */
    uint64_t capabilities;                                      /* Effective. */
    uint64_t thread_count, seccomp_filters, voluntary_switches;
    uint64_t mapped_kb, code_kb;
    bool gains_no_privileges, has_shadow_stack;
};

bool procfs_status(pid_t tid, struct thread_status *out);

static inline uint64_t signal_bit(int number)
{
    return 1ULL << (number - 1);
}

struct thread_stat {
    uint64_t user_ticks, system_ticks;
    uint64_t stack_start; /* Where the first thread's stack pointer was when the program began. */
    uint64_t faults, mapped_kb;
    pid_t parent_pid;
};

bool procfs_stat(pid_t tid, struct thread_stat *out);
/* From the text of the file, which it overwrites. */
bool procfs_parse_stat(char *text, struct thread_stat *out);

/* Returns how much it read before the first page that cannot be. */
size_t process_memory_read(pid_t tid, uint64_t runtime_addr, void *out, size_t size);
/* Writes only where the process itself may. */
bool process_memory_write(pid_t tid, uint64_t runtime_addr, struct bytes bytes);
