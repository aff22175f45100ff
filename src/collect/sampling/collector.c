#include "collect/sampling/collector.h"

#include "base/clock.h"
#include "base/file.h"
#include "collect/sampling/survey.h"
#include "collect/sampling/tracer.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

constexpr int64_t SHORTEST_SEND_INTERVAL_NS = NS_PER_MS;
constexpr int64_t LONGEST_SEND_INTERVAL_NS = 20 * NS_PER_MS;
constexpr int64_t UNASKED_HOLD_NS = 200 * NS_PER_MS;
constexpr int64_t SUSPEND_DELAY_NS = 50 * NS_PER_MS;

struct session {
    struct collector *collector;
    struct targets targets;
    VECTOR(struct pollfd) watched; /* The signals, the builder's requests, then the rings. */
    request_list requests;
    bool has_started, has_ended;
    uint64_t end_ns, send_ns, survey_ns, suspend_ns; /* When each is due. */
    uint64_t alerted_ns;                             /* When a deep stack was last found. */
};

enum { WATCH_SIGNALS, WATCH_REQUESTS };

/* Any user may ask for short turns, which come sooner. Only some may raise their priority. */
static void ask_to_run_promptly()
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t turn_ns, deadline_ns, period_ns;
    } attributes = {sizeof attributes, SCHED_OTHER, .nice = getpriority(PRIO_PROCESS, 0), .turn_ns = 100000};
    syscall(SYS_sched_setattr, 0, &attributes, 0);
    setpriority(PRIO_PROCESS, 0, MAX(attributes.nice - 15, -20));
}

/* Tells of a process that was there before the recording. */
static void post_running_process(struct session *session, pid_t pid)
{
    struct mailbox *mailbox = session->collector->mailbox;
    AUTO_VECTOR pid_vector threads = {};
    AUTO_VECTOR struct buffer text = {};
    procfs_list_threads(pid, &threads);
    bool has_maps = false;
    vector_for_each (tid, &threads) {
        struct message message = {MESSAGE_NAME, pid, *tid, .time_ns = clock_now_ns(CLOCK_MONOTONIC)};
        if (procfs_name(*tid, &text))
            mailbox_post(mailbox, message, buffer_bytes(&text));
        message.kind = MESSAGE_MAPS;
        if (!has_maps && (has_maps = procfs_read(*tid, "maps", &text)))
            mailbox_post(mailbox, message, buffer_bytes(&text));
        if (session->targets.wall)
            survey_add(&session->targets, *tid);
    }
}

static void post_start(struct session *session)
{
    mailbox_post(session->collector->mailbox, (struct message){MESSAGE_STARTED}, (struct bytes){});
    session->has_started = true;
}

/* With thousands of threads this takes a while, which is not yet part of the recording. */
static struct error *attach(struct session *session)
{
    struct collector *collector = session->collector;
    const struct sampling_options *options = collector->options;
    if (collector->perf)
        perf_sampler_enable(collector->perf);
    AUTO_VECTOR pid_vector running = {};
    if (options->all_cpus)
        procfs_list_processes(&running);
    else if (options->pid)
        procfs_list_family(options->pid, &running);
    vector_for_each (pid, &running)
        post_running_process(session, *pid);
    if (collector->perf)
        return nullptr;
    return options->pid ? tracer_follow_process(&session->targets, options->pid)
                        : tracer_follow_child(&session->targets, collector->launch->pid);
}

/* Asking about the exec any sooner would block, and a traced child needs this thread to get there. */
static void confirm_exec(struct session *session)
{
    struct launch *launch = session->collector->launch;
    if (!launch->exited && recv(launch->channel_fd, &(char){}, 1, MSG_PEEK | MSG_DONTWAIT) != 0)
        return;
    session->collector->exec_error = launch_confirm_exec(launch);
    if (!session->collector->exec_error)
        post_start(session);
}

static void take_signals(struct session *session, uint64_t now_ns)
{
    struct signalfd_siginfo signals[8];
    ssize_t size = read(session->collector->signal_fd, signals, sizeof signals);
    bool is_tracing = session->targets.traced_count > 0;
    for (ssize_t i = 0; i < size / (ssize_t)sizeof *signals; i++) {
        int number = (int)signals[i].ssi_signo;
        /* Traced threads stand still while Sonde does. Those of its own job need a moment to act on Ctrl-Z, and
         * others must not be held at all. */
        if (number == SIGTSTP && (session->collector->options->argv || !is_tracing))
            session->suspend_ns = now_ns + (is_tracing ? SUSPEND_DELAY_NS : 0);
        else if (number == SIGCONT)
            session->suspend_ns = UINT64_MAX;
        else if (number == SIGCHLD)
            tracer_take_child_signal(&session->targets, (pid_t)signals[i].ssi_pid);
        else
            session->has_ended = true;
    }
}

