#include "collect/sampling/builder.h"

#include "base/clock.h"
#include "binary/finder.h"
#include "binary/kernel.h"
#include "formats/perf/jit_files.h"
#include "profile/naming.h"

constexpr int64_t FLUSH_INTERVAL_NS = 400 * NS_PER_MS;
constexpr int64_t LONGEST_FLUSH_INTERVAL_NS = 800 * NS_PER_MS;
constexpr int64_t FLUSH_RETRY_NS = 20 * NS_PER_MS;
constexpr int64_t DELIVERY_TIME_NS = 100 * NS_PER_MS; /* What happened longer ago than this has been received. */
constexpr int64_t SHORTEST_KERNEL_WATCH_NS = 10 * NS_PER_MS;

enum { USUAL_CYCLE_FS = 333333, KERNEL_WATCH_PAUSE_FACTOR = 200 };

static void add_metrics(struct builder *builder)
{
    const struct sampling_options *options = builder->options;
    if (options->wall)
        builder->wall =
            (struct wall_clock){&builder->processes, builder->marks,
                                profile_metric(builder->profile, "wall-time", "ns", false), options->delay_ns};
    for (uint32_t i = 0; i < options->events.count; i++) {
        const struct event *event = &options->events.items[i];
        uint16_t metric = profile_metric(builder->profile, event->name, event->is_cpu_time ? "ns" : "count", false);
        if (event->is_cpu_time)
            builder->cpu_metric = metric;
        if (builder->perf)
            perf_events_add(&builder->decoder.events, &builder->perf->events.list.items[i].attr, metric);
    }
}

static void builder_init(struct builder *builder)
{
    struct profile *profile = builder->profile = builder->modules.profile = &builder->recording->profile;
    uint64_t start_ns = builder->recording->start_ns;
    builder->cycle_fs = USUAL_CYCLE_FS;
    builder->time_limit =
        builder->options->duration_ns ? builder->options->delay_ns + builder->options->duration_ns : UINT64_MAX;
    process_table_init(&builder->processes, profile);
    builder->processes.choose_module = live_modules_choose;
    builder->processes.choose_module_context = &builder->modules;
    builder->unwinder = unwinder_create(&builder->processes);
    builder->jit = jit_files_create(
        &builder->processes, (struct jit_search){.live = true, .clock_is_monotonic = true, .start_ns = start_ns});

    struct perf_decoder *decoder = &builder->decoder;
    perf_decoder_init(decoder, &builder->processes, builder->unwinder);
    decoder->start_ns = start_ns;
    decoder->take_sample = builder_take_perf_sample;
    decoder->context = builder;
    decoder->chains_are_spare = true;
    add_metrics(builder);
    if (!builder->perf)
        return;
    vector_for_each (counter, &builder->perf->counters)
        perf_events_add_id(&decoder->events, counter->event, counter->id);
    if (!builder->perf->user_only) {
        decoder->kernel_module =
            profile_module(profile, KERNEL_MODULE_PATH, kernel_running_build_id((uint8_t[BUILD_ID_MAX_SIZE]){}));
        profile->modules.items[decoder->kernel_module].trust_path = true;
    }
}

static void builder_deinit(struct builder *builder)
{
    wall_clock_deinit(&builder->wall);
    perf_decoder_deinit(&builder->decoder);
    jit_files_destroy(builder->jit);
    unwinder_destroy(builder->unwinder);
    process_table_deinit(&builder->processes);
    live_modules_deinit(&builder->modules);
    vector_deinit(&builder->threads);
    id_map_deinit(&builder->first_counters);
}

static void settle_wall_clock(struct builder *builder, uint64_t time)
{
    if (builder->options->wall)
        wall_clock_settle(&builder->wall, time);
}

static void close_interval(struct builder *builder, uint64_t end_time)
{
    settle_wall_clock(builder, end_time);
    AUTO_VECTOR id_vector held = {};
    wall_clock_save_stacks(&builder->wall, &held);
    recording_close_interval(builder->recording, held.items, held.count);
    wall_clock_restore_stacks(&builder->wall, held.items);
    unwinder_forget_stacks(builder->unwinder);
    vector_for_each (thread, &builder->threads)
        thread->last_stack = NO_ID;
}

static void close_intervals_until(struct builder *builder, uint64_t time)
{
    for (uint64_t end_time; (end_time = recording_interval_end(builder->recording)) <= time;)
        close_interval(builder, end_time);
}

/* Does what is due before anything that happens at this moment. */
static void advance(struct builder *builder, uint64_t time_ns)
{
    for (const struct mark_request *request; (request = marks_due(builder->marks, time_ns));) {
        uint64_t time = builder_time(builder, request->time_ns);
        close_intervals_until(builder, time);
        if (mark_changes_pause(request))
            settle_wall_clock(builder, time);
        marks_apply(builder->marks, &builder->processes, time);
    }
    close_intervals_until(builder, builder_time(builder, time_ns));
    if (builder->options->wall)
        wall_clock_tick(&builder->wall, builder_time(builder, time_ns));
}

static void take_perf_record(struct builder *builder, struct bytes bytes)
{
    struct perf_record record = perf_record_open(&builder->decoder.events, bytes);
    struct perf_task task;
    if (record.type == PERF_RECORD_FORK && perf_record_parse_task(&record, &task) && task.pid != task.parent_pid)
        marks_inherit(builder->marks, task.parent_pid, task.pid);
    perf_decoder_take(&builder->decoder, bytes);
}

