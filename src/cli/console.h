/* Standard error: messages, and a progress line that they clear. */
#pragma once
#include "base/macros.h"

/* Prints "sonde: MESSAGE" on one line, with control characters escaped. */
void console_message(const char *format, ...) PRINTF_LIKE(1, 2);
/* Shows long work's progress from now on, if standard error is a terminal. */
void console_show_progress();
/* Takes the progress line away, before other output. */
void console_clear_progress();
