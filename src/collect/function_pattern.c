#include "collect/function_pattern.h"

#include "base/memory.h"
#include "binary/binary.h"
#include "binary/demangle.h"

bool pattern_matches_function(const struct pattern *pattern, const char *linkage_name)
{
    bool has_suffix = symbol_flags_of_name(linkage_name) & (SYMBOL_COLD | SYMBOL_CLONE);
    size_t length = has_suffix ? symbol_base_name(linkage_name).size : strlen(linkage_name);
    AUTO_FREE char *base = memory_require(strndup(linkage_name, length));
    AUTO_FREE char *demangled = demangle(base);
    return pattern_matches_name(pattern, linkage_name) || pattern_matches_name(pattern, demangled ? demangled : base);
}
