/* The part of process_table.h that follows the lives of processes and threads. */
#include "process/process_table.h"

#include "process/jit_code.h"

enum { EXITED_PROCESSES_KEPT = 64 };

void process_table_init(struct process_table *table, struct profile *profile)
{
    *table = (struct process_table){.profile = profile, .jit_module = NO_ID, .unknown_module = NO_ID};
}

void process_table_deinit(struct process_table *table)
{
    vector_for_each (state, &table->states) {
        address_space_clear(&state->space);
        vector_deinit(&state->threads);
        jit_code_destroy(state->jit);
    }
    vector_deinit(&table->states);
    vector_deinit(&table->thread_ended);
    vector_deinit(&table->exited);
    address_space_clear(&table->kernel);
    id_map_deinit(&table->processes);
    id_map_deinit(&table->threads);
}

static void end_thread(struct process_table *table, uint32_t thread, uint64_t time)
{
    if (table->thread_ended.items[thread])
        return;
    struct thread *row = &table->profile->threads.items[thread];
    row->end_time = MAX(row->start_time, time);
    table->thread_ended.items[thread] = true;
    struct process_state *state = &table->states.items[row->process];
    if (--state->live_threads == 0 && state->jit && table->update_jit)
        table->update_jit(table->update_jit_context, row->process, time);
}

static void end_threads(struct process_table *table, uint32_t process, uint64_t time)
{
    vector_for_each (thread, &table->states.items[process].threads)
        end_thread(table, *thread, time);
}

static void forget_mappings(struct process_table *table, uint32_t process)
{
    struct process_state *state = &table->states.items[process];
    address_space_clear(&state->space);
    jit_code_destroy(state->jit);
    state->jit = nullptr;
    state->layout = ++table->last_layout;
}

/* Ends the pid's earlier life, if it had one. */
static uint32_t add_process(struct process_table *table, int32_t pid, uint32_t name, uint64_t time)
{
    uint32_t earlier = id_map_find(&table->processes, (uint32_t)pid);
    if (earlier != NO_ID) {
        end_threads(table, earlier, time);
        forget_mappings(table, earlier);
    }
    uint32_t process = profile_add_process(table->profile, pid, nullptr);
    table->profile->processes.items[process].name = name;
    size_t missing = process + 1 - table->states.count;
    vector_extend(&table->states, missing);
    table->states.items[process] = (struct process_state){.layout = ++table->last_layout, .start_time = time};
    id_map_set(&table->processes, (uint32_t)pid, process);
    return process;
}

static uint32_t add_thread(struct process_table *table, uint32_t process, int32_t tid, uint32_t name, uint64_t time)
{
    uint32_t thread = profile_add_thread(table->profile, process, tid, nullptr);
    table->profile->threads.items[thread].name = name;
    table->profile->threads.items[thread].start_time = time;
    size_t missing = thread + 1 - table->thread_ended.count;
    vector_extend(&table->thread_ended, missing);
    vector_push(&table->states.items[process].threads, thread);
    table->states.items[process].live_threads++;
    id_map_set(&table->threads, id_pair(process, (uint32_t)tid), thread);
    return thread;
}

uint32_t process_table_process(struct process_table *table, int32_t pid)
{
    uint32_t process = id_map_find(&table->processes, (uint32_t)pid);
    return process != NO_ID ? process : add_process(table, pid, 0, 0);
}

uint32_t process_table_thread(struct process_table *table, int32_t pid, int32_t tid)
{
    uint32_t process = process_table_process(table, pid);
    uint32_t thread = id_map_find(&table->threads, id_pair(process, (uint32_t)tid));
    if (thread != NO_ID)
        return thread;
    uint32_t name = table->profile->processes.items[process].name;
    return add_thread(table, process, tid, name, table->states.items[process].start_time);
}

static void inherit_memory(struct process_table *table, uint32_t child, uint32_t parent, uint64_t time)
{
    struct process_state *state = &table->states.items[child];
    const struct process_state *original = &table->states.items[parent];
    address_space_copy(&state->space, &original->space);
    if (original->jit)
        state->jit = jit_code_fork(original->jit, parent, time);
}

uint32_t process_table_fork(struct process_table *table, int32_t parent_pid, int32_t parent_tid, int32_t pid,
                            int32_t tid, uint64_t time)
{
    uint32_t process = id_map_find(&table->processes, (uint32_t)parent_pid), name = 0;
    if (process != NO_ID) {
        uint32_t creator = id_map_find(&table->threads, id_pair(process, (uint32_t)parent_tid));
        name = creator != NO_ID ? table->profile->threads.items[creator].name
                                : table->profile->processes.items[process].name;
    }
    if (pid != parent_pid) {
        uint32_t parent = process;
        process = add_process(table, pid, name, time);
        table->states.items[process].started_in_run = true;
        if (parent != NO_ID)
            inherit_memory(table, process, parent, time);
    } else {
        process = process_table_process(table, pid);
        uint32_t earlier = id_map_find(&table->threads, id_pair(process, (uint32_t)tid));
        if (earlier != NO_ID)
            end_thread(table, earlier, time);
    }
    return add_thread(table, process, tid, name, time);
}

uint32_t process_table_exec(struct process_table *table, int32_t pid, const char *name, uint64_t time)
{
    uint32_t string = profile_intern(table->profile, name);
    uint32_t process = add_process(table, pid, string, time);
    table->states.items[process].started_in_run = true;
    table->states.items[process].in_exec = true;
    return add_thread(table, process, pid, string, time);
}

void process_table_rename(struct process_table *table, int32_t pid, int32_t tid, const char *name)
{
    uint32_t id = process_table_thread(table, pid, tid);
    struct thread *thread = &table->profile->threads.items[id];
    struct process *process = &table->profile->processes.items[thread->process];
    thread->name = profile_intern(table->profile, name);
    if (pid == tid || !process->name)
        process->name = thread->name;
}

void process_table_exit(struct process_table *table, int32_t pid, int32_t tid, uint64_t time)
{
    end_thread(table, process_table_thread(table, pid, tid), time);
    uint32_t process = process_table_process(table, pid);
    /* A process that was already running may have threads that were never seen. */
    if (table->states.items[process].live_threads || !table->states.items[process].started_in_run)
        return;
    id_vector *exited = &table->exited;
    vector_push(exited, process);
    if (exited->count < 2 * (size_t)EXITED_PROCESSES_KEPT)
        return;
    for (size_t i = 0; i < EXITED_PROCESSES_KEPT; i++)
        if (table->states.items[exited->items[i]].live_threads == 0)
            forget_mappings(table, exited->items[i]);
    exited->count = EXITED_PROCESSES_KEPT;
    memcpy(exited->items, exited->items + exited->count, exited->count * sizeof *exited->items);
}

void process_table_finish(struct process_table *table, uint64_t time)
{
    for (uint32_t process = 0; process < table->states.count; process++)
        end_threads(table, process, time);
}
