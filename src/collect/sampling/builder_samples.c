/* The part of the builder that turns samples and snapshots into weighed stacks. */
#include "collect/sampling/builder.h"

#include "render/text.h"

#include <sys/resource.h>

enum {
    MOST_DEEP_DOUBLINGS = 7,
    SAMPLES_PER_SHORT_COPY = 200, /* More often than this is worth stopping the thread. */
    /* In the kernel's ticks of 10 ms. */
    LEAST_KERNEL_TICKS = 2,
    KERNEL_SHARE_PERCENT = 10,
    MOST_STOLEN_PERCENT = 15,
    NOTABLE_UNACCOUNTED_PERCENT = 2,
};
constexpr int64_t FIRST_HOLD_NS = 50 * NS_PER_MS;
constexpr int64_t NOTABLE_UNACCOUNTED_NS = 10 * NS_PER_MS;

struct sampled_thread *builder_thread(struct builder *builder, uint32_t thread)
{
    while (builder->threads.count <= thread)
        vector_push(&builder->threads, (struct sampled_thread){NO_ID});
    return &builder->threads.items[thread];
}

static pid_t pid_of(const struct builder *builder, uint32_t thread)
{
    return builder->profile->processes.items[builder->profile->threads.items[thread].process].pid;
}

static bool is_wanted(const struct builder *builder, struct unwind_moment moment)
{
    return moment.time >= builder->options->delay_ns && moment.time < builder->time_limit &&
           !marks_is_paused(builder->marks, pid_of(builder, moment.thread));
}

/* Sonde stops no process that the user did not name. */
static void ask(struct builder *builder, enum request_kind kind, uint32_t thread, uint64_t value)
{
    if (!builder->options->all_cpus)
        mailbox_request(builder->mailbox, (struct request){kind, builder->profile->threads.items[thread].tid, value});
}

/* A thread that is deep again and again is held for ever longer, and one that cannot be stopped asked for ever less. */
static void ask_for_whole_stacks(struct builder *builder, struct unwind_moment moment)
{
    struct sampled_thread *thread = builder_thread(builder, moment.thread);
    if (moment.time < thread->next_deep_request_time)
        return;
    uint64_t hold_ns = (uint64_t)FIRST_HOLD_NS << thread->deep_requests;
    thread->deep_requests += thread->deep_requests < MOST_DEEP_DOUBLINGS;
    thread->next_deep_request_time = moment.time + hold_ns / 4;
    ask(builder, REQUEST_WHOLE_STACKS, moment.thread, hold_ns);
}

/* The kernel's copy also ends at a page that was never touched, as in a large buffer. But so it does, now and then,
 * in any thread whose stack is growing. */
static bool needs_stops(struct sampled_thread *thread, enum stack_end end, bool copy_was_full)
{
    if (end != STACK_COPY_EXHAUSTED) {
        thread->shortfall -= thread->shortfall > 0;
        return false;
    }
    thread->shortfall = (uint16_t)MIN(thread->shortfall + SAMPLES_PER_SHORT_COPY, 2 * SAMPLES_PER_SHORT_COPY);
    return copy_was_full || thread->shortfall > SAMPLES_PER_SHORT_COPY;
}

static void add_cpu_sample(struct builder *builder, struct unwind_moment moment, uint32_t stack, uint64_t weight_ns)
{
    builder->kept_cpu_ns += weight_ns;
    builder_thread(builder, moment.thread)->last_stack = stack;
    profile_add_sample(builder->profile,
                       &(struct sample){moment.time, (int64_t)weight_ns, moment.thread, stack, builder->cpu_metric});
    if (builder->options->wall)
        wall_clock_take_cpu_sample(&builder->wall, moment, stack);
}

static bool is_repeat(struct builder *builder, const struct perf_sample *sample, uint32_t thread)
{
    uint32_t counter = (uint32_t)(sample->id % NO_ID);
    return builder->perf->may_repeat &&
           id_map_intern(&builder->first_counters, id_pair(thread, sample->cpu << 8 | sample->event), counter) !=
               counter;
}

