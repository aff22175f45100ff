/* calls MODE MS [DEPTH]: checks for that long that its system calls and signals behave, below DEPTH KB of stack.
 * Prints "ready" and then "ok", or what went wrong. With an MS of 0 it goes on until its input ends. */
#include "burn.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition))

static char bytes[4 << 20];

static void fail(const char *what)
{
    dprintf(1, "failed: %s (%s)\n", what, strerror(errno));
    exit(1);
}

/* A child's end raises SIGCHLD, which is ignored and so wakes only a thread that is traced. */
static void end_child_soon(void)
{
    if (fork() == 0) {
        usleep(500);
        _exit(0);
    }
}

/* Sends ignored signals until it is killed. */
static pid_t start_signals(int pause_us)
{
    pid_t parent = getpid(), child = fork();
    if (child == 0)
        close(STDOUT_FILENO);
    while (child == 0)
        if (usleep(pause_us), kill(parent, SIGWINCH) != 0)
            _exit(0);
    return child;
}

static void stop_signals(pid_t child)
{
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

static void reads(void)
{
    int zero = open("/dev/zero", O_RDONLY);
    end_child_soon();
    for (int i = 0; i < 4; i++) {
        CHECK(read(zero, bytes, sizeof bytes) == sizeof bytes);
        CHECK(readv(zero, (struct iovec[]){{bytes, sizeof bytes}, {bytes, sizeof bytes}}, 2) == 2 * sizeof bytes);
    }
    wait(NULL);
    close(zero);
}

enum { SENT_SIZE = 1 << 20, PIECE_COUNT = 64, WAYS_TO_SEND = 6 };

static void cut_into_pieces(struct iovec *pieces, char *start)
{
    for (int i = 0; i < PIECE_COUNT; i++)
        pieces[i] = (struct iovec){start + i * (SENT_SIZE / PIECE_COUNT), SENT_SIZE / PIECE_COUNT};
}

/* Before each transfer it waits until the sender is blocked in the middle, and signals it. */
static void receive(int socket)
{
    struct iovec pieces[PIECE_COUNT];
    cut_into_pieces(pieces, bytes + SENT_SIZE);
    pid_t signaller = start_signals(5000);
    for (int i = 0; i < WAYS_TO_SEND; i++) {
        memset(bytes + SENT_SIZE, 0, SENT_SIZE);
        poll(&(struct pollfd){socket, POLLIN}, 1, -1);
        for (int j = 0; j < 3; j++)
            usleep(1000), kill(getppid(), SIGWINCH);
        struct msghdr message = {.msg_iov = pieces, .msg_iovlen = PIECE_COUNT};
        CHECK(syscall(SYS_recvmsg, socket, &message, MSG_WAITALL) == SENT_SIZE);
        CHECK(memcmp(bytes, bytes + SENT_SIZE, SENT_SIZE) == 0);
    }
    stop_signals(signaller);
    _exit(0);
}

/* The C library makes 32-bit programs' socket calls in a roundabout way, so these are direct. */
static void transfers(void)
{
    int ends[2], pipe_ends[2], file = memfd_create("sent", 0), status;
    struct iovec pieces[PIECE_COUNT];
    cut_into_pieces(pieces, bytes);
    for (int i = 0; i < SENT_SIZE; i++)
        bytes[i] = (char)(i % 251);
    CHECK(write(file, bytes, SENT_SIZE) == SENT_SIZE && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    CHECK(pipe(pipe_ends) == 0 && fcntl(pipe_ends[0], F_SETPIPE_SZ, SENT_SIZE) == SENT_SIZE);
    if (fork() == 0)
        close(ends[0]), receive(ends[1]);
    close(ends[1]);
    CHECK(write(ends[0], bytes, SENT_SIZE) == SENT_SIZE);
    CHECK(writev(ends[0], pieces, PIECE_COUNT) == SENT_SIZE);
    CHECK(syscall(SYS_sendto, ends[0], bytes, SENT_SIZE, 0, NULL, 0) == SENT_SIZE);
    CHECK(syscall(SYS_sendmsg, ends[0], &(struct msghdr){.msg_iov = pieces, .msg_iovlen = PIECE_COUNT}, 0) ==
          SENT_SIZE);
    CHECK(sendfile(ends[0], file, &(off_t){0}, 2 * SENT_SIZE) == SENT_SIZE);
    CHECK(write(pipe_ends[1], bytes, SENT_SIZE) == SENT_SIZE);
    CHECK(splice(pipe_ends[0], NULL, ends[0], NULL, 2 * SENT_SIZE, 0) == SENT_SIZE);
    CHECK(wait(&status) > 0 && status == 0);
    close(ends[0]);
    close(pipe_ends[0]);
    close(pipe_ends[1]);
    close(file);
}

/* The kernel itself starts a write to a full pipe again, and another signal may come just as it has. */
static void restarts(void)
{
    int ends[2];
    pid_t parent = getpid();
    CHECK(pipe(ends) == 0 && fcntl(ends[0], F_SETPIPE_SZ, 4096) >= 0);
    size_t size = (size_t)fcntl(ends[0], F_GETPIPE_SZ);
    CHECK(write(ends[1], bytes, size) == (ssize_t)size);
    if (fork() == 0) {
        for (int i = 0; i < 3000; i++)
            kill(parent, SIGWINCH), usleep(1);
        _exit(read(ends[0], bytes, size) < 0);
    }
    CHECK(write(ends[1], "abc", 3) == 3);
    wait(NULL);
    CHECK(read(ends[0], bytes, size) == 3 && memcmp(bytes, "abc", 3) == 0);
    close(ends[0]);
    close(ends[1]);
}

#define CHECK_WAIT(condition) \
    do { \
        burn(1); \
        end_child_soon(); \
        double start = clock_ms(CLOCK_MONOTONIC); \
        CHECK(condition); \
        CHECK(clock_ms(CLOCK_MONOTONIC) - start >= 3); \
        wait(NULL); \
    } while (0)

static void waits(void)
{
    struct timespec timeout = {0, 3000000};
    sigset_t all;
    sigfillset(&all);
    sigdelset(&all, SIGCHLD);
    int epoll = epoll_create1(0), semaphore = semget(IPC_PRIVATE, 1, 0600), ends[2];
    CHECK_WAIT(epoll_wait(epoll, &(struct epoll_event){0}, 1, 3) == 0);
    CHECK_WAIT(sigtimedwait(&all, NULL, &timeout) < 0 && errno == EAGAIN);
    CHECK_WAIT(semtimedop(semaphore, &(struct sembuf){0, -1}, 1, &timeout) < 0 && errno == EAGAIN);
    semctl(semaphore, 0, IPC_RMID);
    CHECK_WAIT(nanosleep(&timeout, NULL) == 0);
    CHECK_WAIT(poll(NULL, 0, 3) == 0);
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 20000}, sizeof(struct timeval));
    CHECK_WAIT(recv(ends[0], bytes, 1, 0) < 0 && errno == EAGAIN);
    close(ends[0]);
    close(ends[1]);
    close(epoll);
}

