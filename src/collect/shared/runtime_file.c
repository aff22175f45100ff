#include "collect/shared/runtime_file.h"

#include "base/file.h"

struct error *runtime_file_find(const char *name, char **path)
{
    AUTO_FREE char *program = realpath("/proc/self/exe", nullptr);
    if (!program)
        return error_errno("cannot find %s through /proc/self/exe", name);
    AUTO_FREE char *directory = path_directory(program);
    static const char *const places[] = {".", "../lib/sonde"};
    for (size_t i = 0; i < ARRAY_COUNT(places); i++) {
        AUTO_FREE char *candidate = memory_printf("%s/%s/%s", directory, places[i], name);
        if ((*path = realpath(candidate, nullptr)))
            return nullptr;
    }
    return error_create("%s is in neither %s nor %s/../lib/sonde; install Sonde again", name, directory, directory);
}
