/* What libFuzzer targets share. Each fuzz_NAME.c is one target; scripts/fuzz builds and runs them. */
#pragma once
#include "formats/format.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Reads the input as a profile and, if that works, puts it through views and writers that `seed` picks. */
void fuzz_profile(struct input input, uint64_t seed);

/* A folder of this process's own, and a file in it with these contents. The path lasts until the next call. */
const char *fuzz_folder();
const char *fuzz_write_file(const char *name, struct bytes contents);
/* Takes the bytes up to the next "\n@@@@\n", so that one input can hold several files. */
struct bytes fuzz_take_part(struct bytes *input);
