#include "collect/sampling/perf_sampler.h"

#include "base/clock.h"
#include "base/file.h"
#include "formats/perf/decoder.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    MAX_COPY_SIZE = 65528, /* The kernel's limit. */
    MIN_COPY_SIZE = 4096,
    /* The kernel sets aside the whole copy for each sample, however little it uses. So a ring lasts only this long
     * unread, and where it cannot be large enough the copy shrinks instead. */
    WANTED_SLACK_MS = 60,
    LEAST_SLACK_MS = 30,
    MAX_THREAD_SCANS = 4,
};
constexpr int64_t CYCLE_TIME_INTERVAL_NS = 100 * NS_PER_MS;

static bool can_open(struct perf_event_attr attr, int cpu)
{
    AUTO_CLOSE int fd = perf_open(&attr, 0, cpu);
    return fd >= 0;
}

static struct perf_event_attr probe_attr(const struct event *event)
{
    struct perf_event_attr attr = perf_attr_for(event->type, event->config);
    attr.sample_period = 1000000;
    return attr;
}

bool perf_sampler_supports(const struct event *event)
{
    return can_open(probe_attr(event), -1);
}

/* Cycles are of use only with the kernel's, since the time that they are matched with includes it. Nor can they be
 * matched with the time of a whole CPU, which includes its sleep. */
static bool can_time_by_cycles(const struct perf_sampler *sampler, const struct sampling_options *options,
                               const struct event *event)
{
    bool can = !sampler->user_only && !options->all_cpus && !event->exclude_kernel && !event->exclude_user;
    vector_for_each (ring, &sampler->rings.list)
        can = can && can_open(probe_attr(event), ring->cpu);
    return can;
}

