/* Finds a QEMU that Sonde can drive, and makes its command line. */
#pragma once
#include "collect/emulation/emulation.h"
#include "collect/emulation/guest.h"

/* `emulators` already has the plugin and the channel. Both functions fill in the rest, and the guest's command and
 * environment, and record in the profile what was chosen. */
struct error *qemu_prepare_program(struct profile *profile, const struct emulation_options *options,
                                   struct emulator_table *emulators, struct guest *guest);
struct error *qemu_prepare_firmware(struct profile *profile, const struct emulation_options *options,
                                    struct emulator_table *emulators, struct guest *guest);
