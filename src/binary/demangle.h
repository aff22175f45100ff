/* The names that compilers and linkers make, and the names that people wrote. Any thread may call these. */
#pragma once
#include "base/cursor.h"

/* Demangles a C++, Rust or D name, keeping an "@plt" and dropping Rust's hashes. The caller frees the result.
 * Null if the name is not mangled. */
char *demangle(const char *name);
/* The name without what a compiler appends to a function's parts and clones: ".cold", ".part.0", ".llvm.123". */
struct bytes symbol_base_name(const char *name);
/* Those of SYMBOL_COLD, SYMBOL_CLONE and SYMBOL_VENEER that the name shows. */
uint8_t symbol_flags_of_name(const char *name);

/* In C++'s or Rust's way. */
static inline bool is_mangled(const char *name)
{
    return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}
