#include "cli/measuring.h"
#include "collect/emulation/emulation.h"

static struct emulation_options settings;

static const struct option_spec emulate_options[] = {
    {"only", 0, OPTION_STRINGS, &settings.only, "RE", "count only inside functions that match"},
    {"timeline", 0, OPTION_FLAG, &settings.timeline, nullptr, "also keep every call, in order"},
    {"sysroot", 0, OPTION_STRING, &settings.sysroot, "DIR", "where the program's libraries are"},
    {"qemu", 0, OPTION_STRING, &settings.emulator, "FILE", "the emulator (default: by the ELF header)"},
    {"cpu", 0, OPTION_STRING, &settings.cpu, "MODEL", "QEMU's CPU model"},
    {"max-contexts", 0, OPTION_COUNT, &settings.max_contexts, "N", "the budget for calling contexts (3000000)"},
    {"machine", 0, OPTION_STRING, &settings.machine, "BOARD", "run Cortex-M firmware, as on mps2-an385"},
    {"max-instructions", 0, OPTION_COUNT, &settings.max_instructions, "N", "stop firmware after this many"},
    {"duration", 'd', OPTION_DURATION, &settings.duration_ns, "SECONDS", "stop firmware after this long"},
    {"qemu-argument", 0, OPTION_STRINGS, &settings.qemu_arguments, "WORD", "add to the command line for firmware"},
    {},
};

static struct error *collect(struct recording *recording, void *context)
{
    return emulation_collect(recording, context);
}

static struct error *run(struct invocation *invocation)
{
    if (invocation->operand_count == 0)
        return error_usage("no program to run; try `sonde emulate -- ./app`");
    if (!settings.machine && (settings.max_instructions || settings.duration_ns || settings.qemu_arguments.count))
        return error_usage("--max-instructions, --duration and --qemu-argument are for firmware; add --machine BOARD");
    settings.argv = invocation->operands;
    return measure(invocation, "emulate", collect, &settings);
}

const struct command emulate_command = {
    .name = "emulate",
    .summary = "count every instruction of a program, for any CPU, under QEMU",
    .operands = "[--] PROGRAM...",
    .example = "sonde emulate -- ./app input.txt\n"
               "sonde emulate --only '^compress$' -- ./app-aarch64\n"
               "sonde emulate --machine mps2-an385 firmware.elf",
    .options = {emulate_options, measuring_options},
    .runs_program = true,
    .run = run,
};
