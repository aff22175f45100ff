/* Streams JSON. Commas are supplied. Text comes out as valid UTF-8 with `<` escaped, so that it can sit inside a
 * script element. A `key` is null in an array and at the top. */
#pragma once
#include "base/cursor.h"

#include <stdio.h>

struct json {
    FILE *out;
    bool needs_comma, needs_line;
};

void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);
void json_string(struct json *json, const char *key, const char *text);
void json_integer(struct json *json, const char *key, int64_t value);
void json_fixed(struct json *json, const char *key, int64_t value, unsigned decimals); /* value / 10^decimals */
void json_real(struct json *json, const char *key, double value);
void json_bool(struct json *json, const char *key, bool value);
void json_null(struct json *json, const char *key);
/* Starts a new line before the next item, for people who read the output. */
void json_break_line(struct json *json);
