#include "base/library.h"

#include <dlfcn.h>
#include <string.h>

struct error *library_load(const char *soname, const char *package, const struct library_function *functions,
                           size_t count)
{
    void *library = dlopen(soname, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return error_create("%s; install %s", dlerror(), package);
    for (size_t i = 0; i < count; i++) {
        void *function = dlsym(library, functions[i].name);
        if (!function)
            return error_create("%s has no %s; install a newer %s", soname, functions[i].name, package);
        memcpy(functions[i].pointer, &function, sizeof function);
    }
    return nullptr;
}
