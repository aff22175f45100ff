#include "formats/qtools/tasks.h"

static uint32_t add_space(struct tasks *tasks)
{
    vector_push(&tasks->spaces, (struct address_space){});
    return (uint32_t)tasks->spaces.count - 1;
}

static struct thread *thread_of(const struct task *task)
{
    return &task->all->profile->threads.items[task->thread];
}

/* A pid that is used again is a new task, and a new process if it leads one. */
static struct task *add_task(struct tasks *tasks, uint32_t tgid, uint32_t pid, uint32_t space,
                             struct replay_thread *stack)
{
    struct profile *profile = tasks->profile;
    uint32_t process = id_map_find(&tasks->processes, tgid);
    if (process == NO_ID || tgid == pid) {
        process = profile_add_process(profile, (int32_t)tgid, nullptr);
        id_map_set(&tasks->processes, tgid, process);
    }
    struct task *task = memory_zeroed(1, sizeof *task);
    *task = (struct task){tasks, pid, profile_add_thread(profile, process, (int32_t)pid, nullptr), space,
                          stack ? stack : replay_thread_create(tasks->code->replay, STACK_BEGAN_EARLIER)};
    id_map_set(&tasks->by_pid, pid, (uint32_t)tasks->all.count);
    vector_push(&tasks->all, task);
    return task;
}

static struct task *find_task(struct tasks *tasks, uint32_t tgid, uint32_t pid)
{
    uint32_t id = id_map_find(&tasks->by_pid, pid);
    return id == NO_ID ? add_task(tasks, tgid, pid, add_space(tasks), nullptr) : tasks->all.items[id];
}

struct task *tasks_find(struct tasks *tasks, uint32_t pid)
{
    return find_task(tasks, pid, pid);
}

void tasks_init(struct tasks *tasks)
{
    tasks->current = tasks_find(tasks, 0);
}

void tasks_deinit(struct tasks *tasks)
{
    vector_for_each (task, &tasks->all) {
        vector_deinit(&(*task)->entry_times);
        free(*task);
    }
    vector_for_each (space, &tasks->spaces)
        address_space_clear(space);
    vector_deinit(&tasks->all);
    vector_deinit(&tasks->spaces);
    id_map_deinit(&tasks->by_pid);
    id_map_deinit(&tasks->processes);
}

static void set_name(struct task *task, uint32_t name)
{
    struct process *process = &task->all->profile->processes.items[thread_of(task)->process];
    thread_of(task)->name = name;
    if ((uint32_t)process->pid == task->pid || !process->name)
        process->name = name;
}

static void list_mapping(struct task *task, const struct mapping *mapping)
{
    struct profile *profile = task->all->profile;
    vector_push(&profile->segments, (struct segment){mapping->module, thread_of(task)->process,
                                                     profile->modules.items[mapping->module].path, mapping->start,
                                                     mapping->end - mapping->start, mapping->offset});
}

/* The innermost frame that interrupted others, if it is the kernel's, or else if it is a signal handler's. */
static const struct replay_frame *innermost_interrupt(const struct tasks *tasks, const struct replay_thread *stack,
                                                      bool in_kernel)
{
    size_t count;
    const struct replay_frame *frames = replay_frames(stack, &count);
    while (count && frames[count - 1].kind != FRAME_INTERRUPT)
        count--;
    uint32_t module = count ? frames[count - 1].entry->code.module : NO_ID;
    bool is_kernel =
        count && tasks->profile->modules.items[module].kind == MODULE_KERNEL && module != tasks->code->helper_module;
    return count && is_kernel == in_kernel ? &frames[count - 1] : nullptr;
}

/* A child has its parent's user frames, or if it has a stack of its own only the innermost. */
static struct replay_thread *inherit_stack(const struct task *parent, bool has_own_stack)
{
    struct replay_thread *stack = replay_thread_fork(parent->stack, false);
    while (innermost_interrupt(parent->all, stack, true))
        replay_resume(stack);
    return has_own_stack ? replay_thread_fork(stack, true) : stack;
}

static void add_child(struct tasks *tasks, const struct qtrace_task_record *record)
{
    struct task *parent = tasks->current;
    bool shares_space = record->kind == TASK_CLONE;
    uint32_t space = shares_space ? parent->space : add_space(tasks);
    if (!shares_space)
        address_space_copy(&tasks->spaces.items[space], task_space(parent));
    struct task *child =
        add_task(tasks, record->tgid, record->pid, space, parent->last ? inherit_stack(parent, shares_space) : nullptr);
    child->is_newborn = parent->last;
    thread_of(child)->start_time = record->time;
    set_name(child, thread_of(parent)->name);
    profile_add_figure(tasks->profile, OWNER_THREAD, child->thread, "parent", "count", parent->pid, true);
    const struct address_space *inherited = task_space(child);
    for (const struct mapping *mapping = address_space_next(inherited, 0); mapping && record->tgid == record->pid;
         mapping = address_space_next(inherited, mapping->end))
        list_mapping(child, mapping);
}

static void map_file(struct task *task, const struct qtrace_task_record *record)
{
    struct profile *profile = task->all->profile;
    const char *path = profile_text(profile, profile_intern_bytes(profile, bytes_until_nul(record->text)));
    struct mapping mapping = {record->start, record->end, record->offset,
                              profile_module(profile, path, (struct bytes){})};
    profile->modules.items[mapping.module].isa = ISA_ARM;
    address_space_map(task_space(task), mapping);
    list_mapping(task, &mapping);
}

