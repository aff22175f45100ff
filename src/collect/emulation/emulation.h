/* Runs a program or a firmware image under QEMU, and counts each instruction on its call stack. */
#pragma once
#include "collect/recording.h"

struct emulation_options {
    char *const *argv;
    const char *emulator; /* Null picks one by the ELF header. */
    const char *cpu;      /* Null keeps the pinned model. */
    const char *sysroot;
    string_vector only;
    bool timeline;
    uint64_t max_contexts; /* 0 for the default. */

    /* For firmware. */
    const char *machine;
    uint64_t max_instructions, duration_ns; /* 0 for no limit. */
    string_vector qemu_arguments;
};

/* Calls recording_begin, and returns when the program has ended and the profile is filled. */
struct error *emulation_collect(struct recording *recording, const struct emulation_options *options);