static void *wait_aside(void *unused)
{
    int epoll = epoll_create1(0);
    for (;;)
        CHECK(epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) == 0);
    return unused;
}

/* A signal for a thread that is stopped goes to another. */
static void bystander(void)
{
    static int rounds;
    static pthread_t thread;
    if (rounds++ == 0)
        pthread_create(&thread, NULL, wait_aside, NULL);
    if (rounds < 100)
        pthread_kill(thread, SIGWINCH);
    else
        end_child_soon();
    burn(1);
    wait(NULL);
}

/* Signals keep coming, so a wait that began again in full after each would never end. */
static void timeouts(void)
{
    pid_t child = start_signals(5000);
    int epoll = epoll_create1(0), semaphore = semget(IPC_PRIVATE, 1, 0600), ends[2];
    struct timespec timeout = {0, 100000000};
    sigset_t none;
    sigemptyset(&none);
    CHECK(epoll_wait(epoll, &(struct epoll_event){0}, 1, 100) == 0);
    CHECK(sigtimedwait(&none, NULL, &timeout) < 0 && errno == EAGAIN);
    CHECK(semtimedop(semaphore, &(struct sembuf){0, -1}, 1, &timeout) < 0 && errno == EAGAIN);
    semctl(semaphore, 0, IPC_RMID);
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 100000}, sizeof(struct timeval));
    CHECK(recv(ends[0], bytes, 1, 0) < 0 && errno == EAGAIN);
    stop_signals(child);
}

