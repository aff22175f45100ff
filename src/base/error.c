#include "base/error.h"

#include "base/memory.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define FORMAT_ARGUMENTS(text, format) \
    do { \
        va_list arguments; \
        va_start(arguments, format); \
        if (vasprintf(&(text), format, arguments) < 0) \
            (text) = memory_require(NULL); \
        va_end(arguments); \
    } while (0)

static struct error *error_allocate(enum error_kind kind)
{
    struct error *error = memory_zeroed(1, sizeof *error);
    error->kind = kind;
    return error;
}

struct error *error_create(const char *format, ...)
{
    struct error *error = error_allocate(ERROR_FAILURE);
    FORMAT_ARGUMENTS(error->message, format);
    return error;
}

struct error *error_usage(const char *format, ...)
{
    struct error *error = error_allocate(ERROR_USAGE);
    FORMAT_ARGUMENTS(error->message, format);
    return error;
}

static const char *cure_for(int code)
{
    switch (code) {
    case ENOSPC:
    case EDQUOT:
        return "; free some space or write somewhere else";
    case EROFS:
        return "; write somewhere else";
    case ENOENT:
    case ENOTDIR:
        return "; check the path";
    case EACCES:
        return "; check the permissions";
    case EISDIR:
        return "; name a file";
    case EMFILE:
        return "; raise `ulimit -n`";
    default:
        return "";
    }
}

struct error *error_errno(const char *format, ...)
{
    int code = errno;
    AUTO_FREE char *context;
    FORMAT_ARGUMENTS(context, format);
    struct error *error = error_create("%s: %s%s", context, strerror(code), cure_for(code));
    error->system_code = code;
    return error;
}

struct error *error_wrap(struct error *error, const char *format, ...)
{
    if (!error)
        return NULL;
    AUTO_FREE char *context;
    FORMAT_ARGUMENTS(context, format);
    AUTO_FREE char *cause = error->message;
    error->message = memory_printf("%s: %s", context, cause);
    return error;
}

void error_destroy(struct error *error)
{
    if (error)
        free(error->message);
    free(error);
}
