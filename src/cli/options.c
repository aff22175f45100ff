#include "base/duration.h"
#include "cli/command.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <math.h>

/* getopt_long's code for the option at index i of the flattened tables. */
enum { FIRST_LONG_CODE = 256 };

void options_list(const struct command *command, option_vector *specs)
{
    for (size_t i = 0; i < COMMAND_MAX_TABLES; i++)
        for (const struct option_spec *spec = command->options[i]; spec && spec->name; spec++)
            vector_push(specs, spec);
}

static bool parse_choice(const char *choices, const char *text, int *index)
{
    for (int i = 0; *choices; i++) {
        size_t length = strcspn(choices, "|");
        if (length == strlen(text) && strncmp(choices, text, length) == 0) {
            *index = i;
            return true;
        }
        choices += length + (choices[length] == '|');
    }
    return false;
}

/* Returns what was expected if `text` is not that. */
static const char *store(const struct option_spec *spec, const char *text)
{
    char *end;
    errno = 0;
    switch (spec->type) {
    case OPTION_FLAG:
        *(bool *)spec->target = true;
        return nullptr;
    case OPTION_STRING:
        *(const char **)spec->target = text;
        return nullptr;
    case OPTION_STRINGS:
        vector_push((string_vector *)spec->target, text);
        return nullptr;
    case OPTION_COUNT:
        *(uint64_t *)spec->target = strtoull(text, &end, 10);
        return isdigit((unsigned char)*text) && !*end && !errno ? nullptr : "a whole number";
    case OPTION_REAL: {
        double real = *(double *)spec->target = strtod(text, &end);
        return end != text && (!*end || strcmp(end, "%") == 0) && isfinite(real) && real >= 0 ? nullptr
                                                                                              : "a number, 0 or more";
    }
    case OPTION_DURATION:
        return duration_parse(text, NS_PER_SECOND, spec->target) ? nullptr : "seconds, or a time such as 250ms";
    case OPTION_CHOICE:
        return parse_choice(spec->value, text, spec->target) ? nullptr : spec->value;
    }
    return nullptr;
}

static struct error *unknown_option(const struct command *command, const option_vector *specs, const char *word)
{
    if (optopt >= FIRST_LONG_CODE)
        return error_usage("--%s takes no value", specs->items[optopt - FIRST_LONG_CODE]->name);
    if (optopt)
        return error_usage("unknown option -%c; see `sonde %s --help`", optopt, command->name);
    AUTO_FREE char *typed = memory_printf("%.*s", (int)strcspn(word + 2, "="), word + 2);
    const char *meant = nullptr;
    vector_for_each (spec, specs)
        meant = help_closer_word(typed, meant, (*spec)->name);
    if (meant)
        return error_usage("unknown option --%s; did you mean --%s?", typed, meant);
    return error_usage("unknown option --%s; see `sonde %s --help`", typed, command->name);
}

struct error *options_parse(const struct command *command, int argc, char **argv, struct invocation *invocation,
                            bool *wants_help)
{
    AUTO_VECTOR option_vector specs = {};
    options_list(command, &specs);
    const struct option_spec help = {"help", 'h', OPTION_FLAG, wants_help};
    vector_push(&specs, &help);

    AUTO_FREE struct option *longs = memory_zeroed(specs.count + 1, sizeof *longs);
    AUTO_FREE char *letters = memory_zeroed(specs.count + 2, 2);
    char *next_letter = stpcpy(letters, command->runs_program ? "+:" : ":");
    const struct option_spec *of_letter[FIRST_LONG_CODE] = {};
    for (size_t i = 0; i < specs.count; i++) {
        const struct option_spec *spec = specs.items[i];
        bool has_value = spec->type != OPTION_FLAG;
        longs[i] = (struct option){spec->name, has_value, nullptr, FIRST_LONG_CODE + (int)i};
        if (!spec->letter || of_letter[(int)spec->letter])
            continue;
        of_letter[(int)spec->letter] = spec;
        *next_letter++ = spec->letter;
        if (has_value)
            *next_letter++ = ':';
    }

    for (int code; (code = getopt_long(argc, argv, letters, longs, nullptr)) != -1;) {
        if (code == '?')
            return unknown_option(command, &specs, argv[optind - 1]);
        int which = code == ':' ? optopt : code;
        const struct option_spec *spec =
            which < FIRST_LONG_CODE ? of_letter[which] : specs.items[which - FIRST_LONG_CODE];
        if (code == ':')
            return error_usage("%s needs a value: %s", argv[optind - 1], spec->value);
        const char *expected = store(spec, optarg);
        if (expected)
            return error_usage("--%s takes %s, not '%s'", spec->name, expected, optarg);
    }
    *invocation = (struct invocation){.operands = argv + optind, .operand_count = argc - optind};
    return nullptr;
}

void options_release(const struct command *command)
{
    AUTO_VECTOR option_vector specs = {};
    options_list(command, &specs);
    vector_for_each (spec, &specs)
        if ((*spec)->type == OPTION_STRINGS)
            vector_deinit((string_vector *)(*spec)->target);
}