void tasks_apply(struct tasks *tasks, const struct qtrace_task_record *record)
{
    struct task *task = tasks->current;
    if (record->kind == TASK_FORK || record->kind == TASK_CLONE) {
        add_child(tasks, record);
    } else if (record->kind == TASK_SWITCH) {
        tasks->current = tasks_find(tasks, record->pid);
    } else if (record->kind == TASK_EXEC) {
        task->space = add_space(tasks);
        task->is_in_exec = true;
        set_name(task, profile_intern_bytes(tasks->profile, record->text));
    } else if (record->kind == TASK_MAP && record->start < record->end) {
        map_file(task, record);
    } else if (record->kind == TASK_UNMAP && record->start < record->end) {
        address_space_unmap(task_space(task), record->start, record->end);
    } else if (record->kind == TASK_EXIT) {
        thread_of(task)->end_time = record->time;
        profile_add_figure(tasks->profile, OWNER_THREAD, task->thread, "exit_status", "count", (int32_t)record->status,
                           true);
    } else if (record->kind == TASK_NAME || record->kind == TASK_RENAME) {
        set_name(find_task(tasks, record->kind == TASK_NAME ? record->tgid : record->pid, record->pid),
                 profile_intern_bytes(tasks->profile, record->text));
    }
}

void tasks_lose_stacks(struct tasks *tasks)
{
    vector_for_each (task, &tasks->all) {
        if ((*task)->last || (*task)->is_newborn)
            replay_restart((*task)->stack, STACK_BEGAN_EARLIER);
        (*task)->last = nullptr;
        (*task)->is_newborn = (*task)->is_interrupted = false;
    }
}

/* Whether `block` is where `interrupted` was going on, or its system call begun again. */
static bool continues(const struct replay_block *interrupted, const struct replay_block *block)
{
    return interrupted && (block->address == interrupted->end ||
                           (interrupted->flow == FLOW_SYSTEM_CALL && interrupted->end - block->address <= 4));
}

static void return_from_exception(struct task *task, const struct translation *next, const struct replay_block *block)
{
    if (task->is_in_exec && !next->in_kernel) {
        replay_restart(task->stack, STACK_WHOLE);
        return;
    }
    if (!innermost_interrupt(task->all, task->stack, true)) {
        replay_restart(task->stack, STACK_BEGAN_EARLIER);
        return;
    }
    replay_resume(task->stack);
    if (next->in_kernel || continues(replay_last_block(task->stack, nullptr), block))
        return;
    /* The kernel sent the task somewhere else: back from a signal handler, or into one. */
    const struct replay_frame *handler = innermost_interrupt(task->all, task->stack, false);
    if (handler && continues(handler->site, block))
        replay_resume(task->stack);
    else if (block->starts_function)
        replay_interrupt(task->stack);
    else
        replay_restart(task->stack, STACK_BEGAN_EARLIER);
}

static bool ends_exception(const struct task *task, const struct translation *next)
{
    const struct replay_block *last = task->last->block;
    /* Linux also leaves its vector stubs with such an instruction, and stays in the kernel. */
    return last->flow == FLOW_INTERRUPT_RETURN &&
           !(last->code.module == task->all->code->vector_module && next->in_kernel) &&
           !(last->conditional && next->block->address == last->end);
}

/* Tracing can stop and leave no record, which shows only when the last block had no choice of where to go. */
static bool follows_gap(const struct task *task, const struct replay_block *block)
{
    const struct replay_block *last = task->last->block;
    bool is_fixed = last->direct || last->flow == FLOW_NEXT;
    return is_fixed && last->instruction_count && last->code.module == block->code.module &&
           !replay_can_reach(task->stack, block, 0);
}

void task_arrive(struct task *task, const struct translation *translation, bool faults)
{
    const struct replay_block *block = faults ? translation->before_last : translation->block;
    if (!task->is_started) {
        struct replay_listener listener = task->all->listener;
        listener.context = task;
        replay_thread_start(task->stack, task->thread, &listener);
        task->is_started = true;
    }
    if (task->is_interrupted || (task->is_newborn && translation->in_kernel))
        replay_interrupt(task->stack);
    else if (task->last && ends_exception(task, translation))
        return_from_exception(task, translation, block);
    else if (task->last ? follows_gap(task, block) : !task->is_newborn)
        replay_restart(task->stack, block->starts_program ? STACK_WHOLE : STACK_BEGAN_EARLIER);
    replay_move(task->stack, block, 0);
    task->last = translation;
    task->is_in_exec &= translation->in_kernel;
    task->is_newborn = task->is_interrupted = false;
}

void task_take_exception(struct task *task, uint32_t resume_addr)
{
    const struct translation *last = task->last;
    bool made_no_transfer =
        resume_addr == last->last_addr || (last->block->flow == FLOW_SYSTEM_CALL && resume_addr == last->end_addr);
    if (!made_no_transfer) {
        struct qtrace_code place = {resume_addr & ~1U, .is_thumb = last->block->code.isa == ISA_THUMB};
        task_arrive(task, guest_code_translate(task->all->code, task_space(task), &place, 0), false);
    }
    task->is_interrupted = true;
}
