#include "formats/folded/folded.h"

const struct format folded_format = {.name = "folded", .write = folded_write};
