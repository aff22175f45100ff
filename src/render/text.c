#include "render/text.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

enum { NARROWEST_TERMINAL = 40, USUAL_TERMINAL = 80 };

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value;
}

struct terminal terminal_of(FILE *out)
{
    struct terminal terminal = {.out = out};
    struct winsize size;
    if (ioctl(fileno(out), TIOCGWINSZ, &size) == 0) {
        const char *type = getenv("TERM");
        terminal.width = size.ws_col ? size.ws_col : USUAL_TERMINAL;
        terminal.colour = !is_set("NO_COLOR") && !(type && strcmp(type, "dumb") == 0);
    }
    const char *columns = getenv("COLUMNS");
    if (columns && strtol(columns, nullptr, 10) > 0)
        terminal.width = (unsigned)strtol(columns, nullptr, 10);
    if (terminal.width)
        terminal.width = MAX(terminal.width, NARROWEST_TERMINAL);
    return terminal;
}

void terminal_print(const struct terminal *terminal, enum text_style style, const char *format, ...)
{
    static const char *const codes[] = {[STYLE_BOLD] = "1",    [STYLE_DIM] = "2",    [STYLE_RED] = "31",
                                        [STYLE_YELLOW] = "33", [STYLE_GREEN] = "32", [STYLE_CYAN] = "36"};
    /* A dump has millions of lines, and nearly all fit here. */
    char line[1024];
    va_list arguments;
    va_start(arguments);
    int size = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    va_start(arguments);
    AUTO_FREE char *long_line = (size_t)size < sizeof line ? nullptr : memory_vprintf(format, arguments);
    va_end(arguments);

    AUTO_VECTOR struct buffer storage = {};
    const char *safe = text_made_safe(long_line ? long_line : line, &storage);
    if (terminal->colour && style != STYLE_PLAIN)
        fprintf(terminal->out, "\033[%sm%s\033[m", codes[style], safe);
    else
        fputs(safe, terminal->out);
}

void terminal_print_wrapped(const struct terminal *terminal, enum text_style style, const char *prefix,
                            const char *text)
{
    size_t indent = text_width(prefix);
    size_t room = terminal->width > indent ? terminal->width - indent : SIZE_MAX;
    terminal_print(terminal, style, "%s", prefix);
    for (;;) {
        size_t length = strnlen(text, room);
        if (text[length]) {
            const char *space = memrchr(text, ' ', length + 1);
            length = space ? (size_t)(space - text) : strcspn(text, " ");
        }
        terminal_print(terminal, style, "%.*s", (int)length, text);
        fputc('\n', terminal->out);
        if (!text[length])
            return;
        text += length + 1;
        fprintf(terminal->out, "%*s", (int)indent, "");
    }
}

static locale_t utf8_locale;

static void load_utf8_locale()
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* Names are taken as UTF-8 whatever the user's locale. Returns the locale to go back to. */
static locale_t use_utf8_locale()
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8_locale);
    return uselocale(utf8_locale);
}

size_t utf8_decode(struct bytes text, uint32_t *code_point)
{
    *code_point = text.data[0];
    if (*code_point < 0x80)
        return 1;
    wchar_t wide = 0;
    locale_t previous = use_utf8_locale();
    size_t size = mbrtowc(&wide, (const char *)text.data, text.size, &(mbstate_t){});
    uselocale(previous);
    *code_point = (uint32_t)wide;
    return size > 4 || *code_point > 0x10ffff ? 0 : size;
}

static bool is_control(uint32_t code_point)
{
    bool reorders_text =
        (code_point >= 0x2028 && code_point <= 0x202e) || (code_point >= 0x2066 && code_point <= 0x2069);
    return code_point < ' ' || (code_point >= 0x7f && code_point < 0xa0) || reorders_text;
}

static size_t printable_ascii_size(const char *text)
{
    size_t size = 0;
    while ((uint8_t)(text[size] - ' ') < 0x7f - ' ')
        size++;
    return size;
}

void text_append_safe(struct buffer *out, const char *text)
{
    struct bytes rest = bytes_of_string(text);
    while (rest.size) {
        size_t size = printable_ascii_size((const char *)rest.data);
        uint32_t code_point = ' ';
        if (size == 0)
            size = utf8_decode(rest, &code_point);
        if (size && !is_control(code_point)) {
            buffer_append(out, rest.data, size);
        } else {
            size = 1;
            buffer_printf(out, "\\x%02x", rest.data[0]);
        }
        rest = bytes_slice(rest, size, SIZE_MAX);
    }
}

const char *text_made_safe(const char *text, struct buffer *storage)
{
    if (!text[printable_ascii_size(text)])
        return text;
    storage->count = 0;
    text_append_safe(storage, text);
    return buffer_string(storage);
}

