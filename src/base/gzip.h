#pragma once
#include "base/buffer.h"

/* Appends `plain` as one gzip member. */
void buffer_append_gzip(struct buffer *out, struct bytes plain, int level);
