/* Programs that start with a DOS header. Plain DOS programs, LE, LX and NE give only their bytes, and no names. */
#pragma once
#include "binary/image.h"

/* The first claims PE files, and must come before the second. */
extern const struct image_format pe_image_format, dos_image_format;

/* The file from the header that the DOS one points to; empty if there is no DOS header. */
static inline struct bytes dos_new_header(struct bytes contents)
{
    struct cursor header = {.input = contents};
    cursor_seek(&header, 0x3c);
    return bytes_slice(contents, cursor_u32(&header), bytes_start_with(contents, "MZ") ? SIZE_MAX : 0);
}

/* The one address of a place in an LE, LX or NE image, whose segments count from 1. In a plain DOS program the
 * address is the distance from the start of the loaded image. */
static inline uint64_t segmented_address(uint32_t segment, uint64_t offset)
{
    return ((uint64_t)(segment - 1) << 32) + offset;
}
