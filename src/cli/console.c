#include "cli/console.h"

#include "base/clock.h"
#include "base/progress.h"
#include "render/text.h"

#include <unistd.h>

constexpr uint64_t QUIET_START_NS = 500 * NS_PER_MS;
constexpr uint64_t REDRAW_NS = 100 * NS_PER_MS;

/* Guarded by the lock of stderr. */
static uint64_t next_draw_ns;
static bool progress_visible;

static void draw_progress(const char *activity, uint64_t done, uint64_t total)
{
    uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    flockfile(stderr);
    if (now_ns >= next_draw_ns) {
        next_draw_ns = now_ns + REDRAW_NS;
        progress_visible = true;
        struct terminal terminal = terminal_of(stderr);
        fputs("\r\033[K", stderr);
        if (total)
            terminal_print(&terminal, STYLE_DIM, "%s: %.0f%%", activity, 100.0 * (double)done / (double)total);
        else
            terminal_print(&terminal, STYLE_DIM, "%s...", activity);
        fflush(stderr);
    }
    funlockfile(stderr);
}

void console_show_progress()
{
    next_draw_ns = clock_now_ns(CLOCK_MONOTONIC) + QUIET_START_NS;
    if (isatty(STDERR_FILENO))
        progress_set_handler(draw_progress);
}

void console_clear_progress()
{
    flockfile(stderr);
    if (progress_visible)
        fputs("\r\033[K", stderr);
    fflush(stderr);
    progress_visible = false;
    next_draw_ns = clock_now_ns(CLOCK_MONOTONIC) + QUIET_START_NS;
    funlockfile(stderr);
}

void console_message(const char *format, ...)
{
    FORMATTED_TEXT(message, format);
    console_clear_progress();
    terminal_print(&(struct terminal){.out = stderr}, STYLE_PLAIN, "sonde: %s", message);
    fputc('\n', stderr);
}
