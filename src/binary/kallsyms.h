/* Reads the kernel's symbols as /proc/kallsyms and System.map list them: "ADDRESS TYPE NAME [MODULE]". */
#pragma once
#include "base/buffer.h"
#include "binary/finder.h"

enum kallsyms_part { KALLSYMS_CORE = 1, KALLSYMS_MODULES = 2 };

/* Takes over `text`. `parts` is any of enum kallsyms_part. */
struct error *kallsyms_parse(struct binary_finder *finder, const char *path, struct buffer *text, unsigned parts,
                             struct binary **out);
/* The running kernel's own symbols, from the user's cache when they were read before during this boot. */
struct error *kallsyms_read_running(struct binary_finder *finder, enum kallsyms_part part, struct binary **out);
