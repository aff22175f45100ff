/* A command and its options, as tables: the parser, --help, the manual page and the completions all read them. */
#pragma once
#include "base/error.h"
#include "base/vector.h"

/* Each names the type that `target` points to. An option that is not given leaves its target alone. */
enum option_type {
    OPTION_FLAG,     /* bool */
    OPTION_STRING,   /* const char * */
    OPTION_STRINGS,  /* string_vector: the option may be repeated */
    OPTION_COUNT,    /* uint64_t: a whole number */
    OPTION_REAL,     /* double: not negative; a trailing % is allowed */
    OPTION_DURATION, /* uint64_t nanoseconds: seconds, or a number with ns, us, ms, s, m or h */
    OPTION_CHOICE,   /* int: the index of the word in `value`, which reads "a|b|c" */
};

/* A table of options ends with a zeroed row. */
struct option_spec {
    const char *name;
    char letter; /* or 0 */
    enum option_type type;
    void *target;
    const char *value; /* What help calls the argument: FILE and DIR complete as such. */
    const char *help;  /* Lower case, no full stop, at most 50 columns or so. */
};

struct invocation {
    char **operands; /* Ends with null. */
    int operand_count;
    int exit_status; /* For a command that returns no error and still wants one. */
};

enum { COMMAND_MAX_TABLES = 4 };

struct command {
    const char *name;
    const char *summary;  /* One line, lower case. */
    const char *operands; /* As in the usage line: "[FILE] FUNCTION". */
    const char *example;  /* Whole command lines, one a line. */
    const struct option_spec *options[COMMAND_MAX_TABLES];
    bool runs_program; /* Options end at the first operand, and Sonde's own failures exit with 125 to 127. */
    struct error *(*run)(struct invocation *invocation);
};

/* Ends with null. */
const struct command *const *command_list();

typedef VECTOR(const struct option_spec *) option_vector;

/* Appends the options of all the command's tables. */
void options_list(const struct command *command, option_vector *specs);
/* Fills the options' targets and the invocation's operands. argv[0] is the command's name. */
struct error *options_parse(const struct command *command, int argc, char **argv, struct invocation *invocation,
                            bool *wants_help);
void options_release(const struct command *command);

void help_print_overview();
void help_print_command(const struct command *command);
/* Whichever of `best` (which may be null) and `candidate` is the likelier meaning of `typed`; null if neither is. */
const char *help_closer_word(const char *typed, const char *best, const char *candidate);
