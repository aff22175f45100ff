#include "base/hash.h"
#include "binary/encoding.h"
#include "binary/image.h"

#include <libdeflate.h>
#include <lzma.h>
#include <sys/mman.h>
#include <zstd.h>

enum { COMPRESSION_ZLIB = 1, COMPRESSION_ZSTD = 2 };
/* Deflate cannot do better, and debug information comes nowhere near it. */
enum { MOST_EXPANSION = 1032 };
enum { LEAST_CACHED_SIZE = 8 << 10, TELLING_END_SIZE = 4096 };
enum { HUGE_PAGE_SIZE = 2 << 20, XZ_MEMORY_LIMIT = 256 << 20 };

/* Faulting in small pages would take as long as inflating into them. Null if there is no room. */
static void *allocate_output(size_t size)
{
    if (size < HUGE_PAGE_SIZE)
        return malloc(MAX(size, 1));
    size = roundup(size, HUGE_PAGE_SIZE);
    void *output = aligned_alloc(HUGE_PAGE_SIZE, size);
    if (output)
        madvise(output, size, MADV_HUGEPAGE);
    return output;
}

static bool inflate_zlib(struct bytes input, void *output, size_t size)
{
    struct libdeflate_decompressor *state = memory_require(libdeflate_alloc_decompressor());
    bool inflated =
        libdeflate_zlib_decompress(state, input.data, input.size, output, size, nullptr) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(state);
    return inflated;
}

static bool inflate(struct bytes input, uint32_t method, uint64_t size, struct held_bytes *out)
{
    if (size / MOST_EXPANSION >= input.size || !(out->allocated = allocate_output(size)))
        return false;
    out->bytes = (struct bytes){out->allocated, size};
    if (method == COMPRESSION_ZSTD)
        return ZSTD_decompress(out->allocated, size, input.data, input.size) == size;
    return method == COMPRESSION_ZLIB && inflate_zlib(input, out->allocated, size);
}

/* A zlib stream ends with a checksum of its contents, so within one build the end stands for the whole. */
static uint64_t key_of_stream(const struct image *image, struct bytes input, uint32_t method, uint64_t size)
{
    struct bytes build_id = image->layout.build_id;
    size_t skipped = method == COMPRESSION_ZLIB && build_id.size ? input.size - TELLING_END_SIZE : 0;
    return hash_pair(hash_pair(hash_bytes(bytes_slice(input, skipped, SIZE_MAX)), hash_bytes(build_id)),
                     hash_pair(input.size, size));
}

/* Inflating the C library's debug information would be the largest part of most reports. */
static bool inflate_rest(const struct image *image, struct cursor *cursor, uint32_t method, uint64_t size,
                         struct held_bytes *out)
{
    struct bytes input = cursor_take(cursor, cursor_remaining(cursor));
    if (input.size < LEAST_CACHED_SIZE)
        return inflate(input, method, size, out);
    uint64_t key = key_of_stream(image, input, method, size);
    if (cache_find(key, out))
        return true;
    bool inflated = inflate(input, method, size, out);
    if (inflated)
        cache_store(key, out->bytes);
    return inflated;
}

static bool inflate_elf_section(const struct image *image, struct bytes contents, struct held_bytes *out)
{
    struct cursor cursor = image_cursor(image, contents);
    unsigned word_size = image->layout.address_size;
    uint32_t method = cursor_u32(&cursor);
    cursor_seek(&cursor, word_size);
    uint64_t size = read_unsigned(&cursor, word_size);
    cursor_take(&cursor, word_size); /* The alignment. */
    return inflate_rest(image, &cursor, method, size, out);
}

static bool inflate_gnu_section(const struct image *image, struct bytes contents, struct held_bytes *out)
{
    struct cursor cursor = cursor_at_offset(contents, strlen("ZLIB"), true);
    uint64_t size = cursor_u64(&cursor);
    return inflate_rest(image, &cursor, COMPRESSION_ZLIB, size, out);
}

static bool inflate_xz(struct bytes input, struct held_bytes *out)
{
    struct buffer output = {};
    lzma_stream stream = {.next_in = input.data, .avail_in = input.size};
    lzma_ret status = lzma_stream_decoder(&stream, XZ_MEMORY_LIMIT, 0);
    while (status == LZMA_OK && output.count / MOST_EXPANSION < input.size) {
        vector_reserve(&output, input.size * 4);
        stream.next_out = output.items + output.count;
        stream.avail_out = output.capacity - output.count;
        status = lzma_code(&stream, LZMA_FINISH);
        output.count = stream.total_out;
    }
    lzma_end(&stream);
    *out = (struct held_bytes){buffer_bytes(&output), output.items};
    return status == LZMA_STREAM_END;
}

bool image_read_section(const struct image *image, const struct binary_section *section, struct held_bytes *out)
{
    *out = (struct held_bytes){};
    bool read = true;
    if (!section)
        return read;
    if (section->compression == SECTION_ELF_COMPRESSED)
        read = inflate_elf_section(image, section->contents, out);
    else if (section->compression == SECTION_GNU_COMPRESSED)
        read = inflate_gnu_section(image, section->contents, out);
    else if (section->compression == SECTION_XZ_COMPRESSED)
        read = inflate_xz(section->contents, out);
    else
        out->bytes = section->contents;
    if (!read)
        held_bytes_deinit(out);
    return read;
}