/* One long wait after another, among a stream of signals. */
static void woken(void)
{
    static int epoll;
    struct epoll_event event = {EPOLLIN};
    if (!epoll) {
        epoll = epoll_create1(0);
        epoll_ctl(epoll, EPOLL_CTL_ADD, STDIN_FILENO, &event);
        start_signals(500);
    }
    CHECK(epoll_wait(epoll, &event, 1, 300) >= 0);
}

static volatile sig_atomic_t taken[NSIG];

static void take(int number)
{
    taken[number]++;
}

static void signals(void)
{
    int numbers[] = {SIGURG, SIGWINCH, SIGTRAP, SIGRTMIN};
    memset((void *)taken, 0, sizeof taken);
    for (int i = 0; i < 4; i++)
        signal(numbers[i], take);
    signal(SIGPROF, take);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {0, 1000}}, NULL);
    while (!taken[SIGPROF])
        burn(1);
    for (int i = 0; i < 4; i++) {
        burn(1);
        raise(numbers[i]);
        CHECK(taken[numbers[i]] == 1);
    }
    sigset_t all, before, pending;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    burn(10);
    sigpending(&pending);
    for (int number = 1; number < NSIG; number++)
        CHECK(sigismember(&pending, number) != 1);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static void job_control(void)
{
    int status;
    pid_t child = fork();
    while (child == 0)
        burn(1);
    burn(5);
    kill(child, SIGSTOP);
    CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    clockid_t clock;
    clock_getcpuclockid(child, &clock);
    double used = clock_ms(clock);
    burn(10);
    CHECK(clock_ms(clock) - used < 2);
    kill(child, SIGCONT);
    CHECK(waitpid(child, &status, WCONTINUED) == child && WIFCONTINUED(status));
    while (clock_ms(clock) - used < 5)
        usleep(1000);
    kill(child, SIGTERM);
    CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM);
}

static void *brief(void *unused)
{
    burn(1);
    return unused;
}

/* Has no signal of its own, so that nothing else disturbs it. */
static void churn(void)
{
    pthread_t thread;
    int zero = open("/dev/zero", O_RDONLY), epoll = epoll_create1(0);
    CHECK(pthread_create(&thread, NULL, brief, NULL) == 0);
    CHECK(read(zero, bytes, sizeof bytes) == sizeof bytes);
    burn(1);
    CHECK(epoll_wait(epoll, &(struct epoll_event){0}, 1, 1) == 0);
    pthread_join(thread, NULL);
    close(zero);
    close(epoll);
}

/* For a test that stops the program, which cuts calls short with or without a profiler. */
static void compute(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, brief, NULL) == 0);
    burn(1);
    pthread_join(thread, NULL);
}

FRAME int repeat(void (*check)(void), double ms, int depth)
{
    volatile char locals[1000];
    locals[0] = 0;
    if (depth > 0)
        return repeat(check, ms, depth - 1) + locals[0];
    double start = clock_ms(CLOCK_MONOTONIC);
    do
        check();
    while (ms ? clock_ms(CLOCK_MONOTONIC) - start < ms : poll(&(struct pollfd){0, POLLIN}, 1, 0) == 0);
    return 0;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*check)(void);
    } modes[] = {{"reads", reads}, {"restarts", restarts},   {"woken", woken},     {"transfers", transfers},
                 {"waits", waits}, {"timeouts", timeouts},   {"signals", signals}, {"jobs", job_control},
                 {"churn", churn}, {"bystander", bystander}, {"compute", compute}};
    dprintf(1, "ready\n");
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++)
        if (!strcmp(argv[1], modes[i].name))
            return repeat(modes[i].check, atof(argv[2]), argc > 3 ? atoi(argv[3]) : 0) || puts("ok") < 0;
    return 2;
}
