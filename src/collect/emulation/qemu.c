#include "collect/emulation/qemu.h"

#include "base/file.h"
#include "collect/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* As major * 100 + minor. QEMU 11.1 changed the signature of most hooks. */
enum { OLDEST_QEMU = 600, NEWEST_QEMU = 1100 };

static struct error *find_executable(const char *name, char path[PATH_MAX])
{
    AUTO_FREE char *found = nullptr;
    struct error *error = launch_find_program(name, &found);
    if (error) {
        error->kind = ERROR_FAILURE; /* It is not the user's program that is missing. */
        return error;
    }
    /* Absolute, since the guest may change its directory and then exec. */
    AUTO_FREE char *directory = *found == '/' ? nullptr : getcwd(nullptr, 0);
    snprintf(path, PATH_MAX, "%s%s%s", directory ? directory : "", directory ? "/" : "", found);
    return nullptr;
}

static bool is_static(const char *path)
{
    CLEANUP(guest_deinit) struct guest program = {};
    return guest_resolve(&program, path, (const char *const[]){nullptr}) == 0 && !program.interpreter;
}

/* A static QEMU cannot load the plugin. One is kept only for the first program's CPU, so that the error can name it. */
static void find_user_emulators(struct emulator_table *emulators, enum isa first_isa)
{
    static const char *const prefixes[] = {"qemu-", "qemu-execve-"};
    for (enum isa isa = 0; isa < ISA_COUNT; isa++) {
        struct emulator *emulator = &emulators->by_isa[isa];
        bool is_usable = false;
        for (size_t i = 0; guest_cpus[isa].qemu_name && !is_usable && i < ARRAY_COUNT(prefixes); i++) {
            AUTO_FREE char *name = memory_printf("%s%s", prefixes[i], guest_cpus[isa].qemu_name);
            error_destroy(find_executable(name, emulator->path));
            snprintf(emulator->model, sizeof emulator->model, "%s", guest_cpus[isa].model);
            is_usable = *emulator->path && !is_static(emulator->path);
        }
        if (!is_usable && isa != first_isa)
            *emulator->path = 0;
    }
}

/* What the command writes to either stream. */
static struct error *capture_output(const char *const *argv, struct buffer *output)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_errno("cannot run %s", argv[0]);
    AUTO_CLOSE int read_end = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    pid_t pid;
    int code = posix_spawn(&pid, argv[0], &actions, nullptr, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (code) {
        errno = code;
        return error_errno("cannot run %s", argv[0]);
    }
    char chunk[4096];
    for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(read_end, chunk, sizeof chunk))) > 0;)
        buffer_append(output, chunk, (size_t)size);
    waitpid(pid, nullptr, 0);
    return nullptr;
}

/* The version line of the right kind of QEMU mentions `kind`. One that has no plugins rejects the option. */
static struct error *check_version(struct profile *profile, const char *path, const char *kind)
{
    AUTO_VECTOR struct buffer output = {};
    TRY(capture_output((const char *const[]){path, "-plugin", "file=none", "-version", nullptr}, &output));
    const char *text = buffer_string(&output), *version = strstr(text, " version ");
    if (!version && strstr(text, "plugin"))
        return error_create("%s was built without plugins, as is every static QEMU (qemu-user-static, and qemu-user "
                            "from Debian 13 on); put a dynamically linked one in PATH, or name it with --qemu",
                            path);
    int major, minor;
    if (!version || !memmem(text, (size_t)(version - text), kind, strlen(kind)) ||
        sscanf(version, " version %4d.%4d", &major, &minor) != 2)
        return error_create(
            "%s is not the QEMU for this program (its version line lacks \"%s\"); name the right one with --qemu", path,
            kind);
    version += strlen(" version ");
    int length = (int)strcspn(version, " \n"), number = major * 100 + minor;
    if (number < OLDEST_QEMU || number > NEWEST_QEMU)
        return error_create("%s is QEMU %.*s, but Sonde can drive only versions %d.%d to %d.%d; name one with --qemu",
                            path, length, version, OLDEST_QEMU / 100, OLDEST_QEMU % 100, NEWEST_QEMU / 100,
                            NEWEST_QEMU % 100);
    profile_add_property(profile, "qemu", "%s", path);
    profile_add_property(profile, "qemu_version", "%.*s", length, version);
    return nullptr;
}

static struct error *cannot_run(struct error *error, int code)
{
    error->kind = code == ENOENT ? ERROR_NO_PROGRAM : ERROR_CANNOT_RUN;
    return error;
}

static struct error *resolve_program(struct guest *guest, const char *const *argv)
{
    AUTO_FREE char *found = nullptr;
    TRY(launch_find_program(argv[0], &found));
    const char *path = arena_copy(&guest->arena, bytes_of_string(found));
    int code = guest_resolve(guest, path, argv);
    CLEANUP(mapped_file_deinit) struct mapped_file file = {};
    error_destroy(mapped_file_init(&file, path));
    struct bytes start = bytes_slice(file.bytes, 0, 256);
    if (code == ENOEXEC && bytes_until_nul(start).size == start.size) { /* A script with no #! line is the shell's. */
        AUTO_VECTOR string_vector words = {};
        vector_push(&words, "/bin/sh");
        vector_push(&words, path);
        while (*argv++)
            vector_push(&words, *argv);
        guest->argv.count = 0;
        code = guest_resolve(guest, words.items[0], words.items);
        guest->name = path_base_name(path);
    }
    errno = code;
    if (code)
        return cannot_run(error_errno("cannot run %s", guest->path), code);
    if (guest->isa == ISA_UNKNOWN)
        return cannot_run(error_create("%s is for a CPU that Sonde does not emulate; it knows little-endian x86-64, "
                                       "i386, ARM, AArch64 and RISC-V 64",
                                       guest->path),
                          ENOEXEC);
    return nullptr;
}

