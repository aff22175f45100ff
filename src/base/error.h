/* Errors are values: null is success. They gain context on the way up, and only src/cli prints them.
 * A message is one line that names the cause and, after a semicolon, what to do. */
#pragma once
#include "base/macros.h"

enum error_kind {
    ERROR_FAILURE,    /* Bad input, or the system refused. */
    ERROR_USAGE,      /* The command line is wrong. */
    ERROR_CANNOT_RUN, /* The program to measure exists but cannot be executed. */
    ERROR_NO_PROGRAM, /* The program to measure was not found. */
};

struct error {
    enum error_kind kind;
    int system_code; /* The errno behind it, or 0. */
    char *message;
};

#define ERROR_RESULT __attribute__((returns_nonnull, warn_unused_result))

struct error *error_create(const char *format, ...) PRINTF_LIKE(1, 2) ERROR_RESULT;
struct error *error_usage(const char *format, ...) PRINTF_LIKE(1, 2) ERROR_RESULT;
/* "MESSAGE: what errno says", with the usual cure for that errno. */
struct error *error_errno(const char *format, ...) PRINTF_LIKE(1, 2) ERROR_RESULT;
/* Puts "CONTEXT: " in front. Passes null through. */
struct error *error_wrap(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
void error_destroy(struct error *error); /* Accepts null. */

#define TRY(call) \
    do { \
        struct error *try_error = (call); \
        if (try_error) \
            return try_error; \
    } while (0)
