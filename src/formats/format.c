#include "formats/format.h"

#include "base/buffer.h"

/* Recognition goes in this order, so formats with no magic number come last. */
#define FORMATS(X) \
    X(sonde) \
    X(perf_data) \
    X(qtools) \
    X(kprofiler) \
    X(watcom) \
    X(foreign) \
    X(pprof) \
    X(callgrind) \
    X(perf_script) \
    X(folded) \
    X(html) \
    X(svg) \
    X(speedscope) \
    X(firefox) \
    X(chrome) \
    X(dmtrace)

#define DECLARE(name) extern const struct format name##_format;
#define ADDRESS(name) &name##_format,
FORMATS(DECLARE)
static const struct format *const formats[] = {FORMATS(ADDRESS)};

struct error *format_recognize(const struct input *input, const struct format **out)
{
    if (!input->is_directory && input->bytes.size == 0)
        return error_create("the file is empty; record it again");
    for (size_t i = 0; i < ARRAY_COUNT(formats); i++) {
        *out = formats[i];
        if (formats[i]->recognize && formats[i]->recognize(input))
            return nullptr;
    }
    if (input->is_directory)
        return error_create("is a directory, and holds no trace that Sonde reads; name a profile inside it");
    return error_create("not a profile in any format that Sonde reads; make one with `sonde record -- COMMAND`");
}

struct error *format_find_writer(const char *name, const struct format **out)
{
    AUTO_VECTOR struct buffer known = {};
    for (size_t i = 0; i < ARRAY_COUNT(formats); i++) {
        *out = formats[i];
        if (!formats[i]->write)
            continue;
        if (strcmp(formats[i]->name, name) == 0)
            return nullptr;
        buffer_printf(&known, "%s%s", known.count ? ", " : "", formats[i]->name);
    }
    return error_usage("cannot write '%s'; choose from %s", name, buffer_string(&known));
}
