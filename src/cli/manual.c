#include "cli/manual.h"

#include "cli/command.h"

#include <ctype.h>
#include <stdio.h>

#define for_each_command(command) \
    for (const struct command *const *entry = command_list(), *command; (command = *entry); entry++)

/* Prints `text` with each character of `special` replaced by the string at the same index. */
static void print_replacing(const char *text, const char *special, const char *const replacements[])
{
    for (; *text; text++) {
        const char *found = strchr(special, *text);
        if (found)
            fputs(replacements[found - special], stdout);
        else
            putchar(*text);
    }
}

static void print_roff(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    print_replacing(text, "\\-'`", (const char *[]){"\\e", "\\-", "\\(aq", "\\(ga"});
    fputs(after, stdout);
}

static void print_man_option(const struct option_spec *spec)
{
    puts(".TP");
    if (spec->letter)
        printf("\\fB\\-%c\\fR, ", spec->letter);
    print_roff("\\fB\\-\\-", spec->name, "\\fR");
    if (spec->value)
        print_roff(" \\fI", spec->value, "\\fR");
    print_roff("\n\\&", spec->help, "\n");
}

/* The first command that has this table. */
static const struct command *first_user_of(const struct option_spec *table)
{
    for_each_command (command)
        for (size_t i = 0; i < COMMAND_MAX_TABLES; i++)
            if (command->options[i] == table)
                return command;
    return nullptr;
}

static void print_man_command(const struct command *command)
{
    printf(".SS \"sonde %s [OPTION]... ", command->name);
    print_roff("", command->operands, "\"\n");
    printf("%c", toupper((unsigned char)command->summary[0]));
    print_roff("", command->summary + 1, ".\n");
    for (size_t i = 0; i < COMMAND_MAX_TABLES && command->options[i]; i++) {
        const struct option_spec *spec = command->options[i];
        const struct command *first = first_user_of(spec);
        if (first == command) {
            for (; spec->name; spec++)
                print_man_option(spec);
            continue;
        }
        printf(".PP\nAs for \\fBsonde %s\\fR:\n", first->name);
        for (; spec->name; spec++)
            print_roff("\\%\\fB\\-\\-", spec->name, spec[1].name ? "\\fR,\n" : "\\fR.\n");
    }
    print_roff(".PP\n.EX\n", command->example, "\n.EE\n");
}

static void print_man_page()
{
    puts(".TH SONDE 1 \"\" \"Sonde " SONDE_VERSION "\" \"User Commands\"\n.ad l\n"
         ".SH NAME\nsonde \\- find where native programs spend their time\n"
         ".SH SYNOPSIS\n\\fBsonde\\fR \\fICOMMAND\\fR [\\fIOPTION\\fR]... [\\fIOPERAND\\fR]...\n"
         ".SH DESCRIPTION\nSonde samples a program (\\fBrecord\\fR), times its every call (\\fBtrace\\fR) or counts "
         "its\n"
         "every instruction (\\fBemulate\\fR). The other commands read the result, or another profiler's file.\n"
         "\\fIFILE\\fR defaults to \\fBprofile.sonde\\fR, and \\fB\\-\\fR is standard input.\n.SH COMMANDS");
    for_each_command (command)
        print_man_command(command);
    puts(".SH EXIT STATUS\n\\fBrecord\\fR, \\fBtrace\\fR and \\fBemulate\\fR exit with the program's status, or 128+N\n"
         "after signal N; with 125 if Sonde fails, 126 if the program cannot run and 127 if it is not found.\n"
         "The other commands exit with 0, with 1 for bad input or a failed \\fB\\-\\-fail\\-above\\fR, and with 2 for\n"
         "bad usage.\n.SH SEE ALSO\nThe manual in \\fIshare/doc/sonde\\fR under the installation prefix.");
}

enum value_kind { VALUE_NONE, VALUE_FREE, VALUE_FILE, VALUE_DIRECTORY, VALUE_WORDS };

static enum value_kind value_kind_of(const struct option_spec *spec)
{
    if (!spec->value)
        return VALUE_NONE;
    if (strchr(spec->value, '|') && islower((unsigned char)spec->value[0]))
        return VALUE_WORDS;
    return strcmp(spec->value, "FILE") == 0  ? VALUE_FILE
           : strcmp(spec->value, "DIR") == 0 ? VALUE_DIRECTORY
                                             : VALUE_FREE;
}

static void print_words(const struct option_spec *spec)
{
    print_replacing(spec->value, "|", (const char *[]){" "});
}

