#include "cli/output_name.h"

#include <limits.h>
#include <time.h>
#include <unistd.h>

static void append_time(struct buffer *out)
{
    time_t now = time(nullptr);
    char text[32];
    buffer_append(out, text, strftime(text, sizeof text, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &(struct tm){})));
}

static void append_host(struct buffer *out)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    buffer_append_string(out, host);
}

/* `*next` points at the q, and is left at the closing brace. */
static struct error *append_variable(const char **next, struct buffer *out)
{
    const char *end = strchr(*next, '}');
    if ((*next)[1] != '{' || !end)
        return error_usage("%%q needs a variable in braces, as in %%q{RANK}");
    AUTO_FREE char *name = memory_printf("%.*s", (int)(end - *next - 2), *next + 2);
    const char *value = getenv(name);
    /* Going on would make every run write the same file. */
    if (!value)
        return error_usage("the environment variable %s is not set", name);
    buffer_append_string(out, value);
    *next = end;
    return nullptr;
}

struct error *output_name_expand(const char *pattern, struct buffer *out)
{
    for (const char *next = pattern; *next; next++) {
        if (*next != '%' || *++next == '%')
            vector_push(out, (uint8_t)*next);
        else if (*next == 'p')
            buffer_printf(out, "%d", getpid());
        else if (*next == 'h')
            append_host(out);
        else if (*next == 't')
            append_time(out);
        else if (*next == 'q')
            TRY(error_wrap(append_variable(&next, out), "-o %s", pattern));
        else
            return error_usage("-o %s: after %% comes p, h, t, q{VARIABLE} or another %%", pattern);
    }
    return nullptr;
}
