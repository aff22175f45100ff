/* The names that compilers and linkers make, and the names that people wrote. Any thread may call these. */
#pragma once
#include "base/cursor.h"

/* Demangles a C++, Rust or D name, keeping an "@plt" and dropping Rust's hashes. The caller frees the result.
 * NULL if the name is not mangled. */
char *demangle(const char *name);
/* The name without what a compiler appends to a function's parts and clones: ".cold", ".part.0", ".llvm.123". */
struct bytes symbol_base_name(const char *name);
