#include "collect/emulation/guest.h"

#include "base/file.h"

#include <elf.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/* The kernel's limits. */
enum { SCRIPT_LINE_SIZE = 256, MAX_SCRIPT_DEPTH = 5 };

const struct guest_cpu guest_cpus[ISA_COUNT] = {
    [ISA_X86_64] = {"x86_64", "max", {{"x86_64-linux-gnu", "amd64"}}},
    [ISA_X86_32] = {"i386", "max", {{"i686-linux-gnu", "i386"}}},
    /* The architected cipher for pointer authentication is many times slower, and gives the same counts. */
    [ISA_AARCH64] = {"aarch64", "max,pauth-impdef=on", {{"aarch64-linux-gnu", "arm64"}}},
    [ISA_ARM] = {"arm", "max", {{"arm-linux-gnueabihf", "armhf"}, {"arm-linux-gnueabi", "armel"}}},
    [ISA_RISCV64] = {"riscv64", "rv64", {{"riscv64-linux-gnu", "riscv64"}}},
};

static enum isa isa_of_machine(uint16_t machine, bool is_64_bit)
{
    if (is_64_bit)
        return machine == EM_X86_64    ? ISA_X86_64
               : machine == EM_AARCH64 ? ISA_AARCH64
               : machine == EM_RISCV   ? ISA_RISCV64
                                       : ISA_UNKNOWN;
    return machine == EM_386 ? ISA_X86_32 : machine == EM_ARM ? ISA_ARM : ISA_UNKNOWN;
}

static uint64_t cursor_word(struct cursor *cursor, bool is_64_bit)
{
    return is_64_bit ? cursor_u64(cursor) : cursor_u32(cursor);
}

/* The plugin cannot afford src/binary, and needs only two facts. */
static int read_elf(struct guest *guest, struct bytes file)
{
    struct cursor cursor = {.input = file};
    struct bytes identity = cursor_take(&cursor, EI_NIDENT);
    if (cursor.failed)
        return ENOEXEC;
    if (identity.data[EI_DATA] != ELFDATA2LSB)
        return 0;
    bool is_64_bit = identity.data[EI_CLASS] == ELFCLASS64;
    uint16_t type = cursor_u16(&cursor);
    guest->isa = isa_of_machine(cursor_u16(&cursor), is_64_bit);
    cursor_seek(&cursor, is_64_bit ? offsetof(Elf64_Ehdr, e_phoff) : offsetof(Elf32_Ehdr, e_phoff));
    uint64_t table = cursor_word(&cursor, is_64_bit);
    cursor_seek(&cursor, is_64_bit ? offsetof(Elf64_Ehdr, e_phentsize) : offsetof(Elf32_Ehdr, e_phentsize));
    uint64_t entry_size = cursor_u16(&cursor), count = cursor_u16(&cursor);
    for (uint64_t entry = table; count-- > 0 && !cursor.failed; entry += entry_size) {
        cursor_seek(&cursor, entry);
        if (cursor_u32(&cursor) != PT_INTERP)
            continue;
        cursor_seek(&cursor, entry + (is_64_bit ? offsetof(Elf64_Phdr, p_offset) : offsetof(Elf32_Phdr, p_offset)));
        struct bytes path = bytes_slice(file, cursor_word(&cursor, is_64_bit), PATH_MAX);
        guest->interpreter = arena_copy(&guest->arena, bytes_until_nul(path));
    }
    return cursor.failed || (type != ET_EXEC && type != ET_DYN) ? ENOEXEC : 0;
}

static void prepend(string_vector *words, const char *word)
{
    vector_push(words, word);
    memmove(words->items + 1, words->items, (words->count - 1) * sizeof *words->items);
    words->items[0] = word;
}

/* All that follows the interpreter on the line is one argument. */
static int read_script(struct guest *guest, struct bytes file)
{
    char *line = arena_copy(&guest->arena, bytes_slice(file, 2, SCRIPT_LINE_SIZE - 3));
    char *end = line + strcspn(line, "\n");
    while (end > line && (end[-1] == ' ' || end[-1] == '\t'))
        end--;
    *end = 0;
    char *interpreter = line + strspn(line, " \t"), *gap = interpreter + strcspn(interpreter, " \t");
    const char *argument = gap + strspn(gap, " \t");
    if (gap == interpreter)
        return ENOEXEC;
    guest->argv.items[0] = guest->path;
    if (*argument)
        prepend(&guest->argv, argument);
    *gap = 0;
    prepend(&guest->argv, interpreter);
    guest->path = interpreter;
    return 0;
}

