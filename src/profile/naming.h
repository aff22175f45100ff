/* Gives locations their frames, from the binaries that the profile's finder can show to be the right ones. */
#pragma once
#include "profile/profile.h"

/* The module's binary, searched for on first use; null if there is none, with the reason in the module. */
struct binary *profile_module_binary(struct profile *profile, uint32_t module);

/* Starts reading the module's names on another thread, so that naming finds them ready. Call it when a module gets its
 * first location, once its build id is known. */
void profile_prefetch_module(struct profile *profile, uint32_t id);

/* A MODULE_KERNEL module's offsets are run-time addresses. It is named from this machine if it has `trust_path`, which
 * here means this boot, or if the build id of KERNEL_MODULE_PATH is the running kernel's. */
#define KERNEL_MODULE_PATH "[kernel.kallsyms]"
/* Records where a kernel symbol such as "_text" lay, so that names can come from a vmlinux or from another boot. */
void profile_anchor_kernel(struct profile *profile, uint32_t module, const char *symbol, uint64_t runtime_addr);

/* Names every location that has no frames yet, so it may be called again as a profile grows. What cannot be named
 * gets a FUNCTION_UNNAMED function. With `keep_code`, also copies each executing instruction's bytes. */
void profile_name_locations(struct profile *profile);

/* Gives these locations the lines that naming left out under `defers_lines`. */
void profile_look_up_lines(struct profile *profile, const id_vector *locations);

/* When the user says where binaries are, or allows debuginfod: names again each module for which better information
 * is found. Only this uses the network, and only for modules with a hundredth of the cost. */
void profile_improve_names(struct profile *profile);

/* Sets each function's shown name, and makes one function of those that then look the same (a C++ constructor's
 * variants, a Rust function's instances). Views call nothing before this. */
void profile_prepare_names(struct profile *profile, bool demangles);
