/* The images that this kernel maps into processes. They have no file, and perf.data does not hold them. */
#pragma once
#include "binary/finder.h"

#define VDSO_PATH "[vdso]"
#define VDSO_32_PATH "[vdso32]" /* What a 32-bit process gets from an x86-64 kernel. */

/* `path` is one of those. Null if the kernel has no such image, or does not give it. */
struct binary *own_vdso_open(struct binary_finder *finder, const char *path);