int guest_resolve(struct guest *guest, const char *path, const char *const *argv)
{
    guest->name = path_base_name(path);
    guest->path = path;
    vector_push(&guest->argv, *argv ? *argv++ : "");
    for (; *argv; argv++)
        vector_push(&guest->argv, *argv);
    for (int depth = 0; depth < MAX_SCRIPT_DEPTH; depth++) {
        struct stat status;
        if (stat(guest->path, &status) != 0 || eaccess(guest->path, X_OK) != 0)
            return errno;
        CLEANUP(mapped_file_deinit) struct mapped_file file = {};
        struct error *error = mapped_file_init(&file, guest->path);
        if (error) {
            error_destroy(error);
            return EACCES;
        }
        guest->changes_user = ((status.st_mode & S_ISUID) && status.st_uid != geteuid()) ||
                              ((status.st_mode & S_ISGID) && status.st_gid != getegid());
        if (bytes_start_with(file.bytes, ELFMAG))
            return read_elf(guest, file.bytes);
        if (!bytes_start_with(file.bytes, "#!") || read_script(guest, file.bytes) != 0)
            return ENOEXEC;
    }
    return ELOOP;
}

static bool has_interpreter(struct guest *guest, const char *root)
{
    return access(arena_printf(&guest->arena, "%s%s", root, guest->interpreter), F_OK) == 0;
}

bool guest_find_sysroot(struct guest *guest, const struct emulator_table *emulators)
{
    const char *chosen = emulators->by_isa[guest->isa].sysroot;
    guest->sysroot = *chosen ? chosen : nullptr;
    if (!guest->interpreter || has_interpreter(guest, chosen))
        return true;
    /* QEMU looks in the host's root for what a sysroot lacks, as it does for a program run by a script. */
    if (*chosen)
        return has_interpreter(guest, "");
    const struct debian_port *ports = guest_cpus[guest->isa].ports;
    for (size_t i = 0; i < ARRAY_COUNT(guest_cpus[0].ports) && ports[i].triple; i++) {
        guest->sysroot = arena_printf(&guest->arena, "/usr/%s", ports[i].triple);
        if (has_interpreter(guest, guest->sysroot))
            return true;
    }
    return false;
}

const char *guest_escape_commas(struct arena *arena, const char *text)
{
    char *escaped = arena_allocate(arena, 2 * strlen(text) + 1), *out = escaped;
    for (; *text; text++) {
        *out++ = *text;
        if (*text == ',')
            *out++ = ',';
    }
    *out = 0;
    return escaped;
}

const char *guest_plugin_option(struct arena *arena, const struct emulator_table *emulators, const char *name,
                                uint32_t origin)
{
    return arena_printf(arena, "file=%s,channel=%s,origin=%u,name=%s", guest_escape_commas(arena, emulators->plugin),
                        emulators->channel, origin, guest_escape_commas(arena, name));
}

static void add_option(struct guest *guest, const char *name, const char *value)
{
    vector_push(&guest->command, name);
    vector_push(&guest->command, value);
}

/* What is meant for the guest's dynamic linker must not reach QEMU's, though QEMU may need the search path too. */
static bool is_for_guest_alone(const char *variable)
{
    struct bytes text = bytes_of_string(variable);
    bool fits_option = strchr(variable, '=') && !strchr(variable, ',');
    return fits_option && !bytes_start_with(text, "LD_LIBRARY_PATH=") &&
           (bytes_start_with(text, "LD_") || bytes_start_with(text, "MALLOC_ARENA_MAX="));
}

void guest_make_command(struct guest *guest, const struct emulator_table *emulators, const char *const *environment,
                        uint32_t origin)
{
    const struct emulator *emulator = &emulators->by_isa[guest->isa];
    vector_push(&guest->command, emulator->path);
    add_option(guest, "-plugin", guest_plugin_option(&guest->arena, emulators, guest->name, origin));
    add_option(guest, "-cpu", emulator->model);
    add_option(guest, "-seed", QEMU_SEED);
    if (guest->sysroot)
        add_option(guest, "-L", guest->sysroot);
    /* A thread of QEMU would map a malloc arena at a varying moment, and so move the guest's libraries. */
    vector_push(&guest->environment, "MALLOC_ARENA_MAX=1");
    add_option(guest, "-U", "MALLOC_ARENA_MAX");
    for (; *environment; environment++) {
        if (is_for_guest_alone(*environment))
            add_option(guest, "-E", *environment);
        else
            vector_push(&guest->environment, *environment);
    }
    vector_push(&guest->environment, nullptr);
    add_option(guest, "-0", guest->argv.items[0]);
    add_option(guest, "--", guest->path);
    for (size_t i = 1; i < guest->argv.count; i++)
        vector_push(&guest->command, guest->argv.items[i]);
    vector_push(&guest->command, nullptr);
}

void guest_deinit(struct guest *guest)
{
    vector_deinit(&guest->argv);
    vector_deinit(&guest->command);
    vector_deinit(&guest->environment);
    arena_deinit(&guest->arena);
}
