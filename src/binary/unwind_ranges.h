/* Where functions begin and end according to the unwind tables, which stripping leaves alone. */
#pragma once
#include "binary/image.h"
#include "binary/range_index.h"

/* Fills and finishes the index, from .eh_frame and .ARM.exidx. */
void unwind_ranges_read(const struct image *image, struct range_index *out);
