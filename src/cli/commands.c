#include "cli/command.h"

/* In the order of the overview. Each is defined in commands/NAME.c. */
#define COMMANDS(X) \
    X(record) \
    X(trace) \
    X(emulate) \
    X(report) \
    X(annotate) \
    X(mix) \
    X(diff) \
    X(view) \
    X(export) \
    X(merge) \
    X(info) \
    X(dump) \
    X(symbolize) \
    X(push)

#define DECLARE(name) extern const struct command name##_command;
#define ADDRESS(name) &name##_command,
COMMANDS(DECLARE)

const struct command *const *command_list()
{
    static const struct command *const commands[] = {COMMANDS(ADDRESS) nullptr};
    return commands;
}
