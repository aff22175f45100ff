#include "render/json.h"

#include "render/text.h"

#include <math.h>

/* Writes a character that is not plain ASCII, and returns its size. */
static size_t write_special(FILE *out, const char *text)
{
    uint32_t code_point;
    size_t size = utf8_decode((struct bytes){(const uint8_t *)text, strnlen(text, 4)}, &code_point);
    if (size > 1 && code_point >= 0xa0 && code_point != 0x2028 && code_point != 0x2029)
        fwrite_unlocked(text, 1, size, out);
    else if (*text == '"' || *text == '\\')
        fprintf(out, "\\%c", *text);
    else if (*text == '<') /* C++ names are full of these. */
        fputs_unlocked("\\u003c", out);
    else
        fprintf(out, "\\u%04x", size ? code_point : 0xfffd);
    return MAX(size, 1);
}

static void write_quoted(FILE *out, const char *text)
{
    putc_unlocked('"', out);
    for (uint8_t c; (c = (uint8_t)*text);) {
        if (c >= ' ' && c < 0x7f && c != '"' && c != '\\' && c != '<')
            putc_unlocked(*text++, out);
        else
            text += write_special(out, text);
    }
    putc_unlocked('"', out);
}

static void begin_value(struct json *json, const char *key)
{
    if (json->needs_comma)
        putc_unlocked(',', json->out);
    if (json->needs_line)
        putc_unlocked('\n', json->out);
    json->needs_comma = true;
    json->needs_line = false;
    if (key) {
        write_quoted(json->out, key);
        putc_unlocked(':', json->out);
    }
}

static void write_word(struct json *json, const char *key, const char *word)
{
    begin_value(json, key);
    for (; *word; word++)
        putc_unlocked(*word, json->out);
}

static void end_container(struct json *json, char bracket)
{
    putc_unlocked(bracket, json->out);
    json->needs_comma = true;
}

void json_begin_object(struct json *json, const char *key)
{
    write_word(json, key, "{");
    json->needs_comma = false;
}

void json_end_object(struct json *json)
{
    end_container(json, '}');
}

void json_begin_array(struct json *json, const char *key)
{
    write_word(json, key, "[");
    json->needs_comma = false;
}

void json_end_array(struct json *json)
{
    end_container(json, ']');
}

void json_string(struct json *json, const char *key, const char *text)
{
    begin_value(json, key);
    write_quoted(json->out, text);
}

void json_integer(struct json *json, const char *key, int64_t value)
{
    json_fixed(json, key, value, 0);
}

void json_fixed(struct json *json, const char *key, int64_t value, unsigned decimals)
{
    write_word(json, key, format_fixed(value, decimals).text);
}

void json_real(struct json *json, const char *key, double value)
{
    char number[32] = "null";
    if (isfinite(value))
        snprintf(number, sizeof number, "%.12g", value);
    write_word(json, key, number);
}

void json_bool(struct json *json, const char *key, bool value)
{
    write_word(json, key, value ? "true" : "false");
}

void json_null(struct json *json, const char *key)
{
    write_word(json, key, "null");
}

void json_break_line(struct json *json)
{
    json->needs_line = true;
}
