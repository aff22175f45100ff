#include "base/error.h"

#include "base/memory.h"

#include <errno.h>
#include <string.h>

static struct error *error_of_kind(enum error_kind kind, const char *message)
{
    struct error *error = memory_zeroed(1, sizeof *error);
    *error = (struct error){kind, .message = memory_printf("%s", message)};
    return error;
}

struct error *error_create(const char *format, ...)
{
    FORMATTED_TEXT(message, format);
    return error_of_kind(ERROR_FAILURE, message);
}

struct error *error_usage(const char *format, ...)
{
    FORMATTED_TEXT(message, format);
    return error_of_kind(ERROR_USAGE, message);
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
    FORMATTED_TEXT(context, format);
    struct error *error = error_create("%s: %s%s", context, strerror(code), cure_for(code));
    error->system_code = code;
    return error;
}

struct error *error_wrap(struct error *error, const char *format, ...)
{
    if (!error)
        return nullptr;
    FORMATTED_TEXT(context, format);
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
