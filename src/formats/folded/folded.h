/* Folded stacks, as flame graph tools exchange them: one `outer;inner;leaf WEIGHT` a line. */
#pragma once
#include "formats/format.h"

struct error *folded_write(const struct export_request *request, FILE *out);