static void suspend()
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    raise(SIGTSTP);
    pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);
    pthread_sigmask(SIG_BLOCK, &stop, nullptr);
}

static void take_requests(struct session *session, uint64_t now_ns)
{
    session->has_ended |= mailbox_take_requests(session->collector->mailbox, &session->requests);
    vector_for_each (request, &session->requests) {
        if (!session->targets.is_ending)
            tracer_take_request(&session->targets, request);
        if (request->kind == REQUEST_WHOLE_STACKS)
            session->alerted_ns = now_ns;
    }
}

static void wait_for_work(struct session *session, bool is_busy)
{
    uint64_t due_ns = MIN(MIN(session->end_ns, session->send_ns), session->suspend_ns);
    if (session->targets.list.count || session->targets.wall)
        due_ns = MIN(due_ns, session->survey_ns);
    due_ns = MIN(due_ns, tracer_due_ns(&session->targets));
    uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC), wait_ns = is_busy || due_ns < now_ns ? 0 : due_ns - now_ns;
    if (ppoll(session->watched.items, session->watched.count, &(struct timespec){0, (long)wait_ns}, nullptr) <= 0)
        return;
    now_ns = clock_now_ns(CLOCK_MONOTONIC);
    if (session->watched.items[WATCH_SIGNALS].revents)
        take_signals(session, now_ns);
    if (session->watched.items[WATCH_REQUESTS].revents)
        take_requests(session, now_ns);
}

static bool has_process_ended(pid_t pid)
{
    struct thread_status status;
    return !procfs_status(pid, &status) || (status.is_dead && status.thread_count <= 1);
}

/* Roughly; 0 when unknown. The C library keeps a thread's list of robust locks just above the stack that it made. */
static uint64_t top_of_stack(pid_t pid, pid_t tid)
{
    struct thread_stat stat;
    if (tid == pid)
        return procfs_stat(pid, &stat) ? stat.stack_start : 0;
    uint64_t list_addr = 0;
    syscall(SYS_get_robust_list, tid, &list_addr, &(size_t){});
    return list_addr;
}

/* The builder may be behind. The depth of a thread's own stack is known without unwinding,
 * so that need not wait for it. */
static void stop_deep_thread_unasked(struct session *session)
{
    struct perf_sampler *perf = session->collector->perf;
    struct full_copy copy = perf->full_copy;
    perf->full_copy.pid = 0;
    if (!copy.pid || session->collector->options->all_cpus || session->targets.is_ending)
        return;
    const struct target *target = targets_find(&session->targets, copy.tid);
    if (target && target->trigger != TRIGGER_NONE)
        return;
    uint64_t depth = top_of_stack(copy.pid, copy.tid) - copy.sp;
    if (depth > perf->copy_size && depth < MAX_STACK_SIZE)
        tracer_take_request(&session->targets, &(struct request){REQUEST_WHOLE_STACKS, copy.tid, UNASKED_HOLD_NS});
}

/* Samples with a short copy are lost until the builder has seen one. So batches go out often at first and after each
 * such find, and then ever more rarely, which keeps that loss to a small part of the time. */
static void send_batch(struct session *session, uint64_t now_ns)
{
    mailbox_send(session->collector->mailbox);
    if (session->collector->perf)
        stop_deep_thread_unasked(session);
    uint64_t interval_ns =
        session->collector->perf ? (now_ns - session->alerted_ns) / 64 : LONGEST_SEND_INTERVAL_NS / 2;
    session->send_ns = now_ns + MAX(MIN(interval_ns, (uint64_t)LONGEST_SEND_INTERVAL_NS), SHORTEST_SEND_INTERVAL_NS);
    if (session->collector->options->pid && has_process_ended(session->collector->options->pid))
        session->has_ended = true;
}

/* Returns true if there is more to do at once. */
static bool do_work(struct session *session)
{
    struct collector *collector = session->collector;
    struct perf_sampler *perf = collector->perf;
    bool is_busy = tracer_serve(&session->targets, collector->launch);
    if (!session->has_started)
        confirm_exec(session);
    uint64_t now_ns = perf ? perf_sampler_drain(perf) : clock_now_ns(CLOCK_MONOTONIC);
    if (perf) {
        vector_for_each (tid, &perf->new_threads)
            survey_add(&session->targets, *tid);
        perf->new_threads.count = 0;
    }
    if (now_ns >= session->survey_ns && session->has_started && session->targets.list.count)
        session->survey_ns = now_ns + survey_run(&session->targets);
    else if (now_ns >= session->survey_ns)
        session->survey_ns = now_ns + SHORTEST_SEND_INTERVAL_NS;
    if (now_ns >= session->send_ns)
        send_batch(session, now_ns);
    if (now_ns >= session->suspend_ns) {
        session->suspend_ns = UINT64_MAX;
        suspend();
    }
    session->has_ended |= collector->launch->exited || now_ns >= session->end_ns;
    return is_busy;
}

