#include "render/html/payload.h"

#include <libdeflate.h>

enum { THOROUGH_LEVEL = 6, QUICK_LEVEL = 2, LARGE_BLOCK = 4 << 20 };

void payload_write_base64(FILE *out, struct bytes bytes)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t offset = 0; offset < bytes.size; offset += 3) {
        size_t taken = MIN(bytes.size - offset, 3);
        uint32_t group = 0;
        for (size_t i = 0; i < taken; i++)
            group |= (uint32_t)bytes.data[offset + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            putc_unlocked(i <= taken ? digits[group >> (18 - 6 * i) & 63] : '=', out);
    }
}

void payload_write_block(FILE *out, const char *id, struct bytes content)
{
    int level = content.size < LARGE_BLOCK ? THOROUGH_LEVEL : QUICK_LEVEL;
    struct libdeflate_compressor *compressor = memory_require(libdeflate_alloc_compressor(level));
    size_t size = libdeflate_zlib_compress_bound(compressor, content.size);
    AUTO_FREE uint8_t *packed = memory_resize(nullptr, size, 1);
    size = libdeflate_zlib_compress(compressor, content.data, content.size, packed, size);
    libdeflate_free_compressor(compressor);
    fprintf(out, "<script type=\"application/octet-stream\" id=\"block-%s\">", id);
    payload_write_base64(out, (struct bytes){packed, size});
    fputs("</script>\n", out);
}

static void append_signed(struct buffer *block, int64_t value)
{
    buffer_append_varint(block, value < 0 ? ~((uint64_t)value << 1) : (uint64_t)value << 1);
}

struct column_writer column_begin(struct buffer *block, const char *name, size_t count, enum column_coding coding)
{
    append_signed(block, (int64_t)strlen(name));
    append_signed(block, (int64_t)count);
    append_signed(block, coding == AS_DIFFERENCES);
    for (; *name; name++)
        append_signed(block, *name);
    return (struct column_writer){block, coding == AS_DIFFERENCES};
}

void column_add(struct column_writer *column, int64_t value)
{
    append_signed(column->block, (int64_t)((uint64_t)value - (uint64_t)column->previous));
    if (column->as_differences)
        column->previous = value;
}

void text_block_init(struct text_block *block)
{
    block->out = memory_require(open_memstream(&block->text, &block->size));
}

struct bytes text_block_bytes(struct text_block *block)
{
    memory_require(fflush(block->out) == 0 && !ferror(block->out) ? block->text : nullptr);
    return (struct bytes){(const uint8_t *)block->text, block->size};
}

void text_block_deinit(struct text_block *block)
{
    fclose(block->out);
    free(block->text);
}
