/* The manual page and the shell completions, written from the same tables as --help. */
#pragma once
#include "base/error.h"

/* `kind` is "man", "bash" or "zsh". Prints to standard output. */
struct error *manual_print(const char *kind);
