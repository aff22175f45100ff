#include "render/json.h"

#include "render/text.h"

#include <math.h>

static void write_quoted(FILE *out, const char *text)
{
    putc_unlocked('"', out);
    for (struct bytes rest = bytes_of_string(text); rest.size;) {
        size_t size = 0;
        for (uint8_t c; (c = rest.data[size]) >= ' ' && c < 0x7f && c != '"' && c != '\\' && c != '<';)
            size++;
        uint32_t code_point = 0;
        bool plain = size > 0;
        if (!plain) {
            size = utf8_decode(rest, &code_point);
            plain = size > 1 && code_point >= 0xa0 && code_point != 0x2028 && code_point != 0x2029;
        }
        if (plain)
            fwrite_unlocked(rest.data, 1, size, out);
        else if (size && (code_point == '"' || code_point == '\\'))
            fprintf(out, "\\%c", (char)code_point);
        else
            fprintf(out, "\\u%04x", size ? code_point : 0xfffd);
        rest = bytes_slice(rest, MAX(size, 1), SIZE_MAX);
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
    fputs_unlocked(word, json->out);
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
