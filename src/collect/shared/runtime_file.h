/* Finds the files that Sonde loads into other processes: beside the program in a build tree, or installed in
 * PREFIX/lib/sonde. */
#pragma once
#include "base/error.h"

/* `path` is absolute, and the caller frees it. */
struct error *runtime_file_find(const char *name, char **path);
