#include "base/file.h"
#include "base/output_file.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/manual.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { EXIT_BAD_INPUT = 1, EXIT_USAGE = 2, EXIT_OWN_FAILURE = 125, EXIT_CANNOT_RUN = 126, EXIT_NO_PROGRAM = 127 };

static const struct command *current;
static pid_t own_pid;

static int exit_status_of(enum error_kind kind)
{
    if (!current || !current->runs_program)
        return kind == ERROR_USAGE ? EXIT_USAGE : EXIT_BAD_INPUT;
    if (kind == ERROR_NO_PROGRAM)
        return EXIT_NO_PROGRAM;
    return kind == ERROR_CANNOT_RUN ? EXIT_CANNOT_RUN : EXIT_OWN_FAILURE;
}

static void exit_out_of_memory()
{
    fputs("sonde: out of memory\n", stderr);
    output_file_remove_temporaries();
    _exit(exit_status_of(ERROR_FAILURE));
}

/* Files are mapped, and reading past the end of one that has shrunk is a fault. */
static void exit_on_shrunken_file(int)
{
    file_write_all(STDERR_FILENO, bytes_of_string("sonde: a file was cut short while it was being read; try again\n"));
    output_file_remove_temporaries();
    _exit(exit_status_of(ERROR_FAILURE));
}

static void end_by_signal(int signal_number)
{
    /* A child that has not yet called exec has this handler too. */
    if (getpid() == own_pid)
        output_file_remove_temporaries();
    raise(signal_number);
}

/* A signal that is ignored stays so, as under nohup. */
static void tidy_up_on_signals()
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXFSZ};
    const struct sigaction tidy = {.sa_handler = end_by_signal, .sa_flags = SA_RESETHAND};
    own_pid = getpid();
    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++) {
        struct sigaction old;
        if (sigaction(numbers[i], nullptr, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(numbers[i], &tidy, nullptr);
    }
}

/* Otherwise a profile could get the number of a closed stream, and messages would land in it. These stand-ins can be
 * neither read nor written, and a measured program does not inherit them. */
static void reserve_closed_streams()
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_PATH | O_CLOEXEC);
}

static struct error *find_command(const char *name)
{
    const char *meant = nullptr;
    for (const struct command *const *command = command_list(); *command; command++) {
        if (strcmp((*command)->name, name) == 0) {
            current = *command;
            return nullptr;
        }
        meant = help_closer_word(name, meant, (*command)->name);
    }
    if (meant)
        return error_usage("unknown command '%s'; did you mean `sonde %s`?", name, meant);
    if (access(name, F_OK) == 0)
        return error_usage("'%s' is a file, not a command; use `sonde record` to run it, or `sonde report` to read it",
                           name);
    return error_usage("unknown command '%s'; see `sonde --help`", name);
}

static struct error *dispatch(int argc, char **argv, struct invocation *invocation)
{
    const char *first = argc > 1 ? argv[1] : "help";
    if (strcmp(first, "--version") == 0 || strcmp(first, "-V") == 0) {
        puts("sonde " SONDE_VERSION);
        return nullptr;
    }
    if (strcmp(first, "--generate") == 0)
        return manual_print(argc > 2 ? argv[2] : "");
    bool wants_help = strcmp(first, "help") == 0 || strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0;
    if (wants_help && argc <= 2) {
        help_print_overview();
        invocation->exit_status = argc == 1 ? EXIT_USAGE : 0;
        return nullptr;
    }
    TRY(find_command(wants_help ? argv[2] : first));
    if (!wants_help)
        TRY(options_parse(current, argc - 1, argv + 1, invocation, &wants_help));
    if (wants_help) {
        help_print_command(current);
        return nullptr;
    }
    /* A measured program has the terminal to itself. */
    if (!current->runs_program) {
        console_show_progress();
        memory_prefer_speed();
    }
    return current->run(invocation);
}

int main(int argc, char **argv)
{
    reserve_closed_streams();
    memory_set_exhausted_handler(exit_out_of_memory);
    sigaction(SIGBUS, &(struct sigaction){.sa_handler = exit_on_shrunken_file}, nullptr);
    tidy_up_on_signals();
    setvbuf(stderr, nullptr, _IOLBF, 0);
    static char output_buffer[1 << 16];
    setvbuf(stdout, output_buffer, isatty(STDOUT_FILENO) ? _IOLBF : _IOFBF, sizeof output_buffer);
    struct invocation invocation = {};
    struct error *error = dispatch(argc, argv, &invocation);
    console_clear_progress();
    if ((fflush(stdout) != 0 || ferror(stdout)) && !error)
        error = error_errno("standard output: cannot write");
    if (error) {
        console_message("%s", error->message);
        invocation.exit_status = exit_status_of(error->kind);
    }
    error_destroy(error);
    if (current)
        options_release(current);
    return invocation.exit_status;
}
