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

#define DECLARE(name) extern const struct command name##_command __attribute__((weak));
#define ADDRESS(name) &name##_command,
COMMANDS(DECLARE)

const struct command *const *command_list(void)
{
    static const struct command *commands[] = {COMMANDS(ADDRESS) NULL};
    size_t kept = 0;
    for (size_t i = 0; i < ARRAY_COUNT(commands); i++) {
        const struct command *command = commands[i];
        commands[i] = NULL;
        if (command)
            commands[kept++] = command;
    }
    return commands;
}