void builder_take_perf_sample(void *context, const struct perf_sample *sample)
{
    struct builder *builder = context;
    struct unwind_moment moment = perf_decoder_moment(&builder->decoder, sample);
    bool is_cpu_time = sample->event == builder->perf->cpu_event;
    if (is_repeat(builder, sample, moment.thread) ||
        (is_cpu_time && builder_thread(builder, moment.thread)->is_stopped_for_samples))
        return;
    uint64_t weight = is_cpu_time && builder->perf->counts_cycles
                          ? sample->period * builder->cycle_fs / FEMTOSECONDS_PER_NS
                          : sample->period;
    builder->seen_cpu_ns += is_cpu_time ? weight : 0;
    if (sample->time_ns < builder->recording->start_ns || !is_wanted(builder, moment))
        return;
    if (!is_cpu_time) {
        perf_decoder_add_sample(&builder->decoder, sample);
        return;
    }
    struct unwound_stack unwound = perf_decoder_stack(&builder->decoder, sample);
    if (needs_stops(builder_thread(builder, moment.thread), unwound.end, sample->user_stack_is_full))
        ask_for_whole_stacks(builder, moment);
    add_cpu_sample(builder, moment, unwound.stack, weight);
}

/* After a walk that needed a word which the snapshot lacks. */
static void ask_for_more_stack(struct builder *builder, uint32_t thread, const struct snapshot *snapshot,
                               uint64_t missing_addr)
{
    for (size_t i = 0; i < ARRAY_COUNT(snapshot->regions); i++) {
        struct snapshot_region region = snapshot->regions[i];
        if (!region.is_top_known && missing_addr - region.runtime_addr < region.size * REACH_GROWTH) {
            ask(builder, REQUEST_LONGER_COPY, thread, region.size);
            return;
        }
    }
    ask(builder, REQUEST_OTHER_STACK, thread, 0);
}

static struct unwound_stack unwind_snapshot(struct builder *builder, struct unwind_moment moment,
                                            const struct snapshot *snapshot)
{
    const struct snapshot_region *regions = snapshot->regions;
    const uint8_t *data = (const uint8_t *)(snapshot + 1);
    struct unwind_memory other = {regions[1].runtime_addr, {data + regions[0].size, regions[1].size}};
    struct unwind_memory memory = {regions[0].runtime_addr, {data, regions[0].size}, &other};
    struct unwound_stack unwound = unwinder_walk(builder->unwinder, moment, &snapshot->registers, &memory);
    if (unwound.end == STACK_COPY_EXHAUSTED)
        ask_for_more_stack(builder, moment.thread, snapshot, unwound.last_addr);
    /* Where the collector does not know a stack's top, it cannot tell that the kernel's copy would still be short. */
    if (builder->perf && builder_thread(builder, moment.thread)->is_stopped_for_samples && unwound.last_addr &&
        (!regions[0].is_top_known || regions[1].size) &&
        unwound.last_addr - memory.runtime_addr >= builder->perf->copy_size)
        ask_for_whole_stacks(builder, moment);
    return unwound;
}

static void take_waiting_place(struct builder *builder, struct unwind_moment moment, const struct snapshot *snapshot)
{
    struct unwound_stack unwound = unwind_snapshot(builder, moment, snapshot);
    struct sampled_thread *thread = builder_thread(builder, moment.thread);
    if (unwound.end != STACK_WHOLE && unwound.end != STACK_COPY_EXHAUSTED && !thread->asked_for_registers) {
        thread->asked_for_registers = true;
        ask(builder, REQUEST_REGISTERS, moment.thread, 0);
    }
    wall_clock_observe(&builder->wall, moment, unwound.stack);
}

/* What a thread used after its last sample goes to that sample's stack. */
static void take_cpu_time(struct builder *builder, struct unwind_moment moment, const struct message *message)
{
    uint32_t stack = message->kind == MESSAGE_CPU_TAIL ? builder_thread(builder, moment.thread)->last_stack : NO_ID;
    if (message->kind != MESSAGE_CPU_SAMPLE && stack == NO_ID) {
        builder->missed_cpu_ns += message->value;
        return;
    }
    builder->seen_cpu_ns += message->value;
    moment.time -= message->kind == MESSAGE_CPU_TAIL && moment.time == builder->time_limit;
    if (!is_wanted(builder, moment)) {
        builder_thread(builder, moment.thread)->last_stack = NO_ID;
        return;
    }
    if (message->kind == MESSAGE_CPU_SAMPLE)
        stack = unwind_snapshot(builder, moment, (const struct snapshot *)(message + 1)).stack;
    add_cpu_sample(builder, moment, stack, message->value);
}