static struct error *choose_sysroot(const struct emulation_options *options, struct emulator_table *emulators,
                                    struct guest *guest)
{
    const char *chosen = options->sysroot ? options->sysroot : getenv("QEMU_LD_PREFIX");
    if (chosen && *chosen && !realpath(chosen, emulators->by_isa[guest->isa].sysroot))
        return error_errno("sysroot %s", chosen);
    if (guest_find_sysroot(guest, emulators))
        return nullptr;
    if (chosen && *chosen)
        return error_create("%s needs %s, which is not under %s; give --sysroot the directory that holds it",
                            guest->path, guest->interpreter, chosen);
    bool is_soft_float = guest->isa == ISA_ARM && !strstr(guest->interpreter, "hf");
    return error_create("%s needs %s; install the package libc6-%s-cross, or give --sysroot DIR", guest->path,
                        guest->interpreter, guest_cpus[guest->isa].ports[is_soft_float].name);
}

struct error *qemu_prepare_program(struct profile *profile, const struct emulation_options *options,
                                   struct emulator_table *emulators, struct guest *guest)
{
    TRY(resolve_program(guest, (const char *const *)options->argv));
    find_user_emulators(emulators, guest->isa);
    struct emulator *emulator = &emulators->by_isa[guest->isa];
    const char *name = arena_printf(&guest->arena, "qemu-%s", guest_cpus[guest->isa].qemu_name);
    if (options->emulator)
        TRY(find_executable(options->emulator, emulator->path));
    if (!*emulator->path)
        return error_create("%s is not in PATH; install the package qemu-user, or name the emulator with --qemu", name);
    if (options->cpu)
        snprintf(emulator->model, sizeof emulator->model, "%s", options->cpu);
    TRY(choose_sysroot(options, emulators, guest));
    TRY(check_version(profile, emulator->path, guest_cpus[guest->isa].qemu_name));
    profile_add_property(profile, "qemu_cpu", "%s", emulator->model);
    profile_add_property(profile, "qemu_seed", QEMU_SEED);
    if (guest->sysroot)
        profile_add_property(profile, "sysroot", "%s", guest->sysroot);
    guest_make_command(guest, emulators, (const char *const *)environ, 0);
    return nullptr;
}

static void add_words(struct guest *guest, const char *const *words)
{
    for (; *words; words++)
        vector_push(&guest->command, *words);
}

/* QEMU's own "stdio" would take over the terminal, and could not give it back when it is stopped at a limit. */
static void connect_serial_port(struct guest *guest)
{
    AUTO_CLOSE int output = open("/dev/stdout", O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    const char *device = output < 0 ? "null,id=uart" : "file,id=uart,path=/dev/stdout,append=on";
    add_words(guest, (const char *const[]){"-chardev", device, "-serial", "chardev:uart", nullptr});
}

struct error *qemu_prepare_firmware(struct profile *profile, const struct emulation_options *options,
                                    struct emulator_table *emulators, struct guest *guest)
{
    /* Time passes by instructions alone, so that timers fire at the same places in every run. */
    static const char icount[] = "shift=0,sleep=off";
    char *path = emulators->by_isa[ISA_ARM].path;
    struct error *error = find_executable(options->emulator ? options->emulator : "qemu-system-arm", path);
    if (error && !options->emulator) {
        error_destroy(error);
        return error_create("qemu-system-arm is not in PATH; install the package qemu-system-arm, or name the "
                            "emulator with --qemu");
    }
    TRY(error);
    TRY(check_version(profile, path, "QEMU"));
    profile_add_property(profile, "qemu_machine", "%s", options->machine);
    profile_add_property(profile, "qemu_icount", icount);
    profile_add_property(profile, "qemu_seed", QEMU_SEED);

    struct arena *arena = &guest->arena;
    const char *semihosting = "enable=on,target=native";
    for (char *const *word = options->argv; *word; word++)
        semihosting = arena_printf(arena, "%s,arg=%s", semihosting, guest_escape_commas(arena, *word));
    const char *plugin = guest_plugin_option(arena, emulators, path_base_name(options->argv[0]), 0);
    add_words(guest, (const char *const[]){path, "-machine", options->machine, "-kernel", options->argv[0], nullptr});
    add_words(guest,
              (const char *const[]){"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", nullptr});
    add_words(guest, (const char *const[]){"-icount", icount, "-seed", QEMU_SEED, "-plugin", plugin, nullptr});
    add_words(guest, (const char *const[]){"-semihosting-config", semihosting, nullptr});
    /* QEMU warns both of a network card with no peer and of a peer with no card. This peer leads nowhere. */
    bool has_network = strncmp(options->machine, "mps", 3) == 0 || strncmp(options->machine, "lm3s6965", 8) == 0;
    add_words(guest, (const char *const[]){"-nic", has_network ? "user,restrict=on" : "none", nullptr});
    connect_serial_port(guest);
    if (options->cpu) {
        add_words(guest, (const char *const[]){"-cpu", options->cpu, nullptr});
        profile_add_property(profile, "qemu_cpu", "%s", options->cpu);
    }
    vector_for_each (word, &options->qemu_arguments)
        vector_push(&guest->command, *word);
    vector_push(&guest->command, nullptr);
    return nullptr;
}