/* The size of the longest start of safe `text` that fits in `*width` columns; sets `*width` to what it takes. */
static size_t fitting_prefix(const char *text, size_t *width)
{
    size_t offset = 0;
    while (offset < *width && (signed char)text[offset] > 0) /* Most text is ASCII throughout. */
        offset++;
    struct bytes bytes = {(const uint8_t *)text, offset + (text[offset] ? strlen(text + offset) : 0)};
    size_t used = offset;
    while (offset < bytes.size) {
        uint32_t code_point;
        size_t size = utf8_decode(bytes_slice(bytes, offset, 4), &code_point), columns = 1;
        if (size > 1) {
            locale_t previous = use_utf8_locale();
            columns = (size_t)abs(wcwidth((wchar_t)code_point));
            uselocale(previous);
        }
        if (used + columns > *width)
            break;
        used += columns;
        offset += MAX(size, 1);
    }
    *width = used;
    return offset;
}

size_t text_width(const char *text)
{
    size_t width = SIZE_MAX;
    fitting_prefix(text, &width);
    return width;
}

void text_append_cut(struct buffer *out, const char *safe, size_t width, size_t head_width)
{
    size_t whole = text_width(safe);
    if (whole <= width || width == 0) {
        buffer_append_string(out, whole <= width ? safe : "");
        return;
    }
    head_width = MIN(head_width, width - 1);
    buffer_append(out, safe, fitting_prefix(safe, &head_width));
    buffer_append_string(out, "…");
    size_t tail_width = width - 1 - head_width, skipped = whole - tail_width;
    const char *tail = safe + fitting_prefix(safe, &skipped);
    if (whole - skipped > tail_width) /* A wide character straddles the cut. */
        tail += fitting_prefix(tail, &(size_t){2});
    buffer_append_string(out, tail);
}

void text_append_path(struct buffer *out, const char *path, size_t width)
{
    AUTO_VECTOR struct buffer storage = {};
    text_append_cut(out, text_made_safe(path, &storage), width, 0);
}

struct short_text format_fixed(int64_t value, unsigned decimals)
{
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    decimals = MIN(decimals, 18);
    for (; decimals && magnitude % 10 == 0; decimals--)
        magnitude /= 10;
    /* Exporters write millions of these, and printf is several times slower. */
    char reversed[24];
    size_t count = 0;
    for (unsigned digits = 0; magnitude || digits <= decimals; digits++, magnitude /= 10) {
        if (digits == decimals && digits)
            reversed[count++] = '.';
        reversed[count++] = (char)('0' + magnitude % 10);
    }
    struct short_text result;
    char *out = result.text;
    if (value < 0)
        *out++ = '-';
    while (count)
        *out++ = reversed[--count];
    *out = '\0';
    return result;
}

static struct short_text with_separators(const char *number)
{
    struct short_text result = {};
    size_t sign = number[0] == '-', integer_end = strcspn(number, "."), length = 0;
    for (size_t i = 0; number[i]; i++) {
        if (i > sign && i < integer_end && (integer_end - i) % 3 == 0)
            result.text[length++] = ',';
        result.text[length++] = number[i];
    }
    return result;
}

struct short_text format_count(uint64_t count)
{
    return with_separators(format_fixed((int64_t)MIN(count, INT64_MAX), 0).text);
}

/* Three significant digits, in the largest of four units, each a thousand times the last. */
static struct short_text format_scaled(double value, const char *const units[4])
{
    size_t step = 0;
    for (; step < 3 && fabs(value) >= 999.5; step++)
        value /= 1000;
    int digits = step == 0 || fabs(value) >= 99.95 ? 0 : fabs(value) >= 9.995 ? 1 : 2;
    struct short_text result;
    snprintf(result.text, sizeof result.text, "%.*f %s", digits, value, units[step]);
    return result;
}

struct short_text format_amount(int64_t value, struct unit unit)
{
    double real = (double)value / pow(10, unit.decimals);
    if (value != 0 && unit.name && strcmp(unit.name, "ns") == 0)
        return format_scaled(real, (const char *[]){"ns", "µs", "ms", "s"});
    if (value != 0 && unit.name && strcmp(unit.name, "bytes") == 0)
        return format_scaled(real, (const char *[]){"B", "kB", "MB", "GB"});
    return with_separators(format_fixed(value, unit.decimals).text);
}

struct short_text format_share(double share)
{
    struct short_text result;
    if (share > 0 && share < 0.0005)
        strcpy(result.text, "<0.1%");
    else
        snprintf(result.text, sizeof result.text, "%.1f%%", share < 1 && share > 0.999 ? 99.9 : share * 100);
    return result;
}

struct short_text format_address(uint64_t address)
{
    struct short_text result;
    snprintf(result.text, sizeof result.text, "0x%" PRIx64, address);
    return result;
}