static void leave(struct session *session)
{
    session->end_ns = UINT64_MAX;
    session->survey_ns = 0;
    for (bool is_busy = true; is_busy || tracer_expects_stops(&session->targets);) {
        wait_for_work(session, is_busy);
        is_busy = do_work(session) && tracer_expects_stops(&session->targets);
    }
}

static void record(struct session *session)
{
    struct collector *collector = session->collector;
    const struct sampling_options *options = collector->options;
    session->alerted_ns = collector->start_ns;
    session->end_ns =
        options->duration_ns ? collector->start_ns + options->delay_ns + options->duration_ns : UINT64_MAX;
    if (options->argv)
        launch_release(collector->launch);
    else
        post_start(session);
    for (bool is_busy;
         is_busy = do_work(session), !session->has_ended || !(session->has_started || collector->exec_error);)
        wait_for_work(session, is_busy);
    tracer_begin_leaving(&session->targets);
    mailbox_post(collector->mailbox, (struct message){MESSAGE_CPU_MISSED, .value = session->targets.missed_ns},
                 (struct bytes){});
    struct message end = {MESSAGE_END, .value = collector->perf ? perf_sampler_cpu_ns(collector->perf) : 0};
    end.time_ns = collector->perf ? perf_sampler_drain(collector->perf) : clock_now_ns(CLOCK_MONOTONIC);
    mailbox_post(collector->mailbox, end, (struct bytes){});
}

/* Nobody serves the threads that are still traced until this one has ended, so leaving them is the last that it does.
 */
static void *run(void *context)
{
    struct session *session = context;
    struct collector *collector = session->collector;
    ask_to_run_promptly();
    collector->attach_error = attach(session);
    collector->start_ns = clock_now_ns(CLOCK_MONOTONIC);
    sem_post(&collector->has_tried);
    if (collector->attach_error)
        return nullptr;
    record(session);
    mailbox_close(collector->mailbox);
    if (session->targets.traced_count)
        leave(session);
    else if (collector->perf)
        perf_sampler_close(collector->perf);
    return nullptr;
}

static struct session *session_create(struct collector *collector)
{
    const struct sampling_options *options = collector->options;
    struct session *session = memory_zeroed(1, sizeof *session);
    *session = (struct session){collector, .suspend_ns = UINT64_MAX};
    targets_init(&session->targets, options, collector->mailbox, collector->perf, collector->finder);
    vector_push(&session->watched, (struct pollfd){collector->signal_fd, POLLIN});
    vector_push(&session->watched, (struct pollfd){collector->mailbox->wake_fd, POLLIN});
    if (collector->perf)
        vector_for_each (ring, &collector->perf->rings.list)
            vector_push(&session->watched, (struct pollfd){ring->fd, POLLIN});
    return session;
}

static void session_destroy(struct session *session)
{
    targets_deinit(&session->targets);
    vector_deinit(&session->watched);
    vector_deinit(&session->requests);
    free(session);
}

static sigset_t job_signals()
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGTSTP);
    sigaddset(&signals, SIGCONT);
    return signals;
}

struct error *collector_start(struct collector *collector)
{
    sigset_t signals = job_signals();
    /* These stay blocked, so that a second Ctrl-C does not cost the profile. */
    if (!collector->options->argv) {
        sigaddset(&signals, SIGINT);
        sigaddset(&signals, SIGTERM);
        sigaddset(&signals, SIGHUP);
    }
    collector->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (collector->signal_fd < 0)
        return error_errno("cannot watch for signals");
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    collector->session = session_create(collector);
    sem_init(&collector->has_tried, false, 0);
    if (!background_task_start(&collector->task, run, collector->session)) {
        collector_wait(collector);
        return error_create("cannot start a thread; raise `ulimit -u`");
    }
    TEMP_FAILURE_RETRY(sem_wait(&collector->has_tried));
    return nullptr;
}

void collector_wait(struct collector *collector)
{
    background_task_wait(&collector->task);
    session_destroy(collector->session);
    sem_destroy(&collector->has_tried);
    file_close_variable(&collector->signal_fd);
    sigset_t signals = job_signals();
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}
