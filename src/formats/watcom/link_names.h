/* The functions and lines of one Watcom program, from its DWARF or its linker map.
 * A `link_addr` is one number for a place in the program as linked; see link_address. */
#pragma once
#include "binary/dos_image.h"
#include "profile/profile.h"

enum { PARAGRAPH = 16, OVERLAY_SHIFT = 24, MOST_OVERLAYS = 2047 };

struct overlay_section {
    uint16_t link_segment;
    uint32_t size;
    uint32_t file_offset; /* Of its bytes in the program, or 0. */
};

/* How a program's segments, offsets and overlay sections become link addresses. */
struct link_space {
    bool real_mode;
    bool overlaid;
    uint64_t flat_base; /* Of a PE image's first section, from which its DWARF counts; otherwise 0. */
    VECTOR(struct overlay_section) overlays; /* The first is section 1. */
    struct id_map overlay_of_source;         /* By the string id of a source file's path. */
};

/* In real mode the distance from the start of the program, with the overlay section above it. In protected mode
 * as binary/dos_image.h has it, where a flat image is segment 1. */
static inline uint64_t link_address(const struct link_space *space, uint32_t overlay, uint32_t segment, uint64_t offset)
{
    if (space->real_mode)
        return ((uint64_t)overlay << OVERLAY_SHIFT) + (uint64_t)segment * PARAGRAPH + offset;
    return space->flat_base + segmented_address(MAX(segment, 1), offset);
}

struct link_function {
    uint64_t link_addr, end;
    uint32_t name, file; /* strings of the profile */
    uint32_t order;      /* Of two at one address, the first names it. */
};

struct link_line {
    uint64_t link_addr;
    uint32_t file, line;
    uint32_t order; /* Of two at one address, the last holds. */
};

/* Zero-initialise it, add, finish, then look up. */
struct link_names {
    VECTOR(struct link_function) functions;
    VECTOR(struct link_line) lines;
};

/* A function ends at `end` or at the next one, whichever is first. */
void link_names_add_function(struct link_names *names, uint64_t link_addr, uint64_t end, uint32_t name, uint32_t file);
void link_names_add_line(struct link_names *names, uint64_t link_addr, uint32_t file, uint32_t line);
void link_names_finish(struct link_names *names);
/* Both are null when nothing covers the address. A line runs to the next, or to the end of its function. */
const struct link_function *link_names_function(const struct link_names *names, uint64_t link_addr);
const struct link_line *link_names_line(const struct link_names *names, const struct link_function *function,
                                        uint64_t link_addr);
void link_names_deinit(struct link_names *names);

/* What a linker map tells besides names. */
struct map_facts {
    uint64_t end;     /* Above every segment's last link address, outside overlays. */
    bool has_statics; /* Otherwise a static function looks like part of the one before it. */
};

/* Also fills in what `space` lacks: overlay sections, their sources, and a PE image's base.
 * False if the text is no Watcom linker map. */
bool watcom_map_read(struct profile *profile, struct bytes text, struct link_space *space, struct link_names *names,
                     struct map_facts *facts);

/* Reads Watcom's DWARF from an ELF program, or from the end of another kind of program or of a .sym file.
 * False if there is none. What is damaged is left out. */
bool watcom_dwarf_read(struct profile *profile, struct bytes file, const struct link_space *space,
                       struct link_names *names);
