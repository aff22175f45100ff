/* The program and libraries of a Watcom sample file: where they lay, and what their addresses are called. */
#pragma once
#include "formats/recorded_image.h"
#include "formats/watcom/blocks.h"
#include "formats/watcom/link_names.h"

struct program {
    uint32_t module;
    uint16_t load_segment;       /* In real mode. */
    uint32_t first_section_addr; /* At run time, in protected mode. */
    uint64_t end;                /* Above its last link address; 0 when unknown. */
    struct link_space space;
    struct link_names dwarf, map;
    bool must_note_statics; /* The map lacks them, and the user has not yet been told. */
};

/* Where one link segment lay, in protected mode. */
struct placement {
    uint64_t runtime_addr; /* The segment, above a 32-bit offset. */
    uint32_t program;
    uint16_t link_segment;
};

struct programs {
    struct profile *profile;
    VECTOR(struct program) all;
    VECTOR(struct placement) placements;
    uint32_t real_mode_program; /* or NO_ID */
    /* The overlay manager's state at the present tick. */
    struct bytes resident;
    uint16_t overlay_segments[MOST_OVERLAYS]; /* At run time. */
};

void programs_init(struct programs *programs, struct profile *profile, const struct smp_file *file,
                   const struct input *input);
void programs_deinit(struct programs *programs);
/* Takes the next overlay load or remap. */
void programs_follow_overlays(struct programs *programs, const struct smp_block *block);
/* The location of a run-time address, as the overlays now stand. */
uint32_t programs_locate(struct programs *programs, struct smp_address address, enum location_kind kind);
/* False also when either has no name. */
bool programs_in_one_function(const struct programs *programs, uint32_t location, uint32_t other);
