/* Loads a rarely used shared library when it is first needed, so that other commands do not pay for it. */
#pragma once
#include "base/error.h"

struct library_function {
    const char *name;
    void *pointer; /* The address of the function pointer to fill in. */
};

/* `package` is what the error tells the user to install. The library is never unloaded. */
struct error *library_load(const char *soname, const char *package, const struct library_function *functions,
                           size_t count);
