/* Lets profiles that bring their own names be read while src/binary has no bodies. */
#include "binary/finder.h"
#include "profile/naming.h"
#pragma GCC diagnostic ignored "-Wunused-parameter"
__attribute__((weak)) void profile_prepare_names(struct profile *profile, bool demangle)
{
}
__attribute__((weak)) void profile_improve_names(struct profile *profile)
{
}
__attribute__((weak)) struct binary_finder *binary_finder_create(const struct binary_search *search)
{
    return NULL;
}
__attribute__((weak)) void binary_finder_destroy(struct binary_finder *finder)
{
}
