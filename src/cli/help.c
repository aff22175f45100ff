#include "base/buffer.h"
#include "cli/command.h"

#include <ctype.h>
#include <stdio.h>

enum { HELP_COLUMN = 28, LONGEST_WORD = 40 };

void help_print_overview()
{
    puts("Sonde finds where native programs spend their time.\n\nUsage: sonde COMMAND [OPTION]...\n");
    for (const struct command *const *command = command_list(); *command; command++)
        printf("  %-10s %s\n", (*command)->name, (*command)->summary);
    puts("\nExample:\n  sonde record -- python3 script.py\n  sonde report --tree\n\n"
         "`sonde COMMAND --help` lists a command's options.");
}

static void print_option(const struct option_spec *spec)
{
    int width = spec->letter ? printf("  -%c, --%s", spec->letter, spec->name) : printf("      --%s", spec->name);
    if (spec->value)
        width += printf(" %s", spec->value);
    if (width > HELP_COLUMN - 2) {
        putchar('\n');
        width = 0;
    }
    printf("%*s%s\n", HELP_COLUMN - width, "", spec->help);
}

void help_print_command(const struct command *command)
{
    printf("Usage: sonde %s [OPTION]... %s\n%c%s.\n\n", command->name, command->operands,
           toupper((unsigned char)command->summary[0]), command->summary + 1);
    AUTO_VECTOR option_vector specs = {};
    options_list(command, &specs);
    vector_for_each (spec, &specs)
        print_option(*spec);
    puts("\nExample:");
    for (const char *line = command->example; *line;) {
        int length = (int)strcspn(line, "\n");
        printf("  %.*s\n", length, line);
        line += length + (line[length] == '\n');
    }
}

/* Counts insertions, deletions, substitutions and swaps of neighbours. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t a_size = strnlen(a, LONGEST_WORD), b_size = strnlen(b, LONGEST_WORD);
    size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1];
    for (size_t i = 0; i <= a_size; i++) {
        for (size_t j = 0; j <= b_size; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            cost[i][j] = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[a_size][b_size];
}

const char *help_closer_word(const char *typed, const char *best, const char *candidate)
{
    size_t distance = edit_distance(typed, candidate);
    bool plausible = distance <= (strlen(typed) + 2) / 3 || (strlen(typed) > 2 && strstr(candidate, typed));
    return plausible && (!best || distance < edit_distance(typed, best)) ? candidate : best;
}
