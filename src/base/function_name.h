/* The parts of a demangled C++ name. A name of any other shape is all one part. */
#pragma once
#include <stddef.h>

/* Offsets in `int ns::f<char>(long) const`. A part that is absent starts where the next one does. */
struct function_name_parts {
    size_t scope;      /* Of "ns::f", which follows the return type. */
    size_t arguments;  /* Of "<char>". */
    size_t parameters; /* Of "(long) const", or else the name's length. */
};

struct function_name_parts function_name_split(const char *name);
