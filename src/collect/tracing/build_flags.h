/* The compiler flags that make a program call the tracing runtime. */
#pragma once
#include "base/error.h"

/* FLAGS_STATIC adds no hooks, only the runtime, for a static binary whose code already calls them. */
enum build_flags_kind { FLAGS_GCC, FLAGS_CLANG, FLAGS_STATIC };

/* Words for a shell to split, which serve for compiling and for linking, in any position. The caller frees them. */
struct error *build_flags(enum build_flags_kind kind, char **words);
