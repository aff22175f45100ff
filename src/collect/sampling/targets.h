/* The threads that the collector looks at or stops, and what the parts of that machinery share:
 *
 *     tracer.h    serves their stops under ptrace, and attaches to them and lets them go
 *     triggers.h  makes a thread's own use of the CPU stop it
 *     waking.h    hides from the program that a system call was disturbed
 *     hazards.h   recognises programs that cannot live under ptrace
 *     survey.h    looks at threads without stopping them
 *
 * Only the collector's thread uses any of it. */
#pragma once
#include "collect/sampling/perf_sampler.h"
#include "collect/sampling/stop.h"

constexpr int64_t LEAVING_TIME_NS = 100 * NS_PER_MS;

enum { MAX_STACK_SIZE = 256 << 20, EXPECTED_COUNT = 6 };

enum hazard { HAZARD_NONE, HAZARD_SANITIZER, HAZARD_DEBUGGER };

struct target_process {
    pid_t pid;
    size_t thread_count, stopping_count; /* The second counts those that have a trigger. */
    uint64_t stack_start;                /* 0 until needed. */
    enum hazard hazard;
    bool is_leaving;      /* Each thread is let go at its next stop. */
    bool switches_stacks; /* So a snapshot also has the stack that frame pointers lead to. */
    uint64_t stub_addr;
    VECTOR(int) dead_timers; /* Those of threads that have ended. */

    struct known_maps {
        uint64_t hash, mapped_kb, code_kb;
        uint64_t read_ns, cost_ns;
        bool may_be_stale;
    } maps;
};

enum trigger { TRIGGER_NONE, TRIGGER_EVENT, TRIGGER_TIMER, TRIGGER_SURVEY };

/* What the scheduler says of a thread. It has not run while this stays the same. */
struct progress {
    uint64_t cpu_ns, turns;
};

struct target {
    pid_t tid;
    struct target_process *process;
    int schedstat_fd, syscall_fd, stat_fd; /* Or -1. */
    uint64_t name_hash;
    uint64_t faults; /* How many it had taken when its mappings were last checked. */

    /* Tracing. */
    bool is_traced;
    bool was_interrupted, is_group_stopped;
    bool has_ended;          /* A first thread that ends before the others is reported only with the last of them. */
    bool is_held;            /* At the entry to a call that must wait until other threads have been let go. */
    uint32_t calls_to_watch; /* So many more system calls stop it. */

    /* Sampling by stops. */
    enum trigger trigger, wanted_trigger;
    bool wants_change;                    /* The wanted one has yet to be tried, */
    uint64_t wanted_cpu_ns;               /* since it had used this much CPU time. */
    int event_fd, event_signal, timer_id; /* -1 when there is none, or it is not yet known. */
    bool is_sampled;                      /* Its stops account for its CPU time, so far up to `counted_cpu_ns`. */
    uint64_t counted_cpu_ns, sample_count;
    uint64_t period_ns;
    uint8_t restarts;            /* How many of the survey's interrupts in a row have had a call start again. */
    uint64_t hold_ns, needed_ns; /* With a hold, it is let go when its stack has not been deep for that long. */

    /* Copying its stack. */
    uint64_t thread_pointer;
    uint64_t signalled_sp; /* Where its own stack was when it last took a signal there. */
    uint64_t reach;        /* How much to copy of a stack whose top is unknown. */

    /* Waiting. */
    struct progress progress;
    uint64_t progress_ns, looked_ns, next_look_ns;
    enum { SEEN_NOTHING, SEEN_RUNNING, SEEN_BLOCKED } seen;
    bool was_seen_running; /* Or to have run, since it was first looked at. */
    bool needs_registers;
    uint64_t registers_switches; /* Its count of voluntary switches while in the wait whose registers were read. */
    uint64_t transfer_sp;        /* Where its stack was in the last transfer that had to be finished. */
    struct timed_wait {
        uint64_t start_ns;    /* It began no later than this... */
        uint64_t switches;    /* ...if the thread has blocked just so many times, */
        bool is_followed;     /* or if the thread has been watched since. */
        uint64_t unseen_ns;   /* How much earlier it may have begun. */
        uint64_t deadline_ns; /* If it has been started again, when to end it; otherwise 0. */
    } wait;
};