static void print_bash_command(const struct command *command)
{
    AUTO_VECTOR option_vector specs = {};
    options_list(command, &specs);
    printf("    %s)\n        runs_program=%d options='--help", command->name, command->runs_program);
    vector_for_each (spec, &specs)
        printf(" --%s", (*spec)->name);
    puts("'\n        case $previous in");
    vector_for_each (entry, &specs) {
        const struct option_spec *spec = *entry;
        enum value_kind kind = value_kind_of(spec);
        if (kind == VALUE_NONE)
            continue;
        printf("        --%s", spec->name);
        if (spec->letter)
            printf("|-%c", spec->letter);
        fputs(kind == VALUE_FILE ? ") how=(-f" : kind == VALUE_DIRECTORY ? ") how=(-d" : ") how=(-W '", stdout);
        if (kind == VALUE_WORDS)
            print_words(spec);
        puts(kind == VALUE_FILE || kind == VALUE_DIRECTORY ? ") ;;" : "') ;;");
    }
    puts("        esac ;;");
}

static void print_bash_completion()
{
    puts("_sonde() {\n"
         "    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD-1]} options='' runs_program=0 "
         "how=()\n"
         "    [[ $current == = ]] && current=''\n"
         "    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD-2]}\n"
         "    case ${COMP_WORDS[1]} in");
    for_each_command (command)
        print_bash_command(command);
    fputs("    esac\n    if ((COMP_CWORD == 1)) || [[ $previous == help ]]; then\n        how=(-W '--help --version",
          stdout);
    for_each_command (command)
        printf(" %s", command->name);
    puts("')\n"
         "    elif ((runs_program)) && [[ $previous == -- ]]; then\n        how=(-c)\n"
         "    elif [[ \" ${COMP_WORDS[*]:0:COMP_CWORD} \" == *' -- '* ]]; then\n        how=(-f)\n"
         "    elif ((${#how[@]} == 0)); then\n"
         "        if [[ $current == -* ]]; then how=(-W \"$options\"); else how=(-f); fi\n"
         "    fi\n"
         "    [[ ${how[0]} == -W ]] || compopt -o filenames 2>/dev/null\n"
         "    mapfile -t COMPREPLY < <(compgen \"${how[@]}\" -- \"$current\")\n"
         "}\ncomplete -F _sonde sonde");
}

static void print_zsh_quoted(const char *text)
{
    print_replacing(text, "'[]:\\", (const char *[]){"'\\''", "\\[", "\\]", "\\:", "\\\\"});
}

static void print_zsh_option(const struct option_spec *spec)
{
    enum value_kind kind = value_kind_of(spec);
    printf(" \\\n            %s", spec->type == OPTION_STRINGS ? "'*'" : "");
    if (spec->letter)
        printf("{-%c%s,--%s%s}'[", spec->letter, spec->value ? "+" : "", spec->name, spec->value ? "=" : "");
    else
        printf("'--%s%s[", spec->name, spec->value ? "=" : "");
    print_zsh_quoted(spec->help);
    putchar(']');
    if (kind == VALUE_WORDS) {
        printf(":%s:(", spec->name);
        print_words(spec);
        putchar(')');
    } else if (kind != VALUE_NONE) {
        printf(":%s:%s", spec->name, kind == VALUE_FILE ? "_files" : kind == VALUE_DIRECTORY ? "_files -/" : " ");
    }
    putchar('\'');
}

static void print_zsh_completion()
{
    puts("#compdef sonde\n\nif ((CURRENT == 2)); then\n    local -a subcommands=(");
    for_each_command (command) {
        printf("        '%s:", command->name);
        print_zsh_quoted(command->summary);
        puts("'");
    }
    puts("    )\n    _describe command subcommands\n    return\nfi\n\nshift words\n((CURRENT--))\ncase $words[1] in");
    for_each_command (command) {
        AUTO_VECTOR option_vector specs = {};
        options_list(command, &specs);
        printf("    %s)\n        _arguments -S '--help[show the options]'", command->name);
        vector_for_each (spec, &specs)
            print_zsh_option(*spec);
        printf(" \\\n            '%s' ;;\n", command->runs_program ? "*:::program:_normal" : "*:file:_files");
    }
    puts("esac");
}

struct error *manual_print(const char *kind)
{
    if (strcmp(kind, "man") == 0)
        print_man_page();
    else if (strcmp(kind, "bash") == 0)
        print_bash_completion();
    else if (strcmp(kind, "zsh") == 0)
        print_zsh_completion();
    else
        return error_usage("--generate takes man, bash or zsh, not '%s'", kind);
    return nullptr;
}