void builder_take_stop_message(struct builder *builder, const struct message *message)
{
    if (message->kind == MESSAGE_CPU_MISSED) {
        builder->missed_cpu_ns += message->value;
        return;
    }
    struct unwind_moment moment = {process_table_thread(&builder->processes, message->pid, message->tid),
                                   builder_time(builder, message->time_ns)};
    if (message->kind == MESSAGE_STOPS_BEGIN || message->kind == MESSAGE_STOPS_END)
        builder_thread(builder, moment.thread)->is_stopped_for_samples = message->kind == MESSAGE_STOPS_BEGIN;
    else if (message->kind == MESSAGE_BLOCKED)
        take_waiting_place(builder, moment, (const struct snapshot *)(message + 1));
    else if (message->kind == MESSAGE_RUNNING)
        wall_clock_observe(&builder->wall, moment, NO_ID);
    else
        take_cpu_time(builder, moment, message);
}

void builder_watch_kernel_time(struct builder *builder)
{
    const bool *has_ended = builder->processes.thread_ended.items;
    uint32_t count = (uint32_t)builder->profile->threads.count;
    while (builder->first_live_thread < count && has_ended[builder->first_live_thread])
        builder->first_live_thread++;
    for (uint32_t id = builder->first_live_thread; id < count; id++) {
        struct thread_stat used;
        if (has_ended[id] || builder_thread(builder, id)->asked_for_kernel_time ||
            !procfs_stat(builder->profile->threads.items[id].tid, &used) || used.system_ticks < LEAST_KERNEL_TICKS ||
            used.system_ticks * 100 < (used.user_ticks + used.system_ticks) * KERNEL_SHARE_PERCENT)
            continue;
        builder_thread(builder, id)->asked_for_kernel_time = true;
        ask(builder, REQUEST_KERNEL_TIME, id, 0);
    }
}

/* Perf events also count time that a hypervisor took away, and stops do not. The scheduler's own total is the fairer
 * one, unless it lacks processes that nobody waited for. */
static uint64_t without_stolen_time(const struct builder *builder, uint64_t counted_ns)
{
    struct rusage usage;
    if (!builder->options->argv || getrusage(RUSAGE_CHILDREN, &usage) != 0)
        return counted_ns;
    uint64_t waited_ns = (uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * NS_PER_SECOND +
                         (uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
    return waited_ns * 100 >= counted_ns * (100 - MOST_STOLEN_PERCENT) ? MIN(waited_ns, counted_ns) : counted_ns;
}

void builder_report_unaccounted(struct builder *builder, uint64_t counted_ns)
{
    counted_ns = without_stolen_time(builder, counted_ns);
    uint64_t seen_ns = builder->seen_cpu_ns, used_ns = MAX(counted_ns, seen_ns + builder->missed_cpu_ns);
    if (used_ns == 0)
        return;
    /* Time with no sample has no moment either, so it is taken to fall in pauses as often as samples do. */
    double kept_share = seen_ns ? (double)builder->kept_cpu_ns / (double)seen_ns : 1;
    int64_t unaccounted_ns = (int64_t)((double)(used_ns - seen_ns) * kept_share);
    profile_add_figure(builder->profile, OWNER_PROFILE, 0, "unaccounted_cpu_time", "ns", unaccounted_ns, false);
    if (unaccounted_ns < NOTABLE_UNACCOUNTED_NS || (used_ns - seen_ns) * 100 < used_ns * NOTABLE_UNACCOUNTED_PERCENT)
        return;
    bool lacks_kernel = builder->perf && builder->perf->user_only;
    profile_add_note(
        builder->profile, false,
        "%s of CPU time (%s) is unaccounted for: it was spent %swhile threads started, switched or ended%s.",
        format_amount(unaccounted_ns, (struct unit){"ns"}).text,
        format_share((double)(used_ns - seen_ns) / (double)used_ns).text,
        lacks_kernel ? "in the kernel, which this user may not sample, or " : "",
        builder->perf ? "" : ", or while they could not be stopped");
    /* Each thread leaves less than one period unsampled, and half of one on average. */
    uint64_t interval_ns = NS_PER_SECOND / builder->options->frequency;
    if (builder->perf && builder->profile->threads.count * interval_ns > used_ns / 4)
        profile_add_note(builder->profile, false,
                         "Many threads were brief, and one that uses less than %s gets no sample; raise -F, or use "
                         "--sampler ptrace.",
                         format_amount((int64_t)interval_ns, (struct unit){"ns"}).text);
}
