#include "cli/console.h"
#include "cli/measuring.h"
#include "collect/tracing/build_flags.h"
#include "collect/tracing/tracer.h"

#include <signal.h>
#include <stdio.h>

enum { NO_FLAGS = -1 };
constexpr uint64_t START_UP_NS = 200 * NS_PER_MS;

static struct trace_options tracing = {.max_depth = UINT64_MAX, .max_contexts = TRACE_DEFAULT_MAX_CONTEXTS};
static int flags_kind = NO_FLAGS;

static const struct option_spec trace_options[] = {
    {"flags", 0, OPTION_CHOICE, &flags_kind, "gcc|clang|static", "print the flags to build with, and exit"},
    {"counts", 0, OPTION_FLAG, &tracing.counts_only, nullptr, "count calls and read no clock"},
    {"timeline", 0, OPTION_FLAG, &tracing.timeline, nullptr, "also keep every call, in order"},
    {"min-duration", 0, OPTION_DURATION, &tracing.min_duration_ns, "TIME", "leave shorter calls off the timeline"},
    {"only", 0, OPTION_STRINGS, &tracing.only, "RE", "trace just these functions and their callees"},
    {"skip", 0, OPTION_STRINGS, &tracing.skip, "RE", "leave out these functions and their callees"},
    {"max-depth", 0, OPTION_COUNT, &tracing.max_depth, "N", "leave out calls that are nested deeper"},
    {"paused", 0, OPTION_FLAG, &tracing.start_paused, nullptr, "measure nothing until sonde_resume()"},
    {"max-contexts", 0, OPTION_COUNT, &tracing.max_contexts, "N", "merge calling contexts past N (2000000)"},
    {"system-clock", 0, OPTION_FLAG, &tracing.system_clock, nullptr, "never read the CPU's own counter"},
    {},
};

static struct error *print_flags(const struct invocation *invocation)
{
    if (invocation->operand_count)
        return error_usage("--flags runs nothing; build with its output, then run `sonde trace -- COMMAND`");
    AUTO_FREE char *words = nullptr;
    TRY(build_flags(flags_kind, &words));
    puts(words);
    return nullptr;
}

struct result {
    struct invocation *invocation;
    enum trace_outcome outcome;
    bool was_cut_off; /* It was stopped at once, and had no time to call a hook. */
};

static struct error *collect(struct recording *recording, void *context)
{
    struct result *result = context;
    TRY(trace_program(recording, &tracing, &result->outcome));
    result->invocation->exit_status = recording->exit_status;
    result->was_cut_off =
        recording->exit_status == 128 + SIGINT && recording->end_ns - recording->start_ns < START_UP_NS;
    if (result->outcome == TRACED_MARKS_ONLY)
        profile_add_note(&recording->profile, true, "The program was not built for tracing.");
    return result->outcome == TRACED_NOTHING ? error_create("no profile was written") : nullptr;
}

/* A program with no hooks is no failure of Sonde's: the exit status stays the program's. */
static struct error *trace(struct invocation *invocation)
{
    struct result result = {invocation};
    struct error *error = measure(invocation, "trace", collect, &result);
    if (result.outcome != TRACED_CALLS && !result.was_cut_off)
        console_message("%s called no tracing hooks%s; build it with -finstrument-functions, or with "
                        "$(sonde trace --flags gcc) or $(sonde trace --flags clang), which a static binary needs; "
                        "or use `sonde emulate`, which needs no rebuild",
                        invocation->operands[0], result.outcome == TRACED_NOTHING ? ", so no profile was written" : "");
    else if (result.outcome == TRACED_NOTHING)
        console_message("%s was stopped before its first call, so no profile was written", invocation->operands[0]);
    if (result.outcome != TRACED_NOTHING)
        return error;
    error_destroy(error);
    return nullptr;
}

static struct error *run(struct invocation *invocation)
{
    if (flags_kind != NO_FLAGS)
        return print_flags(invocation);
    if (!invocation->operand_count)
        return error_usage("no command to trace; try `sonde trace -- ./app`");
    if (tracing.counts_only && tracing.timeline)
        return error_usage("--timeline needs the clock that --counts does without; drop one of them");
    if (tracing.min_duration_ns && !tracing.timeline)
        return error_usage("--min-duration applies to the timeline; add --timeline");
    if (tracing.max_depth == 0)
        return error_usage("--max-depth 0 would trace nothing; the outermost call is at depth 1");

    tracing.argv = invocation->operands;
    tracing.max_depth = tracing.max_depth == UINT64_MAX ? 0 : tracing.max_depth;
    return trace(invocation);
}

const struct command trace_command = {
    .name = "trace",
    .summary = "count and time every call of a program built with hooks",
    .operands = "[--] COMMAND...",
    .example = "gcc -O2 -g app.c -o app $(sonde trace --flags gcc)\n"
               "sonde trace -- ./app input.txt\n"
               "sonde trace --timeline --min-duration 10us --only '^parse' -- ./app",
    .options = {trace_options, measuring_options},
    .runs_program = true,
    .run = run,
};
