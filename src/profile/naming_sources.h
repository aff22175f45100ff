/* Where a module's names come from. Shared by the files behind naming.h. */
#pragma once
#include "binary/binary.h"
#include "profile/profile.h"

struct name_source {
    struct binary *binary;   /* Null if there is none, with the reason in the module. */
    uint64_t slide;          /* A kernel's run-time addresses less this are the binary's. */
    bool has_kernel_modules; /* The running kernel's modules lie where they did during the run. */
};

struct name_source profile_name_source(struct profile *profile, uint32_t id);
/* False when the offset lies in no segment. */
bool name_source_address(const struct name_source *source, const struct module *module, uint64_t offset,
                         uint64_t *elf_addr);
/* Adds a note that says what could not be read, unless the module has one. */
void profile_note_debug_problems(struct profile *profile, uint32_t module, const char *problems);
enum module_status module_status_of_binary(struct binary *binary);
