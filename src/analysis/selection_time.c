/* The part of selection.h that turns "A:B" into a window. */
#include "analysis/selection.h"
#include "base/duration.h"

/* Finds the first mark with this text at or after `earliest`. */
static bool find_mark(const struct profile *profile, const char *text, uint64_t earliest, uint64_t *time)
{
    bool found = false;
    vector_for_each (mark, &profile->marks) {
        if (mark->time >= earliest && (!found || mark->time < *time) &&
            strcmp(profile_text(profile, mark->text), text) == 0) {
            *time = mark->time;
            found = true;
        }
    }
    return found;
}

/* An empty bound leaves `*time` alone. */
static bool parse_bound(const char *text, const struct profile *whole, uint64_t earliest, uint64_t *time)
{
    if (!*text || find_mark(whole, text, earliest, time))
        return true;
    bool counts_ns = strcmp(profile_text(whole, whole->run.time_unit), "ns") == 0;
    return duration_parse(text, counts_ns ? NS_PER_SECOND : 1, time);
}

/* A mark's text may itself hold colons, so each one is tried as the separator. */
static bool parse_window(const char *text, const struct profile *whole, struct time_window *window)
{
    for (const char *colon = text; (colon = strchr(colon, ':')); colon++) {
        AUTO_FREE char *start = memory_printf("%.*s", (int)(colon - text), text);
        *window = (struct time_window){.active = true, .end = UINT64_MAX};
        bool repeats = strcmp(start, colon + 1) == 0; /* "frame:frame" runs from one such mark to the next. */
        if (parse_bound(start, whole, 0, &window->start) &&
            parse_bound(colon + 1, whole, window->start + repeats, &window->end))
            return true;
    }
    return false;
}

struct error *selection_find_window(const struct selection *selection, const struct profile *whole,
                                    struct time_window *out)
{
    if (!strchr(selection->time, ':'))
        return error_usage("--time takes START:END, such as 1.5:2 or 500ms: or two marks, not '%s'", selection->time);
    if (!parse_window(selection->time, whole, out))
        return error_create("--time %s: each end must be a time, or the text of a mark with the start's first; "
                            "`sonde info` lists the marks",
                            selection->time);
    return out->start <= out->end ? nullptr : error_usage("--time %s ends before it starts", selection->time);
}
