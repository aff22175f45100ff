#include "render/addr2line.h"

#include "base/file.h"
#include "binary/demangle.h"
#include "render/text.h"

static void append_known(struct addr2line_writer *writer, const char *text, bool is_function, struct buffer *out)
{
    uint32_t id = id_map_intern(&writer->known, (uintptr_t)text * 2 + is_function, (uint32_t)writer->texts.count);
    if (id < writer->texts.count) {
        buffer_append(out, writer->texts.items[id].data, writer->texts.items[id].size);
        return;
    }
    AUTO_FREE char *demangled = is_function && writer->format.demangles ? demangle(text) : nullptr;
    size_t start = out->count;
    text_append_safe(out, demangled                                   ? demangled
                          : !is_function && writer->format.base_names ? path_base_name(text)
                                                                      : text);
    struct bytes added = bytes_slice(buffer_bytes(out), start, out->count);
    vector_push(&writer->texts, (struct bytes){(const uint8_t *)arena_copy(&writer->arena, added), added.size});
}

/* printf would take a third of the time. */
static void append_number(struct buffer *out, uint64_t value, unsigned base, unsigned least_digits)
{
    char digits[20];
    size_t count = 0;
    for (; value || count < least_digits; value /= base)
        digits[sizeof digits - ++count] = "0123456789abcdef"[value % base];
    buffer_append(out, digits + sizeof digits - count, count);
}

static void append_frame(struct addr2line_writer *writer, const char *function, const struct source_frame *frame,
                         struct buffer *out)
{
    if (writer->format.functions) {
        append_known(writer, function ? function : "??", true, out);
        buffer_append_string(out, writer->format.pretty ? " at " : "\n");
    }
    append_known(writer, frame->file ? frame->file : "??", false, out);
    buffer_append_string(out, frame->line ? ":" : ":?");
    append_number(out, frame->line, 10, 0);
    if (frame->line && frame->discriminator) {
        buffer_append_string(out, " (discriminator ");
        append_number(out, frame->discriminator, 10, 1);
        buffer_append_string(out, ")");
    }
    buffer_append_string(out, "\n");
}

/* A private C++ function has its full name only in its symbol. */
static const char *outermost_name(const struct symbol *symbol, const char *stated)
{
    return !stated || (symbol->name && is_mangled(symbol->name) && !is_mangled(stated)) ? symbol->name : stated;
}

void addr2line_append(struct addr2line_writer *writer, uint64_t elf_addr, const struct address_info *info,
                      const struct symbolization *names, struct buffer *out)
{
    const struct addr2line_format *format = &writer->format;
    if (format->addresses) {
        buffer_append_string(out, "0x");
        append_number(out, elf_addr, 16, writer->address_size * 2);
        buffer_append_string(out, format->pretty ? ": " : "\n");
    }
    if (info->frame_count == 0 && info->symbol.name) {
        append_frame(writer, info->symbol.name, &(struct source_frame){.file = info->symbol.unit}, out);
    } else if (info->frame_count == 0) {
        buffer_append_string(out, !format->functions ? "" : format->pretty ? "?? " : "??\n");
        buffer_append_string(out, "??:0\n");
    }
    for (size_t depth = info->frame_count; depth-- > 0;) {
        struct source_frame frame = names->frames.items[info->first_frame + depth];
        /* addr2line repeats the innermost one. */
        frame.discriminator = names->frames.items[info->first_frame + info->frame_count - 1].discriminator;
        append_frame(writer, depth ? frame.stated_name : outermost_name(&info->symbol, frame.stated_name), &frame, out);
        if (!format->inlines)
            return;
        if (depth && format->pretty)
            buffer_append_string(out, " (inlined by) ");
    }
}

void addr2line_writer_deinit(struct addr2line_writer *writer)
{
    id_map_deinit(&writer->known);
    vector_deinit(&writer->texts);
    arena_deinit(&writer->arena);
}
