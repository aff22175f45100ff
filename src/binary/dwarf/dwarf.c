#include "binary/dwarf/dwarf.h"
#pragma GCC diagnostic ignored "-Wunused-parameter"
struct dwarf *dwarf_create(struct binary *binary, const struct image *image)
{
    return NULL;
}
void dwarf_destroy(struct dwarf *dwarf)
{
}
bool dwarf_covers_code(const struct dwarf *dwarf)
{
    return false;
}
void dwarf_symbolize(struct dwarf *dwarf, const uint64_t *elf_addrs, struct symbolization *out)
{
}
void dwarf_describe_problems(struct dwarf *dwarf, struct buffer *out)
{
}
