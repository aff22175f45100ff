/* Gives locations their frames, from the binaries that the profile's finder can show to be the right ones. */
#pragma once
#include "profile/profile.h"

/* The module's binary, searched for on first use; NULL if there is none, with the reason in the module. */
struct binary *profile_module_binary(struct profile *profile, uint32_t module);

/* Names every location that has no frames yet, so it may be called again as a profile grows. What cannot be named
 * gets a FUNCTION_UNNAMED function. With `keep_code`, also copies each executing instruction's bytes. */
void profile_name_locations(struct profile *profile);

/* For a profile that already has names, when the user says where binaries are: names again each module for which
 * better information is found. */
void profile_improve_names(struct profile *profile);

/* Sets each function's shown name, and makes one function of those that then look the same (a C++ constructor's
 * variants, a Rust function's instances). Views call nothing before this. */
void profile_prepare_names(struct profile *profile, bool demangle);