static void take_task_message(struct builder *builder, const struct message *message)
{
    struct process_table *processes = &builder->processes;
    uint64_t time = builder_time(builder, message->time_ns);
    const char *text = (const char *)(message + 1);
    pid_t parent = (pid_t)message->value;
    if (message->kind == MESSAGE_FORK && parent != message->pid)
        marks_inherit(builder->marks, parent, message->pid);
    if (message->kind == MESSAGE_FORK)
        process_table_fork(processes, parent, parent, message->pid, message->tid, time);
    else if (message->kind == MESSAGE_EXEC)
        process_table_exec(processes, message->pid, text, time);
    else if (message->kind == MESSAGE_NAME)
        process_table_rename(processes, message->pid, message->tid, text);
    else if (message->kind == MESSAGE_EXIT)
        process_table_exit(processes, message->pid, message->tid, time);
    else
        process_table_read_maps(processes, process_table_process(processes, message->pid), message_payload(message),
                                time);
}

static void take_end(struct builder *builder, const struct message *message)
{
    uint64_t time = builder_time(builder, message->time_ns);
    builder->recording->end_ns = builder->recording->start_ns + time;
    settle_wall_clock(builder, time);
    process_table_finish(&builder->processes, time);
    builder_report_unaccounted(builder, message->value);
    if (builder->marks->starts_paused && !builder->marks->was_resumed)
        profile_add_note(builder->profile, false,
                         "The recording began paused, and the program never called sonde_resume().");
}

static struct error *take_message(struct builder *builder, const struct message *message)
{
    /* Threads are still let go after the end. */
    if (builder->recording->end_ns)
        return nullptr;
    advance(builder, message->time_ns);
    switch (message->kind) {
    case MESSAGE_STARTED:
        builder->has_started = true;
        if (!builder->perf && builder->options->sampler != SAMPLER_PTRACE)
            builder->recording->notify("perf events are not available here, so sampling through ptrace");
        return recording_begin(builder->recording);
    case MESSAGE_PERF_RECORD:
        take_perf_record(builder, message_payload(message));
        break;
    case MESSAGE_CYCLE_TIME:
        builder->cycle_fs = message->value;
        break;
    case MESSAGE_LOST:
        builder->profile->run.lost_samples += message->value;
        break;
    case MESSAGE_NOTE:
        profile_add_note(builder->profile, false, "%s", (const char *)(message + 1));
        break;
    case MESSAGE_END:
        take_end(builder, message);
        break;
    default:
        (message->kind <= MESSAGE_MAPS ? take_task_message : builder_take_stop_message)(builder, message);
    }
    return nullptr;
}

/* Keeps the first error, and ends the recording. */
static void take_result(struct builder *builder, struct error *error, struct error **first)
{
    if (error && !*first) {
        *first = error;
        mailbox_request_end(builder->mailbox);
    } else {
        error_destroy(error);
    }
}

/* Returns when to do it next: rarely enough that looking at thousands of threads costs little. */
static uint64_t watch_kernel_time(struct builder *builder, uint64_t now_ns)
{
    uint64_t start_cpu_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
    builder_watch_kernel_time(builder);
    uint64_t cost_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns;
    uint64_t usual_ns =
        MIN(MAX(builder_time(builder, now_ns) / 32, (uint64_t)SHORTEST_KERNEL_WATCH_NS), (uint64_t)FLUSH_INTERVAL_NS);
    return now_ns + MAX(usual_ns, cost_ns * KERNEL_WATCH_PAUSE_FACTOR);
}

static struct error *flush(struct builder *builder)
{
    if (builder->recording->interval_ns && builder->has_started)
        builder->options->save_open_interval(builder->recording->interval_context, builder->profile);
    return recording_flush(builder->recording);
}

struct error *builder_run(struct builder *builder)
{
    builder_init(builder);
    struct error *error = nullptr;
    AUTO_VECTOR struct buffer batch = {};
    const struct perf_sampler *perf = builder->perf;
    uint64_t flush_interval_ns = MIN(builder->recording->interval_ns - 1, (uint64_t)FLUSH_INTERVAL_NS);
    uint64_t flushed_ns = builder->recording->start_ns, flush_ns = flushed_ns + flush_interval_ns / 4;
    uint64_t watch_ns =
        perf && perf->user_only && perf->cpu_event != NO_ID && !builder->options->all_cpus ? 0 : UINT64_MAX;
    while (mailbox_receive(builder->mailbox, &batch, MIN(flush_ns, watch_ns))) {
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
        marks_read(builder->marks, builder->profile);
        size_t offset = 0;
        for (const struct message *message; (message = mailbox_next(&batch, &offset));)
            take_result(builder, take_message(builder, message), &error);
        if (builder->recording->end_ns)
            continue;
        if (batch.count == 0)
            advance(builder, now_ns - DELIVERY_TIME_NS);
        if (now_ns >= watch_ns)
            watch_ns = watch_kernel_time(builder, now_ns);
        /* A flush waits for names, and meanwhile a binary that has just been mapped could vanish unopened. */
        if (now_ns >= flush_ns && now_ns < flushed_ns + LONGEST_FLUSH_INTERVAL_NS &&
            binary_finder_is_prefetching(builder->profile->finder)) {
            flush_ns = now_ns + FLUSH_RETRY_NS;
        } else if (now_ns >= flush_ns) {
            take_result(builder, flush(builder), &error);
            flushed_ns = now_ns;
            flush_ns = now_ns + flush_interval_ns;
        }
    }
    jit_files_finish(builder->jit);
    builder_deinit(builder);
    return error;
}
