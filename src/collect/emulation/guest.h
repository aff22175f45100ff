/* What the kernel would run for an exec, and the QEMU command that runs it instead. Sonde uses this for the first
 * program, and the plugin for each that follows. */
#pragma once
#include "base/arena.h"
#include "base/machine.h"
#include "base/vector.h"

#include <limits.h>

#define QEMU_SEED "1"

struct guest_cpu {
    const char *qemu_name; /* As in qemu-NAME. Null for a CPU that has no programs of its own. */
    const char *model;     /* For -cpu. */
    struct debian_port {
        const char *triple, *name;
    } ports[2];
};

extern const struct guest_cpu guest_cpus[ISA_COUNT];

/* Holds no pointers, so that it can be shared. */
struct emulator_table {
    struct emulator {
        char path[PATH_MAX];    /* Empty if there is none. */
        char sysroot[PATH_MAX]; /* Empty unless the user chose one. */
        char model[256];
    } by_isa[ISA_COUNT];
    char plugin[PATH_MAX];
    char channel[64]; /* The path that opens the shared memory. */
};

/* Zero-initialise it. */
struct guest {
    struct arena arena;
    const char *name;        /* Of the file that was asked for, which may be a script. */
    const char *path;        /* Of the ELF file. */
    string_vector argv;      /* With scripts' interpreters in front. */
    enum isa isa;            /* ISA_UNKNOWN for a CPU that Sonde does not know. */
    const char *interpreter; /* The dynamic linker, or null. */
    const char *sysroot;     /* Where that is, or null if in the host's own root. */
    bool changes_user;       /* It is setuid or setgid. */

    string_vector command, environment; /* Each ends with null. */
};

/* Follows scripts to an ELF file. Returns 0, or the errno that exec would give. Borrows the strings. */
int guest_resolve(struct guest *guest, const char *path, const char *const *argv);
/* Sets the sysroot. False if the dynamic linker is nowhere. */
bool guest_find_sysroot(struct guest *guest, const struct emulator_table *emulators);
/* Fills the command and its environment. */
void guest_make_command(struct guest *guest, const struct emulator_table *emulators, const char *const *environment,
                        uint32_t origin);
/* The value of QEMU's -plugin option. */
const char *guest_plugin_option(struct arena *arena, const struct emulator_table *emulators, const char *name,
                                uint32_t origin);
/* Text for the value of a QEMU option, in which a comma is written twice. */
const char *guest_escape_commas(struct arena *arena, const char *text);
void guest_deinit(struct guest *guest);
