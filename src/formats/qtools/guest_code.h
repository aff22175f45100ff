/* What lies at the guest's addresses: the regions that every task has, its blocks as the replay engine and the
 * profile know them, and its Java methods. */
#pragma once
#include "formats/qtools/streams.h"
#include "process/address_space.h"
#include "stacks/replay.h"

constexpr uint32_t VECTOR_PAGE = 0xffff0000;
constexpr uint32_t VECTORS_END = 0xffff0500;

/* The start of one block, as it ran in one module. */
struct translation {
    const struct replay_block *block;
    const struct replay_block *before_last; /* Without its last instruction, for when that faults. */
    uint32_t last_addr, end_addr;
    bool in_kernel;
    uint32_t word_count;
    uint32_t locations[]; /* Where each word's cost goes. */
};

struct guest_code {
    struct profile *profile;
    struct replay *replay;
    struct address_space fixed; /* The kernel, and the pages that it lends to every task. */
    uint32_t unknown_module, vector_module, helper_module;
    VECTOR(struct translation *) translations;
    struct id_map translation_ids, split_halves;
    struct arena arena;

    VECTOR(struct bytes) dex_sections; /* The host path of each. */
    VECTOR(struct bytes) dex_lines;
    struct id_map dex_line_ids; /* By section and offset. */
    struct id_map methods;      /* Locations, by module and offset. */
};

/* Borrows the profile and the replay. */
void guest_code_init(struct guest_code *code, struct profile *profile, struct replay *replay, struct bytes dexlist);
void guest_code_deinit(struct guest_code *code);

/* The first `word_count` words of a block; with none, a place where nothing has run yet. */
const struct translation *guest_code_translate(struct guest_code *code, const struct address_space *space,
                                               const struct qtrace_code *block, uint32_t word_count);
uint32_t guest_code_method(struct guest_code *code, const struct address_space *space, uint32_t address);
/* Once the locations are named: each module's PLT becomes one function, under the name that the old tools use. */
void guest_code_rename_stubs(struct guest_code *code);
/* For listings: a name that needs no debug information, valid until the next call. */
const char *guest_code_describe(struct guest_code *code, uint32_t id, struct buffer *text);

/* In java_methods.c. */
void guest_code_read_dexlist(struct guest_code *code, struct bytes dexlist);
