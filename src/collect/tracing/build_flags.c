#include "collect/tracing/build_flags.h"

#include "base/file.h"
#include "base/machine.h"
#include "collect/shared/runtime_file.h"

/* -fprofile is -p without the start-up file that writes gmon.out. A function that was split in two would be counted
 * twice, and two that were folded into one would share a name. */
static const char gcc_hook_flags[] = "-fprofile -mfentry -minstrument-return=call -fno-partial-inlining -fno-ipa-icf";

struct error *build_flags(enum build_flags_kind kind, char **words)
{
    AUTO_FREE char *library = nullptr;
    TRY(runtime_file_find("libsonde-hooks.a", &library));
    AUTO_FREE char *directory = path_directory(library);
    if (strpbrk(directory, " \t\n*?["))
        return error_create("a shell would split or expand the path %s; install Sonde under a plainer one", directory);

    enum isa host = ISA_HOST;
    bool has_own_hooks = kind == FLAGS_GCC && host == ISA_X86_64;
    /* With -u, the library is used even if it comes before the files that need it. */
    AUTO_FREE char *link = memory_printf("-L%s -Wl,-u,%s -lsonde-hooks", directory,
                                         has_own_hooks ? "__fentry__" : "__cyg_profile_func_enter");
    if (kind == FLAGS_CLANG)
        *words = memory_printf("-finstrument-functions-after-inlining --start-no-unused-arguments %s "
                               "--end-no-unused-arguments",
                               link);
    else if (has_own_hooks)
        *words = memory_printf("%s %s", gcc_hook_flags, link);
    else
        *words = memory_printf("%s%s", kind == FLAGS_GCC ? "-finstrument-functions " : "", link);
    return nullptr;
}
