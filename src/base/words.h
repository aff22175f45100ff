/* Takes a line of text apart, without copying it. */
#pragma once
#include "base/cursor.h"

#include <stdckdint.h>

static inline bool byte_is_space(uint8_t byte)
{
    return byte <= ' ' && (byte == ' ' || (byte >= '\t' && byte <= '\r'));
}

static inline bool byte_is_digit(uint8_t byte)
{
    return byte >= '0' && byte <= '9';
}

static inline bool bytes_are(struct bytes bytes, const char *text)
{
    return bytes_equal(bytes, bytes_of_string(text));
}

static inline bool bytes_end_with(struct bytes bytes, const char *suffix)
{
    size_t size = strlen(suffix);
    return bytes.size >= size && memcmp(bytes.data + bytes.size - size, suffix, size) == 0;
}

static inline bool bytes_contain(struct bytes bytes, const char *part)
{
    return bytes.size && memmem(bytes.data, bytes.size, part, strlen(part));
}

static inline struct bytes bytes_skip_spaces(struct bytes text)
{
    while (text.size && byte_is_space(text.data[0]))
        text = (struct bytes){text.data + 1, text.size - 1};
    return text;
}

static inline struct bytes bytes_trim(struct bytes text)
{
    while (text.size && byte_is_space(text.data[text.size - 1]))
        text.size--;
    return bytes_skip_spaces(text);
}

/* Removes `prefix` and the white space after it, if `text` starts with it. */
static inline bool bytes_take_prefix(struct bytes *text, const char *prefix)
{
    if (!bytes_start_with(*text, prefix))
        return false;
    *text = bytes_skip_spaces(bytes_slice(*text, strlen(prefix), SIZE_MAX));
    return true;
}

/* Removes the first word of trimmed text, and the white space after it. */
static inline struct bytes bytes_take_word(struct bytes *text)
{
    struct bytes word = {text->data, 0};
    while (word.size < text->size && !byte_is_space(word.data[word.size]))
        word.size++;
    *text = bytes_skip_spaces(bytes_slice(*text, word.size, SIZE_MAX));
    return word;
}

/* Removes the last word of trimmed text, and the white space before it. */
static inline struct bytes bytes_take_last_word(struct bytes *text)
{
    size_t start = text->size;
    while (start && !byte_is_space(text->data[start - 1]))
        start--;
    struct bytes word = bytes_slice(*text, start, SIZE_MAX);
    *text = bytes_trim(bytes_slice(*text, 0, start));
    return word;
}

/* Removes what comes before the first `separator`, and that too; all of the text if there is none. */
static inline struct bytes bytes_take_until(struct bytes *text, uint8_t separator)
{
    const uint8_t *found = text->size ? memchr(text->data, separator, text->size) : nullptr;
    struct bytes part = {text->data, found ? (size_t)(found - text->data) : text->size};
    *text = bytes_slice(*text, part.size + 1, SIZE_MAX);
    return part;
}

/* True when `word` is nothing but digits in base 10 or 16, and their value fits. */
static inline bool bytes_to_number(struct bytes word, unsigned base, uint64_t *out)
{
    uint64_t value = 0;
    for (size_t i = 0; i < word.size; i++) {
        unsigned digit = word.data[i] - (unsigned)'0';
        if (digit > 9)
            digit = (word.data[i] | 0x20) >= 'a' ? (word.data[i] | 0x20U) - 'a' + 10 : base;
        if (digit >= base || ckd_mul(&value, value, base) || ckd_add(&value, value, digit))
            return false;
    }
    *out = value;
    return word.size > 0;
}
