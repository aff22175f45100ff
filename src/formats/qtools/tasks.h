/* The guest's tasks and address spaces, and each task's call stack. A task is one thread of the profile for its
 * whole life, through any exec. */
#pragma once
#include "formats/qtools/guest_code.h"

struct task {
    struct tasks *all;
    uint32_t pid, thread;
    uint32_t space; /* An index in `spaces`. */
    struct replay_thread *stack;
    const struct translation *last; /* Null before its first block, and after a gap. */
    bool is_newborn;                /* It has its parent's frames, and has not run. */
    bool is_interrupted;
    bool is_in_exec;
    bool is_started;
    VECTOR(uint64_t) entry_times; /* Of each frame, on the global clock. */
};

struct tasks {
    struct profile *profile;
    struct guest_code *code;
    struct replay_listener listener; /* Its context becomes the task. */
    void *owner;                     /* For the listener. */
    VECTOR(struct task *) all;
    VECTOR(struct address_space) spaces;
    struct id_map by_pid, processes; /* The latest of each. */
    struct task *current;
};

/* Set the first four fields of a zeroed one first. Task 0 is current. */
void tasks_init(struct tasks *tasks);
void tasks_deinit(struct tasks *tasks);
struct task *tasks_find(struct tasks *tasks, uint32_t pid);
void tasks_apply(struct tasks *tasks, const struct qtrace_task_record *record);
/* Tracing was off for a while, so every stack is unknown. */
void tasks_lose_stacks(struct tasks *tasks);

static inline struct address_space *task_space(const struct task *task)
{
    return &task->all->spaces.items[task->space];
}

/* Control arrives at this code. With `faults`, its last instruction will not finish. */
void task_arrive(struct task *task, const struct translation *translation, bool faults);
/* The code that last arrived ended in an exception, and would have gone on at `resume_addr`. */
void task_take_exception(struct task *task, uint32_t resume_addr);