static void ask_for_tasks_and_mappings(struct perf_event_attr *attr)
{
    attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = true;
    struct perf_event_attr probe = perf_attr_for(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
    probe.build_id = true;
    attr->build_id = can_open(probe, -1);
}

static void add_event(struct perf_sampler *sampler, const struct sampling_options *options, const struct event *event)
{
    struct perf_event_attr attr = perf_attr_for(event->type, event->config);
    attr.freq = true;
    attr.sample_freq = options->frequency;
    if (event->is_cpu_time) {
        sampler->cpu_event = (uint32_t)sampler->events.list.count;
        sampler->counts_cycles = event_needs_counters(event) && can_time_by_cycles(sampler, options, event);
        if (event_needs_counters(event) && !sampler->counts_cycles) {
            attr.type = PERF_TYPE_SOFTWARE;
            attr.config = PERF_COUNT_SW_CPU_CLOCK;
        }
    }
    attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
                       PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attr.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
    attr.sample_regs_user = perf_unwind_register_mask();
    attr.sample_stack_user = sampler->copy_size;
    attr.sample_id_all = true;
    attr.exclude_user = event->exclude_user;
    attr.exclude_kernel = event->exclude_kernel || sampler->user_only;
    attr.exclude_callchain_kernel = attr.exclude_kernel; /* Asking for it is refused, even if it would be empty. */
    attr.exclude_idle = options->all_cpus && attr.type == PERF_TYPE_SOFTWARE;
    attr.inherit = !options->all_cpus;
    attr.enable_on_exec = options->argv && !options->all_cpus;
    if (sampler->events.list.count == 0)
        ask_for_tasks_and_mappings(&attr);
    perf_events_add(&sampler->events, &attr, 0);
}

static struct error *open_counter(struct perf_sampler *sampler, uint32_t event, pid_t tid, const struct ring *ring)
{
    const struct perf_event_attr *attr = &sampler->events.list.items[event].attr;
    struct counter counter = {perf_open(attr, tid, ring->cpu), event};
    /* A thread may just have ended, and a CPU may lack an event that others have. */
    if (counter.fd < 0)
        return errno == ESRCH || errno == ENOENT || errno == ENODEV ? nullptr : error_errno("cannot open perf events");
    bool is_ready = ioctl(counter.fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) == 0 &&
                    ioctl(counter.fd, PERF_EVENT_IOC_ID, &counter.id) == 0;
    vector_push(&sampler->counters, counter);
    perf_events_add_id(&sampler->events, event, counter.id);
    return is_ready ? nullptr : error_errno("cannot set up perf events");
}

/* A `tid` of -1 is every thread. */
static struct error *open_counters(struct perf_sampler *sampler, pid_t tid)
{
    vector_for_each (ring, &sampler->rings.list)
        for (uint32_t event = 0; event < sampler->events.list.count; event++)
            TRY(open_counter(sampler, event, tid, ring));
    return nullptr;
}

static struct error *open_for_new_threads(struct perf_sampler *sampler, pid_t pid, struct id_map *opened)
{
    AUTO_VECTOR pid_vector threads = {};
    procfs_list_threads(pid, &threads);
    vector_for_each (tid, &threads) {
        if (id_map_find(opened, (uint64_t)*tid) == NO_ID)
            TRY(open_counters(sampler, *tid));
        id_map_set(opened, (uint64_t)*tid, 0);
    }
    return nullptr;
}

static struct error *open_for_running_process(struct perf_sampler *sampler, pid_t pid)
{
    CLEANUP(id_map_deinit) struct id_map opened = {};
    for (int scan = 0; scan < MAX_THREAD_SCANS; scan++) {
        AUTO_VECTOR pid_vector family = {};
        procfs_list_family(pid, &family);
        size_t known = opened.count;
        vector_for_each (member, &family) {
            struct error *error = open_for_new_threads(sampler, *member, &opened);
            if (error && *member == pid)
                return error;
            if (error && scan == 0)
                mailbox_post_refused_child(sampler->mailbox, *member, error->message);
            error_destroy(error);
        }
        if (opened.count == known)
            break;
        sampler->may_repeat = scan > 0;
    }
    return nullptr;
}

struct error *perf_sampler_init(struct perf_sampler *sampler, const struct sampling_options *options, pid_t child,
                                struct mailbox *mailbox)
{
    *sampler = (struct perf_sampler){.mailbox = mailbox, .cpu_event = NO_ID, .lists_threads = options->wall};
    uint64_t samples_per_second = options->frequency * options->events.count;
    TRY(rings_init(&sampler->rings, MAX_COPY_SIZE * MAX(samples_per_second, 1000) * WANTED_SLACK_MS / 1000));
    uint64_t affordable = sampler->rings.size * 1000 / (samples_per_second * LEAST_SLACK_MS);
    sampler->copy_size =
        (uint32_t)MAX(MIN(MIN(affordable, sampler->rings.size / 8), MAX_COPY_SIZE), MIN_COPY_SIZE) & ~7u;

    struct perf_event_attr probe = perf_attr_for(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
    probe.exclude_kernel = false;
    sampler->user_only = !can_open(probe, -1);
    vector_for_each (event, &options->events) {
        if (sampler->user_only && event_needs_kernel(event))
            return error_create("%s happens in the kernel, which this user may not sample; run as root or set "
                                "kernel.perf_event_paranoid to 1",
                                event->name);
        add_event(sampler, options, event);
    }
    if (options->pid)
        return open_for_running_process(sampler, options->pid);
    return open_counters(sampler, options->all_cpus ? -1 : child);
}

void perf_sampler_enable(struct perf_sampler *sampler)
{
    vector_for_each (counter, &sampler->counters)
        if (!sampler->events.list.items[counter->event].attr.enable_on_exec)
            ioctl(counter->fd, PERF_EVENT_IOC_ENABLE, 0);
}

/* Leaves out the part of the stack copy that the kernel did not fill, which is nearly all of most samples. */
static void append_trimmed(struct buffer *out, struct bytes record, const struct perf_sample *sample)
{
    size_t start = out->count;
    uint64_t used = sample->user_stack.size, room = roundup(used + 1, sizeof(uint64_t));
    buffer_append(out, record.data, (size_t)(sample->user_stack.data - record.data) - sizeof room);
    buffer_append(out, &room, sizeof room);
    buffer_append(out, sample->user_stack.data, room);
    buffer_append(out, &used, sizeof used);
    ((struct perf_event_header *)(out->items + start))->size = (uint16_t)(out->count - start);
}

static void list_new_thread(struct perf_sampler *sampler, const struct perf_record *record)
{
    struct perf_task task;
    if (record->type == PERF_RECORD_FORK && perf_record_parse_task(record, &task))
        vector_push(&sampler->new_threads, task.tid);
    else if (record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC)
        vector_push(&sampler->new_threads, perf_record_trailer(&sampler->events, record).pid);
}

static void notice_full_copy(struct perf_sampler *sampler, const struct perf_sample *sample)
{
    if (!sample->user_stack_is_full || sample->event != sampler->cpu_event ||
        sample->user_abi != PERF_SAMPLE_REGS_ABI_64)
        return;
    struct unwind_registers registers =
        unwind_registers_from_perf(ISA_HOST, perf_unwind_register_mask(), sample->user_registers);
    sampler->full_copy = (struct full_copy){sample->pid, sample->tid, unwind_registers_sp(&registers)};
}

static void post_record(void *context, struct bytes record)
{
    struct perf_sampler *sampler = context;
    struct perf_record opened = perf_record_open(&sampler->events, record);
    struct perf_sample sample;
    bool is_sample = opened.type == PERF_RECORD_SAMPLE && perf_record_parse_sample(&sampler->events, &opened, &sample);
    if (is_sample && mailbox_is_full(sampler->mailbox)) {
        sampler->lost_samples++;
        return;
    }
    if (is_sample)
        notice_full_copy(sampler, &sample);
    if (sampler->lists_threads)
        list_new_thread(sampler, &opened);
    uint64_t time_ns = perf_record_time_ns(&sampler->events, record);
    mailbox_begin(sampler->mailbox, (struct message){MESSAGE_PERF_RECORD, .time_ns = time_ns});
    if (is_sample && sample.user_stack.size && !sample.user_stack_is_full)
        append_trimmed(&sampler->mailbox->filling, record, &sample);
    else
        buffer_append(&sampler->mailbox->filling, record.data, record.size);
    mailbox_end(sampler->mailbox);
}

static struct counter_reading read_cpu_event(const struct perf_sampler *sampler)
{
    struct counter_reading sum = {}, one;
    vector_for_each (counter, &sampler->counters)
        if (counter->event == sampler->cpu_event && read(counter->fd, &one, sizeof one) == sizeof one)
            sum = (struct counter_reading){sum.count + one.count, sum.running_ns + one.running_ns};
    return sum;
}

/* The length of a cycle follows the CPU's speed, so it is measured over the same stretch as the samples. */
static void post_cycle_time(struct perf_sampler *sampler, uint64_t now_ns)
{
    /* Reading interrupts the targets, so it gets rarer as the first rough figures give way to good ones. */
    if (now_ns - sampler->cycles_read_ns < MIN(sampler->cycles.running_ns, CYCLE_TIME_INTERVAL_NS))
        return;
    struct counter_reading reading = read_cpu_event(sampler), earlier = sampler->cycles;
    sampler->cycles_read_ns = now_ns;
    if (reading.count <= earlier.count)
        return;
    sampler->cycles = reading;
    double cycle_ns = (double)(reading.running_ns - earlier.running_ns) / (double)(reading.count - earlier.count);
    mailbox_post(sampler->mailbox,
                 (struct message){MESSAGE_CYCLE_TIME, .value = (uint64_t)(cycle_ns * FEMTOSECONDS_PER_NS)},
                 (struct bytes){});
}

uint64_t perf_sampler_drain(struct perf_sampler *sampler)
{
    uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    if (sampler->counts_cycles)
        post_cycle_time(sampler, now_ns);
    rings_drain(&sampler->rings, &sampler->events, now_ns, post_record, sampler);
    if (sampler->lost_samples)
        mailbox_post(sampler->mailbox, (struct message){MESSAGE_LOST, .value = sampler->lost_samples},
                     (struct bytes){});
    sampler->lost_samples = 0;
    return now_ns;
}

uint64_t perf_sampler_cpu_ns(const struct perf_sampler *sampler)
{
    bool counts_targets = sampler->events.list.items[0].attr.inherit && !sampler->may_repeat;
    return counts_targets ? read_cpu_event(sampler).running_ns : 0;
}

void perf_sampler_close(struct perf_sampler *sampler)
{
    vector_for_each (counter, &sampler->counters)
        file_close_variable(&counter->fd);
    rings_deinit(&sampler->rings);
}

void perf_sampler_deinit(struct perf_sampler *sampler)
{
    perf_sampler_close(sampler);
    vector_deinit(&sampler->counters);
    vector_deinit(&sampler->new_threads);
    perf_events_deinit(&sampler->events);
}