struct targets {
    struct mailbox *mailbox;
    struct perf_sampler *perf; /* Null when stops are the only source, and must also tell of tasks and mappings. */
    struct binary_finder *finder;
    uint64_t interval_ns, tick_ns;
    bool wall;
    bool is_ending;
    uint64_t ended_ns;

    VECTOR(struct target *) list; /* By rising tid. */
    size_t traced_count, spare_descriptors;
    struct thread_status own_status;
    struct id_map hazards;          /* By binary. */
    uint64_t held_until_ns;         /* 0 when no thread is held. */
    uint64_t deadline_ns;           /* No wait has to be ended sooner. */
    uint64_t missed_ns;             /* CPU time that stops were to account for, and no sample stands for. */
    struct id_map unsampled_ns;     /* The part that brief threads used, by the hash of their name. */
    pid_t expected[EXPECTED_COUNT]; /* The threads that are likeliest to stop next, or 0. */
    uint64_t search_ns;             /* When all may next be searched for one that has stopped. */
    bool owes_search;               /* SIGCHLD has come since the last search, and one can stand for many. */
    struct survey_progress {
        pid_t next_tid;
        uint64_t cost_ns;
    } survey;
    struct buffer text;
};

void targets_init(struct targets *targets, const struct sampling_options *options, struct mailbox *mailbox,
                  struct perf_sampler *perf, struct binary_finder *finder);
void targets_deinit(struct targets *targets);

/* Where the tid is in the list, or would go. */
size_t targets_position(const struct targets *targets, pid_t tid);
/* Null when it is not known. */
struct target *targets_find(const struct targets *targets, pid_t tid);
struct target *targets_add(struct targets *targets, pid_t pid, pid_t tid);
void targets_remove(struct targets *targets, struct target *target);

static inline bool target_is_in_stub(const struct target *target, uint64_t pc)
{
    return pc - target->process->stub_addr < REMOTE_STUB_SIZE;
}

void target_set_traced(struct targets *targets, struct target *target);
void target_set_trigger(struct target *target, enum trigger trigger);
/* Once the recording has ended: whether it has a trigger to remove, or is so lively that a signal could disturb it
 * between the last stop that Sonde serves and the kernel's letting go. */
bool target_should_be_let_go(const struct targets *targets, const struct target *target);
/* The kernel keeps an ignored signal for a process as long as its first thread is traced, and may wake any thread to
 * take it. So the first is let go first. */
bool target_awaits_first_thread(const struct targets *targets, const struct target *target);
/* False when the thread is gone. */
bool target_read_progress(struct targets *targets, struct target *target, struct progress *out);
/* False when it is running, or may not be looked at. */
bool target_read_call(struct targets *targets, struct target *target, struct system_call *out);
/* Whether it may be made to run calls of Sonde's choosing: a seccomp filter of its own might kill it for them. */
bool target_accepts_calls(const struct targets *targets, const struct thread_status *status);

/* These post a message about the thread, after all that perf events have to say so far. */

void target_post(struct targets *targets, const struct target *target, enum message_kind kind, uint64_t value);
void target_post_name(struct targets *targets, struct target *target, enum message_kind kind, const char *name);
/* Tells of the process's mappings, if no perf events do and they may have changed. */
void target_update_maps(struct targets *targets, struct target *target);
/* Begins a message whose payload is a snapshot. Returns it, without the bytes. */
struct snapshot target_begin_snapshot(struct targets *targets, struct target *target, enum message_kind kind,
                                      uint64_t value, const struct unwind_registers *registers);
/* The whole message, for a thread that is stopped. */
struct snapshot target_post_snapshot(struct targets *targets, struct target *target, const struct stop *stop,
                                     enum message_kind kind, uint64_t value);
/* Remembers where a signal found the thread, since the handler may run on another stack. */
void target_notice_signal(struct target *target, const struct stop *stop);
/* Begins any other. */
void target_begin_message(struct targets *targets, const struct target *target, enum message_kind kind, uint64_t value);

uint64_t target_stack_start(struct target *target);
