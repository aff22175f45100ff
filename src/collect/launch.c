#include "collect/launch.h"

#include "base/clock.h"
#include "base/file.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const int caught_signals[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGALRM, SIGCHLD};
static struct sigaction original_actions[ARRAY_COUNT(caught_signals)];
static sigset_t original_mask;
static atomic_int running_child, child_event_fd = -1;

static struct error *exec_error(const char *name, int code)
{
    bool was_searched = code == ENOENT && !strchr(name, '/');
    errno = code;
    struct error *error;
    if (was_searched)
        error = error_create("%s: command not found; check the name and PATH", name);
    else if (code == ENOEXEC)
        error = error_create(
            "cannot run %s: it is not a program for this CPU; `sonde emulate` runs other CPUs' programs", name);
    else
        error = error_errno("cannot run %s", name);
    error->kind = code == ENOENT ? ERROR_NO_PROGRAM : ERROR_CANNOT_RUN;
    return error;
}

/* 0 if exec could run the file, or else the errno that it would give. */
static int check_executable(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || access(path, X_OK) != 0)
        return errno;
    return S_ISREG(status.st_mode) ? 0 : EACCES;
}

struct error *launch_find_program(const char *name, char **path)
{
    const char *directories = strchr(name, '/') ? "" : getenv("PATH");
    int code = ENOENT;
    for (const char *entry = directories ? directories : "/bin:/usr/bin"; *name; entry++) {
        int length = (int)strcspn(entry, ":");
        *path = memory_printf("%.*s%s%s", length, entry, length ? "/" : "", name);
        int result = check_executable(*path);
        if (result == 0)
            return nullptr;
        free(*path);
        if (result == EACCES)
            code = result;
        entry += length;
        if (!*entry)
            break;
    }
    *path = nullptr;
    return exec_error(name, code);
}

static void on_signal(int number, siginfo_t *origin, void *)
{
    int saved_errno = errno;
    pid_t child = running_child; /* Read once: another thread may zero it, and kill(0) signals the whole group. */
    /* The terminal signals the whole foreground group, and what the child sends it has already had. */
    bool child_has_it =
        (origin->si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT)) || origin->si_pid == child;
    if (number == SIGCHLD)
        eventfd_write(child_event_fd, 1);
    else if (child && !child_has_it)
        kill(child, number);
    errno = saved_errno;
}

static void catch_signals()
{
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    for (size_t i = 0; i < ARRAY_COUNT(caught_signals); i++)
        sigaction(caught_signals[i], &action, &original_actions[i]);
}

static void restore_signals()
{
    for (size_t i = 0; i < ARRAY_COUNT(caught_signals); i++)
        sigaction(caught_signals[i], &original_actions[i], nullptr);
    pthread_sigmask(SIG_SETMASK, &original_mask, nullptr);
}

/* The program's path if it is an ELF file, which the caller frees; otherwise null. */
static char *find_elf_program(const char *name)
{
    char *path, magic[SELFMAG];
    error_destroy(launch_find_program(name, &path));
    AUTO_CLOSE int fd = path ? file_open_regular(path) : -1;
    if (fd >= 0 && read(fd, magic, SELFMAG) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0)
        return path;
    free(path);
    return nullptr;
}

[[noreturn]] static void run_child(const struct launch_request *request, const char *elf_path, int channel)
{
    restore_signals();
    char go;
    if (TEMP_FAILURE_RETRY(read(channel, &go, 1)) == 1) {
        if (request->before_exec)
            request->before_exec(request->context);
        char *const *environment = request->environment ? request->environment : environ;
        /* execvpe hands whatever the kernel refuses to the shell, as a script. */
        if (elf_path)
            execve(elf_path, request->argv, environment);
        else
            execvpe(request->argv[0], request->argv, environment);
        int code = errno;
        send(channel, &code, sizeof code, MSG_NOSIGNAL);
    }
    _exit(127);
}

struct error *launch_init(struct launch *launch, const struct launch_request *request)
{
    *launch = (struct launch){.program = request->argv[0]};
    AUTO_FREE char *elf_path = find_elf_program(launch->program);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_errno("cannot start %s", launch->program);
    AUTO_CLOSE int child_end = ends[1];
    launch->channel_fd = ends[0];
    child_event_fd = launch->child_event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    /* Signals wait until each side has the handlers that it should. */
    sigset_t mask;
    sigfillset(&mask);
    pthread_sigmask(SIG_SETMASK, &mask, &original_mask);
    catch_signals();
    launch->pid = launch->child_event_fd < 0 ? -1 : fork();
    if (launch->pid == 0) {
        close(launch->channel_fd);
        run_child(request, elf_path, child_end);
    }
    struct error *error = launch->pid < 0 ? error_errno("cannot start %s", launch->program) : nullptr;
    running_child = MAX(launch->pid, 0);
    mask = original_mask;
    sigdelset(&mask, SIGCHLD);
    /* A closed pipe or a file size limit is an error to report, not a reason to abandon the program. */
    sigaddset(&mask, SIGPIPE);
    sigaddset(&mask, SIGXFSZ);
    pthread_sigmask(SIG_SETMASK, &mask, nullptr);
    return error;
}

void launch_release(struct launch *launch)
{
    launch->released = true;
    send(launch->channel_fd, "", 1, MSG_NOSIGNAL);
}

struct error *launch_confirm_exec(struct launch *launch)
{
    int code;
    if (TEMP_FAILURE_RETRY(read(launch->channel_fd, &code, sizeof code)) != sizeof code)
        return nullptr;
    launch_wait(launch, -1);
    return exec_error(launch->program, code);
}

void launch_set_exited(struct launch *launch, int wait_status)
{
    running_child = 0;
    launch->exited = true;
    launch->exit_status = WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

bool launch_wait(struct launch *launch, int timeout_ms)
{
    int64_t deadline_ms = (int64_t)(clock_now_ns(CLOCK_MONOTONIC) / NS_PER_MS) + timeout_ms;
    while (!launch->exited) {
        eventfd_read(launch->child_event_fd, &(eventfd_t){});
        int status = 0;
        pid_t changed = waitpid(launch->pid, &status, WNOHANG);
        int64_t left_ms = deadline_ms - (int64_t)(clock_now_ns(CLOCK_MONOTONIC) / NS_PER_MS);
        if (changed < 0 || (changed > 0 && !WIFSTOPPED(status)))
            launch_set_exited(launch, status);
        else if (timeout_ms >= 0 && left_ms <= 0)
            break;
        else
            poll(&(struct pollfd){launch->child_event_fd, POLLIN, 0}, 1, timeout_ms < 0 ? -1 : (int)left_ms);
    }
    return launch->exited;
}

sigset_t launch_block_stop_signals()
{
    static const int numbers[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP};
    sigset_t stops;
    sigemptyset(&stops);
    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++)
        sigaddset(&stops, numbers[i]);
    pthread_sigmask(SIG_BLOCK, &stops, nullptr);
    return stops;
}

void launch_deinit(struct launch *launch)
{
    if (launch->pid == 0)
        return;
    file_close_variable(&launch->channel_fd);
    if (launch->pid > 0 && !launch->released && !launch->exited) {
        kill(launch->pid, SIGKILL);
        launch_wait(launch, -1);
    }
    /* The handlers stay: a second Ctrl-C must not cost the profile that is still to be written. */
    running_child = 0;
    child_event_fd = -1;
    file_close_variable(&launch->child_event_fd);
    launch->pid = 0;
}
