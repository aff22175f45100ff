/* A binary's call frame information, as libdw handles. Those are not safe to share, so each thread opens its own.
 * Addresses in them are the image's. */
#pragma once
#include "binary/binary.h"

#include <elfutils/libdw.h>

struct binary_cfi;

/* Cheap: nothing is read until a table is asked for. The binary must outlive it. */
struct binary_cfi *binary_cfi_create(struct binary *binary);
void binary_cfi_destroy(struct binary_cfi *cfi); /* Accepts null. */

/* The row for an address, from .eh_frame or else .debug_frame, which the caller frees; null if neither has one. */
Dwarf_Frame *binary_cfi_row(struct binary_cfi *cfi, uint64_t elf_addr);
